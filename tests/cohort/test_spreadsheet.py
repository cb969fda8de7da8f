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


def test_integers_beside_a_null_stay_integers():
    rows = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": pd.array([None, 2], object)})
    assert to_csv(rows) == b"a,b\r\n1,\r\n,2\r\n"
