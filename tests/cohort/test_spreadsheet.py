import pandas as pd

from angioray.cohort.spreadsheet import to_csv


def test_text_stays_text_and_numbers_stay_numbers():
    rows = pd.DataFrame({"=a": ["=1+1", "-/-", " @x", "b"], "x": [-1.5, None, 2, 3], "n": 4})
    assert to_csv(rows).decode().splitlines() == [
        "'=a,x,n",
        "'=1+1,-1.5,4",
        "'-/-,,4",
        "' @x,2.0,4",
        "b,3.0,4",
    ]


def test_excel_is_told_of_utf8():
    assert to_csv(pd.DataFrame({"group": ["1 µg"]})) == "\ufeffgroup\r\n1 µg\r\n".encode()
