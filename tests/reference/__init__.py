"""What R computed: each NAME.R in this folder writes NAME.json."""

import json
import re
from functools import cache
from pathlib import Path

# JSON has no spelling for these, so R writes them as strings.
NON_FINITE = {'"NA"': "NaN", '"NaN"': "NaN", '"Inf"': "Infinity", '"-Inf"': "-Infinity"}


@cache
def load_reference(name):
    """The results of tests/reference/NAME.R, with R's NA as NaN."""
    text = Path(__file__).with_name(f"{name}.json").read_text(encoding="utf-8")
    text = re.sub("|".join(NON_FINITE), lambda match: NON_FINITE[match[0]], text)
    return json.loads(text)["results"]
