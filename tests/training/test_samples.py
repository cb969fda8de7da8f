from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from angioray.errors import InputError, UsageError
from angioray.sources import storage
from angioray.training import loading
from angioray.training.labelled import check_minority_foreground
from angioray.training.loading import load_sample
from angioray.training.samples import Sample, list_samples
from angioray.training.splits import split_samples


def put(root, *names, data=b""):
    for name in names:
        storage.write_bytes(f"{root}/{name}", data)


def test_images_and_labels_are_matched_by_name():
    root, tcga = "memory://samples", "TCGA-A7-A0D9-01Z"
    put(root, "Images/A.JPG", "labels/a.png", f"Images/{tcga}.ome.tif", f"labels/{tcga}.csv")
    put(root, "Images/._A.JPG", "labels/Thumbs.db", "labels/README.txt")
    assert list_samples([root, root + "/"], mpp=2) == [
        Sample("A", f"{root}/Images/A.JPG", f"{root}/labels/a.png", None, None, 2),
        Sample(
            tcga, f"{root}/Images/{tcga}.ome.tif", f"{root}/labels/{tcga}.csv", tcga[:12], None, 2
        ),
    ]


def test_sheet(tmp_path):
    put(tmp_path, "images/a.png", "images/b.png", "images/c.png", "images/unlisted.png")
    put(tmp_path, "masks/x.png", "labels/b.tif", "labels/c.png")
    text = "Image;Labels;Group;Split;mpp;by\nimages\\a.png;masks/x.png;008;Val;0,5;\n"
    put(tmp_path, "samples.csv", data=f"{text}b.png;;;Training set;;\nc;c.png;;NA;;x\n".encode())
    found = list_samples([tmp_path], mpp=2)
    assert [(s.name, storage.name(s.labels), s.group, s.split, s.mpp) for s in found] == [
        ("a", "x.png", "008", "validation", 0.5),
        ("b", "b.tif", None, "train", 2),
        ("c", "c.png", None, None, 2),
    ]
    assert list_samples([tmp_path / "samples.csv"], mpp=2) == found


def test_same_name_in_two_folders_stays_distinct(tmp_path):
    put(tmp_path, "x/images/a.png", "x/labels/a.png", "y/images/a.png", "y/labels/a.png")
    assert len({sample.name for sample in list_samples([tmp_path / "x", tmp_path / "y"])}) == 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("images/b.png", "", r"b\.png has no labels"),
        ("labels/b.png", "", r"b\.png has no image"),
        ("labels/a.tif", "", r"a\.png and .*a\.tif have the same name"),
        ("samples.csv", "image,split\na.png,fold1", "line 2: 'fold1' is not a split"),
        ("samples.csv", "image\nb.png", "line 2: the image file 'b.png' does not exist"),
        ("samples.csv", "image,group\na.png,1\na.png,2", "line 3: .* is listed again"),
        ("samples.csv", "image,mpp\na.png,-1", "line 2: -1 is not a pixel size"),
        ("samples.csv", "image\n", "has no samples"),
    ],
)
def test_bad_folder_is_refused(tmp_path, name, text, message):
    put(tmp_path, "images/a.png", "labels/a.png")
    put(tmp_path, name, data=text.encode())
    with pytest.raises(UsageError, match=message):
        list_samples([tmp_path])


@pytest.fixture
def disc(tmp_path):
    """A white disc of radius 30 µm at (50, 40) µm, as both image and mask."""
    y, x = (np.mgrid[:161, :203] + 0.5) * 0.5
    picture = Image.fromarray((np.hypot(x - 50, y - 40) < 30).astype(np.uint8) * 255)
    picture.save(tmp_path / "mask.png")
    for name in ("a.png", "a.tif"):
        picture.convert("RGB").save(tmp_path / name)
    return Sample("a", f"{tmp_path}/a.png", f"{tmp_path}/mask.png", "g", "train", 0.5)


@pytest.mark.parametrize("mpp", [None, 0.3, 0.502, 1, 1.214, 2])
def test_mask_lies_on_the_image_at_any_scale(disc, mpp):
    item = load_sample(disc, mpp)
    assert item.pixels.shape == (*item.mask.shape, 3)
    assert (item.mpp, item.group, item.split) == (mpp or 0.5, "g", "train")
    assert item.mask.sum() * item.mpp**2 == pytest.approx(np.pi * 30**2, rel=0.01)
    center = (np.argwhere(item.mask).mean(axis=0) + 0.5) * item.mpp
    assert center == pytest.approx([40, 50], abs=0.1)
    assert item.pixels[item.mask == 1].min() > 100
    assert item.digest == load_sample(replace(disc, image=disc.image[:-3] + "tif"), 1).digest


def test_image_without_scale_or_too_large_is_refused(disc, monkeypatch):
    with pytest.raises(InputError, match=r"a\.png has no pixel size.*samples\.csv"):
        load_sample(replace(disc, mpp=None), 1)
    monkeypatch.setattr(loading, "MAX_PIXELS", 50_000)
    with pytest.raises(InputError, match=r"a\.png has \d+ megapixels"):
        load_sample(disc, 0.25)


@pytest.mark.parametrize(
    ("name", "count", "groups"),
    [
        *[("vessels-adp", 26, 13), ("vessels-kidney-pas", 31, 4), ("vessels-mouse-lung", 3, 2)],
        *[("cells-breast", 90, 83), ("tumor-lung", 67, 0), ("avascular-oir", 119, 0)],
    ],
)
def test_real_sets_are_listed_and_load(reference, name, count, groups):
    found = list_samples([reference / name])
    assert (len(found), len({sample.group for sample in found} - {None})) == (count, groups)
    if name not in ("cells-breast", "vessels-mouse-lung"):  # points; too slow
        with Image.open(found[0].labels) as picture:
            np.testing.assert_array_equal(load_sample(found[0], None).mask * 255, picture)


def test_real_vessels_split_by_slide(reference):
    loaded = [load_sample(sample, 2) for sample in list_samples([reference / "vessels-adp"])]
    train, validation = ({item.group for item in side} for side in split_samples(loaded, 0))
    assert (len(train), len(validation), train & validation) == (10, 3, set())


def test_black_on_white_masks_are_refused_as_a_set_and_named_when_few(disc, caplog):
    right = load_sample(disc, 1)
    wrong = replace(right, name="negative", mask=1 - right.mask)
    check_minority_foreground([right] * 3)
    assert not caplog.records
    check_minority_foreground([right, right, wrong])
    assert "1 of 3 masks are mostly foreground (negative)" in caplog.text
    with pytest.raises(UsageError, match=r"2 of 3 masks .* black on white"):
        check_minority_foreground([right, wrong, wrong])


def test_labels_are_found_under_the_names_that_tools_give_them(tmp_path):
    labels = ["labels/CellCounter_a.xml", "labels/b_RoiSet.zip", "labels/c.tif.geojson"]
    put(tmp_path, "images/a.tif", "images/b.tif", "images/c.tif", "images/d.czi", *labels)
    found = [sample.labels for sample in list_samples([tmp_path])]
    assert found == [f"{tmp_path}/{name}" for name in [*labels, "images/d.czi"]]


def test_sheet_takes_barcodes_in_any_spelling_and_only_whole_scenes(tmp_path):
    (tmp_path / "a.png").touch()
    row = "image,labels,group,scene\na.png,a.png,tcga.49.4506,"
    (tmp_path / "samples.csv").write_text(f"{row}1.0")
    assert [(s.group, s.scene) for s in list_samples([tmp_path])] == [("TCGA-49-4506", 1)]
    (tmp_path / "samples.csv").write_text(f"{row}1.5")
    with pytest.raises(UsageError, match=r"line 2: '1\.5' is not a scene"):
        list_samples([tmp_path])
