import os
import shutil
import struct
import uuid

import pytest

from angioray.errors import UsageError
from angioray.images.reader import describe
from angioray.sources import folders, storage
from angioray.sources.fingerprint import fingerprint
from angioray.sources.inputs import Input, list_inputs
from angioray.sources.tables import read_table


@pytest.fixture(params=["disk", "memory"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else f"memory://{uuid.uuid4().hex}"


def put(root, *names, data=b""):
    for name in names:
        storage.write_bytes(f"{root}/{name}", data)


def found(root, *specs):
    inputs = list_inputs([f"{root}/{spec}" for spec in specs])
    return [item.path.removeprefix(root + "/") for item in inputs]


def dicom(series, padding=0):
    uid = b"\x20\x00\x0e\x00UI" + struct.pack("<H", 4)
    return (
        bytes(128) + b"DICM" + uid + b"9.99\xfe\xff" + uid + series + b"\x20\x00" + bytes(padding)
    )


def test_folder_gives_every_image_and_nothing_else(root):
    put(root, "s/b.SVS", "s/a.ome.tif", "s/deep/切片 1.czi", "s/z.zarr/0/x.png", "s/notes.csv")
    put(root, "s/.DS_Store", "s/Thumbs.db", "s/._b.SVS", "s/c.svs.partial", "s/__MACOSX/d.svs")
    put(root, "s/out/angioray.json", "s/out/overlays/b.png")
    expected = ["s/a.ome.tif", "s/b.SVS", "s/z.zarr", "s/deep/切片 1.czi"]
    assert found(root, "s/") == expected
    assert sorted(found(root, "s/*")) == sorted(found(root, "s/*", "s")) == sorted(expected)
    assert sorted(found(root, "s/**")) == sorted(expected)
    assert [item.id for item in list_inputs([f"{root}/s"])] == ["a", "b", "z", "切片 1"]


def test_companions_are_not_inputs(root):
    put(root, "a.mrxs", "a/Slidedat.ini", "a/preview.jpg", "b_map.jpg", "b(0,0).jpg", "b2.jpg")
    put(root, "b.vms", data=b"[Specimen]\r\nImageFile=b(0,0).jpg\r\nMapFile=b_map.jpg\r\n")
    assert found(root, "") == ["a.mrxs", "b.vms", "b2.jpg"]
    assert found(root, "a", "a.mrxs", "b.vms", "b_map.jpg", "Thumbs.db") == ["a.mrxs", "b.vms"]


def test_each_dicom_series_is_one_input(root):
    put(root, "1.2.3/x.dcm", "1.2.3/y.DCM", "two/a1.dcm", data=dicom(b"1.10"))
    put(root, "two/a0.dcm", data=dicom(b"1.10", padding=99))
    put(root, "two/b.dcm", data=dicom(b"1.2\0"))
    put(root, "two/damaged.dcm")
    assert found(root, "") == ["1.2.3", "two/a0.dcm", "two/b.dcm", "two/damaged.dcm"]
    assert found(root, "1.2.3/*") == found(root, "1.2.3/x.dcm", "1.2.3/y.DCM") == ["1.2.3"]
    assert found(root, "1.2.3/x.dcm") == ["1.2.3/x.dcm"]
    assert list_inputs([f"{root}/1.2.3"])[0].id == "1.2.3"


@pytest.mark.parametrize("name", ["1.2.840.{:02}", "IM{:04}"])
def test_real_dicom_slide_without_extensions(reference, root, name, tmp_path, monkeypatch):
    monkeypatch.setenv("ANGIORAY_CACHE_DIR", str(tmp_path / ".cache"))
    original = reference / "slides" / "cmu-1-dicom"
    for number, file in enumerate(sorted(original.iterdir())):
        put(root, f"s/{name.format(number)}", data=file.read_bytes())
    put(root, "s/README", "LICENSE", data=b"text")
    put(root, "s/DICOMDIR", "DICOMDIR", data=dicom(b"1.10"))
    assert found(root, "") == found(root, "s") == found(root, "s/*") == ["s"]
    assert fingerprint(f"{root}/s").content == fingerprint(original).content
    assert [(info.width, info.height) for info in describe(f"{root}/s")] == [(2220, 2967)]


def test_series_named_by_uid_keep_their_whole_names_as_ids(root):
    put(root, "1.2.7", data=dicom(b"1.10"))
    put(root, "1.2.8", data=dicom(b"1.11"))
    assert [item.id for item in list_inputs([root])] == ["1.2.7", "1.2.8"]


def test_few_files_are_opened_in_search_of_dicom(root, monkeypatch):
    put(root, "a.svs", "notes.md", *(f"chunks/0.{n}" for n in range(50)))
    opened = []
    monkeypatch.setattr(folders, "_head", lambda url, size: opened.append(url) or b"")
    assert found(root, "") == ["a.svs"]
    assert len(opened) == 4


def test_a_pipe_is_not_opened(tmp_path):
    put(tmp_path, "a.svs")
    os.mkfifo(tmp_path / "pipe")
    assert found(str(tmp_path), "") == ["a.svs"]


def test_brackets_in_a_name_are_not_a_glob(root):
    put(root, "a[1].svs", "a1.svs", "a2.svs")
    assert found(root, "a[1].svs", "a[2-9].svs") == ["a[1].svs", "a2.svs"]


def test_missing_file_is_listed_once(root):
    assert found(root, "gone.svs", "gone [2].svs", "gone.svs") == ["gone.svs", "gone [2].svs"]


def test_manifest(root):
    tcga = "TCGA-49-4506-01Z-00-DX3.a05a"
    text = (
        f"Path;Image ID;patient_id;mpp;regions\n..\\s\\a.svs;007;NA;0,25;r.json\n{tcga}.svs;;;;\n"
    )
    put(root, "lists/m.csv", data=text.encode())
    assert list_inputs([f"{root}/lists/*.csv"], mpp=0.5) == [
        Input(f"{root}/s/a.svs", "007", "NA", 0.25, f"{root}/lists/r.json"),
        Input(f"{root}/lists/{tcga}.svs", tcga, "TCGA-49-4506", 0.5, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path\nx/a.svs\ny/a.ndpi", r"x/a.svs and .*y/a.ndpi both have the id 'a'.*slide_id"),
        ("path,mpp\na.svs,1\na.svs,2", "listed twice as 'a', with mpp 1.0 and 2.0"),
        ("path,mpp\na.svs,0", "line 2: 0 is not a pixel size"),
        ("path,mpp\na.svs,inf", "line 2: mpp 'inf' is not a number"),
        ("path,mpp\n,1", "line 2: the path is empty"),
        ("path\n", "no rows"),
    ],
)
def test_bad_manifest_is_refused(tmp_path, text, message):
    put(tmp_path, "m.csv", data=text.encode())
    with pytest.raises(UsageError, match=message):
        list_inputs([tmp_path / "m.csv"])


@pytest.mark.parametrize("spec", ["empty", "*.svs", "gone/*", "gone.csv"])
def test_nothing_to_do_is_refused(root, spec):
    put(root, "empty/notes.txt")
    with pytest.raises(UsageError, match=r"no images in|does not exist"):
        found(root, spec)


@pytest.mark.parametrize(
    ("specs", "mpp"),
    [([], None), ([""], None), (["a.svs"], -1), (["a.svs"], float("nan")), (["odd://a"], None)],
)
def test_bad_arguments_are_refused(specs, mpp):
    with pytest.raises(UsageError):
        list_inputs(specs, mpp=mpp)


def test_links_are_followed_once_and_broken_ones_are_listed(tmp_path):
    put(tmp_path, "store/a.svs", "s/b.svs")
    for name, target in {"all": "store", "loop": "s", "a.svs": "store/a.svs", "x.svs": "x"}.items():
        (tmp_path / "s" / name).symlink_to(tmp_path / target)
    assert found(str(tmp_path), "s") == ["s/a.svs", "s/b.svs", "s/x.svs"]


def test_relative_glob_in_a_folder_with_brackets(tmp_path, monkeypatch):
    put(tmp_path, "[old]/a.svs", "[old]/out/angioray.json", "[old]/out/a.png")
    monkeypatch.chdir(tmp_path / "[old]")
    assert [item.path for item in list_inputs(["**/a.*"])] == [f"{tmp_path}/[old]/a.svs"]


def test_real_slides(reference, tmp_path):
    patients = {item.id: item.patient_id for item in list_inputs([reference / "slides"])}
    assert len(patients) == 6
    assert patients["tcga-cr-7395-01a-01-ts1"] == "TCGA-CR-7395"
    mixed = shutil.copytree(reference / "slides" / "cmu-1-dicom", tmp_path / "mixed")
    mixed.chmod(0o755)
    put(mixed, "other.dcm", data=dicom(b"1.10"))
    assert [item.id for item in list_inputs([mixed])] == ["level-0-frames-0-30", "other"]


def test_gdc_manifest_has_467_patients(reference):
    table = read_table(reference / "clinical" / "gdc_manifest.TCGA-LUAD.txt", "filename")
    inputs = list_inputs([row.text("filename") for row in table])
    assert (len(inputs), len({item.patient_id for item in inputs})) == (530, 467)


def test_patient_barcode_in_any_spelling_is_one_patient(tmp_path):
    (tmp_path / "m.csv").write_text("path,patient_id\na.svs,tcga.49.4506\nb.svs,TCGA-49-4506\n")
    assert [item.patient_id for item in list_inputs([tmp_path / "m.csv"])] == ["TCGA-49-4506"] * 2
