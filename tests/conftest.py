"""Settings and fixtures for the whole suite."""

import os
import signal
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


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell ignores Ctrl-C in background jobs, and tests of it would then never end."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
