"""Generated CZI, LIF and Harmony files, and inputs with several scenes."""

import struct

import numpy as np
import pytest
import tifffile
from pylibCZIrw.czi import create_czi

from angioray.errors import InputError, UsageError
from angioray.images.planes import read_plane
from angioray.images.reader import describe, open_image
from angioray.images.scenes import split_scenes
from angioray.sources.fingerprint import fingerprint
from angioray.sources.inputs import list_inputs

ZCYX = np.random.default_rng(0).integers(1, 4000, (3, 2, 40, 60)).astype(np.uint16)
QUARTERS = [(0, 0), (0, 30), (20, 0)]
"""Top and left of three 20 × 30 tiles; the fourth is not scanned."""


def scanned(channel):
    expected = ZCYX[:, channel].max(axis=0)
    expected[20:, 30:] = 0
    return expected


def write_czi(path):
    with create_czi(str(path), compression_options="zstd1:ExplicitLevel=1") as file:
        for scene, z, c in np.ndindex(2, 3, 2):
            for top, left in QUARTERS:
                tile = ZCYX[z, c, top : top + 20, left : left + 30] + scene
                place = (left - 90_000 + 10 * scene, top + 70_000)
                file.write(tile[..., None], place, {"Z": z, "C": c}, scene=scene)
        file.write_metadata(channel_names={0: "DAPI", 1: "IB4"}, scale_x=2e-6, scale_y=2e-6)


def write_lif(path, series):
    """Write ZCYX under each name, with its first axis as Leica's dimension 3 (z) or 10 (tiles)."""
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" Min="0" Max="4095" '
        f'NameOfMeasuredQuantity="" Unit="" LUTName="{color}" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{i * ZCYX.strides[1]}"/>'
        for i, color in enumerate(["Blue", "Green"])
    )
    elements, blocks = "", b""
    for name, outer in series.items():
        dimensions = "".join(
            f'<DimensionDescription DimID="{id}" NumberOfElements="{ZCYX.shape[axis]}" Origin="0" '
            f'Length="{(ZCYX.shape[axis] - 1) * 1.5e-6}" Unit="m" BitInc="0" '
            f'BytesInc="{ZCYX.strides[axis]}"/>'
            for id, axis in ((1, 3), (2, 2), (outer, 0))
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}'
            f"</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"
            '<Attachment Name="HardwareSetting" SystemTypeName="TCS SP8"/></Image></Data>'
            f'<Memory Size="{ZCYX.nbytes}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, ZCYX.nbytes, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + ZCYX.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    path.write_bytes(head + xml.encode("utf-16-le") + blocks)


def write_harmony(folder, *, maps=False):
    def tags(**values):
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())

    (images := folder / "Images").mkdir(parents=True)
    sizes = tags(ImageResolutionX=2e-6, ImageResolutionY=2e-6, ImageSizeX=30, ImageSizeY=20)
    shared = [tags(ChannelName=name) + sizes for name in ("DAPI", "Alexa 488")]
    records = f"<Image>{tags(URL='', Row=1, Col=1)}</Image>"
    for well, z, c in np.ndindex(2, 3, 2):
        for field, (top, left) in enumerate(QUARTERS):
            name = f"r03c{well + 9:02}f{field:02}p{z:02}-ch{c + 1}sk1fk1fl1.tiff"
            tifffile.imwrite(images / name, ZCYX[z, c, top : top + 20, left : left + 30] + well)
            record = tags(URL=name, Row=3, Col=well + 9, PlaneID=z, ChannelID=c + 1)
            record += tags(PositionX=(left - 15) * 2e-6, PositionY=(10 - top) * 2e-6)
            records += f"<Image>{record}{'' if maps else shared[c]}</Image>"
    entries = "".join(f'<Entry ChannelID="{c + 1}">{shared[c]}</Entry>' for c in range(2 * maps))
    (images / ("Index.xml" if maps else "Index.idx.xml")).write_text(
        f'<EvaluationInputData xmlns="urn:any">{tags(InstrumentType="Phenix")}'
        f"<Maps><Map>{entries}</Map></Maps><Images>{records}</Images></EvaluationInputData>"
    )


def test_overlapping_czi_scenes_are_stitched_and_projected_apart(tmp_path):
    write_czi(path := tmp_path / "a.czi")
    plane = read_plane(path, channel="ib4", scene=0)
    np.testing.assert_array_equal(plane.pixels, scanned(1), strict=True)
    assert plane.mpp == pytest.approx(2)
    assert read_plane(path, channel="1", scene=1).pixels[0, 0] == scanned(0)[0, 0] + 1
    with pytest.raises(InputError, match="holds 2 scenes"):
        read_plane(path, channel="1")
    with pytest.raises(InputError, match="flat mounts only"):
        open_image(path, scene=0)


def test_a_color_czi_is_in_rgb_order(tmp_path):
    with create_czi(str(tmp_path / "a.czi")) as file:
        file.write(ZCYX[0, 0, ..., None] * np.uint16([0, 0, 1]))
    assert read_plane(tmp_path / "a.czi", mpp=1).channel == "red"


def test_lif_series_are_named_and_raw_tiles_give_way_to_their_merge(tmp_path):
    write_lif(path := tmp_path / "a.lif", {"Scan 1": 10, "Scan 1_Merged": 3, "Scan 2": 10})
    assert [item.id for item in split_scenes(list_inputs([path]))] == [
        "a-Scan_1_Merged",
        "a-Scan_2",
    ]
    plane = read_plane(path, channel="green", scene=0)
    np.testing.assert_array_equal(plane.pixels, ZCYX[:, 1].max(axis=0), strict=True)
    assert (plane.mpp, plane.instrument) == (pytest.approx(1.5), "TCS SP8")
    with pytest.raises(InputError, match="not been stitched"):
        read_plane(path, channel="green", scene=1)


def test_a_truncated_lif_is_refused(tmp_path):
    write_lif(path := tmp_path / "a.lif", {"Series": 3})
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"a.lif .*truncated"):
        read_plane(path, channel="2")


@pytest.mark.parametrize("maps", [False, True])
def test_harmony_wells_are_stitched_with_stage_y_up(tmp_path, maps):
    write_harmony(tmp_path / "plate", maps=maps)
    first, second = split_scenes(list_inputs([tmp_path]))
    assert (first.id, second.id, second.patient_id) == ("plate-r03c09", "plate-r03c10", second.id)
    plane = read_plane(first.path, scene=first.scene, channel="alexa 488")
    np.testing.assert_array_equal(plane.pixels, scanned(1), strict=True)
    assert (plane.mpp, plane.instrument) == (2, "Phenix")
    assert [info.name for info in describe(tmp_path / "plate")] == ["r03c09", "r03c10"]


@pytest.mark.parametrize(
    "spec", ["p.1", "p.1/Images", "p.1/Images/Index.idx.xml", "p.1/*/*.tiff", "list.csv"]
)
def test_a_harmony_export_is_one_input_however_it_is_named(tmp_path, spec):
    write_harmony(tmp_path / "p.1")
    (tmp_path / "list.csv").write_text("path\np.1\n")
    (item,) = list_inputs([tmp_path / spec])
    assert (item.id, item.path) == ("p.1", str(tmp_path / "p.1/Images/Index.idx.xml"))


def test_a_missing_field_fails_its_well_and_changes_the_fingerprint(tmp_path):
    write_harmony(tmp_path)
    before = fingerprint(tmp_path).content
    (tmp_path / "Images/r03c10f01p01-ch1sk1fk1fl1.tiff").unlink()
    assert fingerprint(tmp_path).content != before
    read_plane(tmp_path, scene=0, channel="1")
    with pytest.raises(InputError, match=r"r03c10f01p01.* is missing"):
        read_plane(tmp_path, scene=1, channel="1")


def test_scenes_are_split_unless_named_or_unreadable(tmp_path):
    write_czi(tmp_path / "a.czi")
    (tmp_path / "bad.czi").write_bytes(b"ZISRAWFILE")
    (manifest := tmp_path / "list.csv").write_text(
        "path,image_id,patient_id,scene\na.czi,eyes,M1,\na.czi,,,1\nbad.czi,,,\nnone.czi,,,\n"
    )
    assert [(i.id, i.patient_id, i.scene) for i in split_scenes(list_inputs([manifest]))] == [
        ("eyes-scene0", "M1", 0),
        ("eyes-scene1", "M1", 1),
        ("a-scene1", "a-scene1", 1),
        ("bad", "bad", None),
        ("none", "none", None),
    ]
    with pytest.raises(UsageError, match="the id 'a-scene0'"):
        split_scenes(list_inputs([tmp_path / "a.czi", tmp_path / "a-scene0.tif"]))
    manifest.write_text("path,scene\na.czi,1.5\n")
    with pytest.raises(UsageError, match="not a scene"):
        list_inputs([manifest])
