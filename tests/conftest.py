import os
from pathlib import Path

import pytest

os.environ.update(AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture(scope="session")
def reference():
    """The folder of real public files."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ANGIORAY_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("no reference data: set ANGIORAY_REFERENCE_DATA")
    return folder
