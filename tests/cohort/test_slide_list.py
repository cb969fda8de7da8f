import pytest

from angioray.cohort.slide_list import read_slide_list


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# blurred\r\n007,\r\n\r\n "Jose\u0301 1" \r\n',
        "Slides to leave out,\n,\nSlide ID,reason\n007,blur\n,\nJosé 1,fold\n",
        'sep=;\nreason;image_id\nblur;="007"\n;José 1\n',
        "# slide_id\n007\n# folded\nJosé 1\n",
    ],
)
def test_untidy_list_equals_the_clean_one(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert read_slide_list(tmp_path / "list.txt") == ["007", "José 1"]
