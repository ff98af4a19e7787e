import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets. Once SIGEXP_DATA is set, a missing file fails its test."""
    if not os.environ.get("SIGEXP_DATA"):
        pytest.skip("set SIGEXP_DATA to a folder with the real datasets")
    return Path(os.environ["SIGEXP_DATA"])
