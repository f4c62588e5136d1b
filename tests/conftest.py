import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets, which is not part of the repository."""
    directory = os.environ.get("L2ECM_TEST_DATA")
    if not directory:
        pytest.skip("L2ECM_TEST_DATA is not set to a directory of real data")
    return Path(directory)
