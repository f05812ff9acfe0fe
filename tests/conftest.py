"""Settings and fixtures for the whole suite."""

import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of outside data sets, which the project may not redistribute."""
    folder = os.environ.get("LMSEL_REFERENCE_DATA")
    if not folder:
        pytest.skip("LMSEL_REFERENCE_DATA is not set")
    return Path(folder)
