import pytest

from angioray.sources import tcga
from angioray.sources.tables import read_table


@pytest.mark.parametrize(
    ("name", "sample_type", "is_diagnostic"),
    [
        ("TCGA-49-4506", None, None),
        ("tcga.49.4506.11a", 11, None),
        ("TCGA-49-4506-01", 1, None),
        ("TCGA-49-4506-01Z-00-DX3.a05a3969.svs", 1, True),
        ("TCGA-49-4506-01A-01-TS1.svs", 1, False),
        ("TCGA-49-4506-11A-02-BSA", 11, False),
        ("TCGA-49-4506.01a53969-bbef.svs", None, None),
    ],
)
def test_barcode_gives_its_parts(name, sample_type, is_diagnostic):
    assert tcga.parse(name) == tcga.Barcode("TCGA-49-4506", "49", sample_type, is_diagnostic)


@pytest.mark.parametrize("name", ["", "slide-1", "TCGA-LUAD", "TCGA-49-45061"])
def test_other_names_are_no_barcodes(name):
    assert tcga.parse(name) is None


def test_manifest_has_530_diagnostic_slides_of_467_patients(reference):
    table = read_table(reference / "clinical" / "gdc_manifest.TCGA-LUAD.txt", "filename")
    barcodes = [tcga.parse(row.text("filename")) for row in table]
    assert sum(barcode.is_diagnostic for barcode in barcodes) == 530
    assert len({barcode.patient for barcode in barcodes}) == 467
