"""Barcodes of The Cancer Genome Atlas."""

import re

_PATIENT = re.compile(r"(TCGA)[-._]([A-Z0-9]{2})[-._]([A-Z0-9]{4})(?![A-Z0-9])")


def patient(name: str) -> str | None:
    """Return the patient, as `TCGA-49-4506`, of a name that starts with a barcode; else None."""
    match = _PATIENT.match(name.strip().upper())
    return "-".join(match.groups()) if match else None
