import json

import numpy as np
import pytest
import shapely
import tifffile

from angioray.annotations.kinds import is_tumor
from angioray.annotations.points import read_points
from angioray.annotations.regions import tumor_outline
from angioray.errors import InputError
from angioray.images.info import RGB, ImageInfo
from angioray.images.planes import read_plane
from angioray.images.reader import describe, open_image
from angioray.training.loading import load_sample
from angioray.training.samples import Sample

INFO = ImageInfo("A12.svs", "aperio", 99, 99, 0.5, 0.5, None, RGB, "uint8", ())
SCN = """<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="512000" sizeY="512000"><barcode>YQ==</barcode><image>
<creationDate>2020-01-01T00:00:00Z</creationDate><device model="Leica SCN400" version="1"/>
<pixels><dimension sizeX="256" sizeY="256" r="0" ifd="0"/></pixels>
<view sizeX="128000" sizeY="128000" offsetX="150000" offsetY="250000"/>
<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
<illuminationSettings><numericalAperture>0.4</numericalAperture>
<illuminationSource>brightfield</illuminationSource>
</illuminationSettings></scanSettings></image></collection></scn>"""


def save(path, *shapes):
    features = [
        {"geometry": shapely.geometry.mapping(shape), "properties": {"classification": name}}
        for name, shape in shapes
    ]
    path.write_text(json.dumps(features))
    return str(path)


def squares(folder, *names):
    boxes = (shapely.box(20 * i, 0, 20 * i + 10, 10) for i in range(len(names)))
    return save(folder / f"{names[0]}.geojson", *zip(names, boxes, strict=True))


def test_only_clear_names_are_tumor():
    clear = ["Tumor", "tumour 2", "Tumor bed", "invasive carcinoma", "tissue_tumor", "TumorBed"]
    others = ["non-tumor", "NonTumor", "Tumor stroma", "peritumoral", "tumor free", "Tissue", ""]
    assert list(filter(is_tumor, clear + others)) == clear


@pytest.mark.parametrize(
    ("names", "asked", "area"),
    [
        (["Tumor", "Tumor stroma", "", "tumour 2"], None, 200),
        (["Annotation 3", "Layer 1", "_0", "", "A12"], None, 500),
        (["Tumor", "Stroma", "Margin"], "stroma, MARGIN", 200),
    ],
)
def test_outlines_are_chosen_by_class(tmp_path, names, asked, area):
    assert tumor_outline(squares(tmp_path, *names), INFO, asked).area == area


@pytest.mark.parametrize(
    ("names", "asked"), [(["Stroma"], None), (["Stroma", ""], None), (["Stroma", "Tumor"], "bed")]
)
def test_another_class_is_never_taken_for_tumor(tmp_path, names, asked):
    with pytest.raises(InputError, match=r"'Stroma'.*--region-class"):
        tumor_outline(squares(tmp_path, *names), INFO, asked)


def test_holes_and_negatives_are_cut_out(tmp_path):
    ring = shapely.box(0, 0, 50, 50) - shapely.box(10, 10, 20, 20)
    file = save(tmp_path / "a.json", ("Tumor", ring), ("Ignore*", shapely.box(40, 40, 60, 60)))
    assert tumor_outline(file, INFO).area == 2300


def test_outlines_of_a_larger_image_are_refused(tmp_path):
    with pytest.raises(InputError, match="far outside"):
        tumor_outline(save(tmp_path / "a.json", ("Tumor", shapely.box(50, 0, 500, 50))), INFO)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("<objective>20</objective>", "", "no objective"), ('sizeX="256"', 'sizeX="0"', "0 pixels")],
)
def test_a_malformed_scn_is_refused(tmp_path, old, new, cause):
    pixels, text = np.zeros((256, 256, 3), np.uint8), SCN.replace(old, new)
    tifffile.imwrite(tmp_path / "a.scn", pixels, tile=(128, 128), description=text, metadata=None)
    with pytest.raises(InputError, match=f"a.scn .*{cause}"):
        describe(tmp_path / "a.scn")


def test_labels_land_on_the_object_in_a_slide_with_scan_bounds(tmp_path):
    pixels = np.full((256, 256, 3), 200, np.uint8)
    pixels[40:80, 20:60] = 0
    slide = tmp_path / "a.scn"
    tifffile.imwrite(slide, pixels, tile=(128, 128), bigtiff=True, description=SCN, metadata=None)
    with open_image(slide, mpp=0.5) as image:
        info = image.info
    shapes = ("Tumor", shapely.box(20, 40, 60, 80)), ("", shapely.Point(40, 60))
    qupath = save(tmp_path / "a.geojson", *shapes)
    (asap := tmp_path / "a.xml").write_text(
        '<ASAP_Annotations><Annotation Type="Rectangle"><Coordinate X="320" Y="540"/>'
        '<Coordinate X="360" Y="580"/></Annotation></ASAP_Annotations>'
    )
    for file in (qupath, str(asap)):
        assert tumor_outline(file, info).bounds == (320, 540, 360, 580)
    tumor = load_sample(Sample("a", str(slide), qupath, mpp=0.5), None, "tumor")
    np.testing.assert_array_equal(tumor.mask, tumor.pixels[..., 0] == 0)

    assert read_plane(slide, mpp=0.5).bounds_origin == (300, 500)
    tips = load_sample(Sample("a", str(slide), qupath, mpp=0.5), None, "tips")
    assert tips.points.tolist() == [[340, 560]]

    (tmp_path / "qupath.tsv").write_text("x\ty\tclass\tname\tcolor\n40\t60\t\t\t\n")
    (tmp_path / "plain.csv").write_text("x,y\n340,560\n")
    for name in ("a.geojson", "qupath.tsv", "plain.csv"):
        assert read_points(tmp_path / name, origin=info.bounds_origin).xy.tolist() == [[340, 560]]
