"""Barcodes of The Cancer Genome Atlas."""

import re
from dataclasses import dataclass

_BARCODE = re.compile(
    r"TCGA[-._](?P<site>[A-Z0-9]{2})[-._](?P<participant>[A-Z0-9]{4})(?![A-Z0-9])"
    r"(?:[-._](?P<sample>\d\d)[A-Z]?(?![A-Z0-9])"
    r"(?:[-._]\d\d[-._](?P<section>DX|TS|MS|BS))?)?"
)


@dataclass(frozen=True)
class Barcode:
    """What a name such as `TCGA-49-4506-01Z-00-DX1` says. A shorter name leaves parts None."""

    patient: str
    site: str
    sample_type: int | None
    """1 is primary tumor, and 11 normal tissue."""
    is_diagnostic: bool | None
    """True for a diagnostic section (DX), and False for a frozen one (TS, MS, BS)."""


def parse(name: str) -> Barcode | None:
    """Return the parts of a name that starts with a barcode; else None."""
    if not (match := _BARCODE.match(name.strip().upper())):
        return None
    return Barcode(
        patient=f"TCGA-{match['site']}-{match['participant']}",
        site=match["site"],
        sample_type=int(match["sample"]) if match["sample"] else None,
        is_diagnostic=match["section"] == "DX" if match["section"] else None,
    )


def patient(name: str) -> str | None:
    """Return the patient, as `TCGA-49-4506`, of a name that starts with a barcode; else None."""
    barcode = parse(name)
    return barcode.patient if barcode else None
