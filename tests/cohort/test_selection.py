import pytest

from angioray.cohort.selection import _listed_ids
from angioray.errors import UsageError

KNOWN = {"TCGA-49-4506-01Z-00-DX1", "a", "A", "Ab", "aB"}


@pytest.mark.parametrize("name", ["tcga-49-4506-01z-00-dx1.SVS", "TCGA.49.4506.01Z.00.DX1"])
def test_an_excluded_barcode_may_be_in_lower_case_or_dotted(name):
    assert _listed_ids([name, "A"], KNOWN) == {"TCGA-49-4506-01Z-00-DX1", "A"}


def test_a_spelling_that_fits_two_slides_is_refused():
    with pytest.raises(UsageError, match="no such slide_id"):
        _listed_ids(["ab"], KNOWN)
