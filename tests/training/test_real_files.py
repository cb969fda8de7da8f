"""Every sample of the labelled sets, and the other reference files that no other test reads."""

import csv

import cv2
import numpy as np
import pytest

from angioray.annotations.points import read_points
from angioray.errors import InputError
from angioray.images.reader import open_image
from angioray.sources.tables import read_table
from angioray.training.masks import read_codes, read_mask
from angioray.training.samples import list_samples


def checked_shape(path):
    """Return the image's height and width, once its pixels have proved equal to OpenCV's."""
    expected = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    with open_image(path, mpp=1) as image:
        assert np.array_equal(image.read(image.box(1), 1).pixels, expected)
    return expected.shape[:2]


@pytest.mark.parametrize(
    "name",
    ["vessels-adp", "vessels-kidney-pas", "vessels-mouse-lung", "tumor-lung", "avascular-oir"],
)
def test_every_mask_fits_its_image_and_is_what_opencv_reads(reference, name):
    samples = list_samples([reference / name])
    assert len(samples) == len(list((reference / name / "images").iterdir()))
    for sample in samples:
        mask = read_mask(sample.labels, checked_shape(sample.image))
        assert np.array_equal(mask * 255, cv2.imread(sample.labels, cv2.IMREAD_GRAYSCALE))


def test_every_cell_lies_in_its_image(reference):
    total = 0
    for sample in list_samples([reference / "cells-breast"]):
        points = read_points(sample.labels, size=checked_shape(sample.image)[::-1])
        with open(sample.labels) as file:
            _, *rows = csv.reader(file)
        assert points.xy.tolist() == [[float(x), float(y)] for x, y, _ in rows]
        assert points.classes == tuple(name for *_, name in rows)
        total += len(rows)
    assert total == 21_780


def test_one_bcss_mask_of_four_has_vessels(reference):
    paths = sorted(map(str, (reference / "dataset-formats" / "bcss" / "masks").iterdir()))
    codes = list(map(read_codes, paths))
    assert sorted((each == 18).any() for each in codes) == [False, False, False, True]
    with pytest.raises(InputError, match="its image is 9 × 9"):
        read_mask(paths[0], (9, 9))


@pytest.mark.parametrize(
    ("name", "column", "count", "first"),
    [
        ("dataset-formats/hubmap/tile_meta.csv", "id", 7033, "0006ff2aa7cd"),
        ("dataset-formats/hubmap/wsi_meta.csv", "age", 4, "58"),
        ("dataset-formats/bcss/meta/gtruth_codes.tsv", "label", 22, "outside_roi"),
        ("dataset-formats/bcss/meta/slide_magnifications.csv", "magnification", 151, "40.0"),
        ("clinical/xena/phnotype.csv", "submitter_id.samples", 877, "TCGA.55.6985.01A"),
        ("clinical/cbioportal/data_clinical_sample.txt", "sample_id", 1144, "LUAD-2GUGK-Tumor"),
    ],
)
def test_tables(reference, name, column, count, first):
    table = read_table(reference / name, column)
    assert (len(table), next(iter(table)).text(column)) == (count, first)
