import pyarrow as pa
import pytest

from angioray import UsageError
from angioray.cohort.comparison import compare_groups
from angioray.cohort.design import choose_control
from angioray.cohort.group_sheet import read_group_sheet
from angioray.results.schemas import FLATMOUNTS

HEADER = "image_id,group,mouse\n"
SHEET = HEADER + "a,drug,1\nb,drug,1\nc,drug,2\nd,PBS,3\ne,PBS,4\nf,PBS,4\n"


@pytest.fixture
def run(tmp_path):
    """Compare the images a to f. A keyword that names a column gives its six values."""

    def run(sheet=SHEET, **options):
        columns = {"image_id": "abcdef", "status": ["ok"] * 6, "tip_count": [1, 3, 6, 10, 11, 17]}
        columns |= {name: options.pop(name) for name in FLATMOUNTS.names if name in options}
        rows = [{name: values[i] for name, values in columns.items()} for i in range(6)]
        (tmp_path / "groups.csv").write_text(sheet)
        flatmounts = pa.Table.from_pylist(rows, FLATMOUNTS).to_pandas()
        return compare_groups(flatmounts, read_group_sheet(tmp_path / "groups.csv"), **options)

    return run


def test_both_eyes_are_one_animal(run):
    found = run()
    assert list(found.animals["tip_count"]) == [2, 6, 10, 14]
    (row,) = found.table.to_dict("records")
    assert (row["control"], row["n"], row["control_n"], row["difference"]) == ("PBS", 2, 2, -8)
    assert found.warnings == []


def test_names_as_people_type_them(run):
    sheet = (
        "File;Treatment;Animal ID\nA.TIF;Drug 1;m1\nC:\\eyes\\b.ome.tif;drug1;M1\n"
        "day 2/c.czi;DRUG  1;m2\nD;None;m3\ne;none;m4\nf;none;m4\nf.tif;none;m4\n"
    )
    assert run(sheet).table[["group", "difference"]].values.tolist() == [["Drug 1", -8]]


def test_folders_tell_files_of_one_name_apart(run):
    paths = [f"/data/{folder}/{eye}.tif" for folder in "xy" for eye in "123"]
    sheet = HEADER + "x/1.tif,drug,1\nx/3,drug,2\ny/1.tif,PBS,3\ny/2.tif,PBS,4\n"
    assert list(run(sheet, path=paths).animals["images"]) == list("acde")
    with pytest.raises(UsageError, match="could be any of a, d"):
        run(sheet.replace("x/1", "1"), path=paths)


def test_images_left_out_are_reported(run):
    found = run(SHEET.replace("f,", "z,"), status=["failed"] + ["ok"] * 5)
    reasons = {"a": "failed", "f": "not in the sheet", "z": "not in the results"}
    assert dict(found.left_out.values) == reasons
    assert len(found.warnings) == 3
    assert list(found.animals["tip_count"]) == [3, 6, 10, 11]


def test_fellow_eyes_are_paired_by_mouse_not_by_order(run):
    sheet = HEADER + "a,drug,1\nb,drug,2\nc,drug,3\nd,PBS,2\ne,PBS,1\nf,PBS,4\n"
    with pytest.raises(UsageError, match=r"--paired.*an id of its own"):
        run(sheet)
    found = run(sheet, paired=True)
    row = found.table.iloc[0]
    assert (row["n"], row["difference"]) == (2, -8.5)  # of -10 and -7
    assert row["upper"] == pytest.approx(-8.5 + 1.5 * 12.7062, abs=1e-3)
    assert "no fellow eye: 3, 4" in found.warnings[0]


def test_holm_adjusts_within_a_measure(run):
    sheet = HEADER + "a,x,1\nb,x,2\nc,y,3\nd,y,4\ne,ctrl,5\nf,ctrl,6\n"
    table = run(sheet, retina_area_mm2=[1, 3, 6, 10, 11, 17]).table
    assert len(table) == 4
    assert table["p_holm"].min() == pytest.approx(2 * table["p"].min())


def test_a_measure_of_too_few_animals_is_not_tested(run):
    tufts = [0.1, 0.2, 0.3, 0.1, None, None]
    found = run(tuft_fraction=tufts)
    assert list(found.table["p"].isna()) == [False, True]
    assert "tuft_fraction is not tested" in found.warnings[0]
    with pytest.raises(UsageError, match="PBS has 1 measured animal"):
        run(tuft_fraction=tufts, features=["tuft_fraction"])


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ("image,group\na,x\n", {}, "each image is its own animal"),
        ("image,mouse\na,x\n", {}, "no group column"),
        (HEADER, {}, "no rows"),
        (HEADER + "a,x,1\nb,X,2\n", {}, "one group"),
        (HEADER + "y,x,1\nz,y,2\n", {}, "names y, z, but the results have a, b"),
        (SHEET + "a,PBS,1\n", {}, "line 2 gives a the group 'drug'.*line 8"),
        (SHEET + "g,,5\n", {}, "line 8 has no group"),
        (SHEET + "g,PBS,NA\n", {}, "line 8 has no mouse"),
        (SHEET.replace("drug,2", "drug,1"), {}, "drug has 1 measured animal"),
        (SHEET, {"status": ["failed"] * 6}, "0 measured animals.*failed: a, b"),
        (SHEET, {"control": "sham"}, "Choose from drug, PBS"),
        (SHEET, {"features": ["tuft_fraction"]}, "Choose from tip_count"),
        (SHEET, {"paired": True}, "leave out --paired"),
        (HEADER + "a,x,1\nb,y,1\nc,z,1\n", {"paired": True}, "two eyes"),
        (SHEET, {"instrument": ["LSM"] * 3 + ["Opera"] * 3}, "share no microscope"),
        (SHEET, {"mpp": [1.25] * 3 + [0.65] * 3}, "share no microscope"),
        (SHEET, {"instrument": ["LSM"] * 3 + [None] * 3, "mpp": [1] * 3 + [2] * 3}, "share no"),
    ],
)
def test_refusals(run, sheet, options, message):
    with pytest.raises(UsageError, match=message):
        run(sheet, **options)


@pytest.mark.parametrize(
    ("columns", "warns"),
    [
        ({"instrument": "XXYXYY"}, True),
        ({"instrument": "XXXXXX", "mpp": [1] * 3 + [2] * 3}, True),
        ({"instrument": "XXYyxx"}, False),
        ({"mpp": [1.25] * 3 + [1.243] * 3}, False),
    ],
)
def test_unbalanced_microscopes_warn(run, columns, warns):
    assert ["unbalanced" in warning for warning in run(**columns).warnings] == [True] * warns


def test_the_sheet_overrides_the_instrument(run):
    sheet = SHEET.replace("\n", ",LSM\n").replace("LSM", "instrument", 1)
    assert run(sheet, instrument="XXXYYY").warnings == []


@pytest.mark.parametrize(
    ("groups", "asked", "control"),
    [
        (["drug in PBS", "PBS"], None, "PBS"),
        (["conbercept", "IgG control"], None, "IgG control"),
        (["low", "high"], None, "low"),
        (["PBS", "Room air"], "roomair", "Room air"),
    ],
)
def test_choice_of_control(groups, asked, control):
    assert choose_control(groups, asked) == control
