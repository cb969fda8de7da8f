from xml.etree import ElementTree

import pandas as pd
import pytest

import angioray
from angioray.results.folder import ResultsFolder

GROUP = r"=$\frac$ 薬"


@pytest.fixture
def study(tmp_path):
    """A results folder and its sheet."""
    folder = ResultsFolder(str(tmp_path / "results"), "flatmounts")
    for name, count in zip("abcde", [2, 6, 10, 14, 99], strict=True):
        folder.commit(name, {"image_id": name, "status": "ok", "tip_count": count})
    sheet = tmp_path / "animals.csv"
    sheet.write_text(f"image,group,mouse\na,{GROUP},1\nb,{GROUP},2\nc,PBS,3\nd,PBS,4\n", "utf-8")
    return folder.url, sheet


def test_the_command_writes_tables_and_plots(study, tmp_path, cli):
    out = tmp_path / "out"
    code, stdout, stderr = cli("compare", study[0], "--groups", study[1], "--out", out)
    assert code == 0
    assert "the control, PBS" in stdout
    assert "-8 (-20.2, 4.17)" in stdout  # 4.303 standard errors of √8
    assert "not in the sheet: e" in stderr
    table = pd.read_csv(out / "comparison.csv")
    assert table[["group", "difference"]].values.tolist() == [[f"'{GROUP}", -8]]
    assert list(pd.read_csv(out / "animals.csv")["tip_count"]) == [2, 6, 10, 14]
    assert (out / "dot_plot.png").read_bytes().startswith(b"\x89PNG")
    assert GROUP in ElementTree.parse(out / "dot_plot.svg").getroot().itertext()


def test_the_sheet_is_never_overwritten(study, tmp_path):
    results, sheet = study
    before = sheet.read_bytes()
    (tmp_path / "link").symlink_to(tmp_path)
    for out in (tmp_path, tmp_path / "link"):
        with pytest.raises(angioray.UsageError, match="would replace"):
            angioray.compare(results, groups=sheet, out=out)
    assert sheet.read_bytes() == before


def test_only_an_earlier_runs_files_are_replaced(study, tmp_path):
    mine = tmp_path / "out" / "animals.csv"
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(angioray.UsageError, match=r"holds animals\.csv"):
        angioray.compare(study[0], groups=study[1], out=mine.parent)
    assert mine.read_text() == "mine"
    mine.unlink()
    for _ in range(2):
        angioray.compare(study[0], groups=study[1], out=mine.parent)
