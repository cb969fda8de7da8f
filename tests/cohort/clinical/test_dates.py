import contextlib
import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from angioray.cohort.clinical.dates import read_dates
from angioray.cohort.clinical.sheets import read_sheet
from angioray.errors import UsageError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
days = st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)), max_size=3)
LONG = ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y 14:05", "%B %d, %Y", "%d%b%Y"]
SHORT = ["%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%d-%b-%y"]


def read(*texts):
    data = "id;day\n" + "".join(f"a;{text}\n" for text in texts)
    return read_dates(read_sheet("sheet.csv", data.encode(), None, []).cells("day"))


@seeded
@given(days, st.sampled_from(LONG))
def test_one_late_day_settles_the_order(dates, form):
    dates = [*dates, datetime.date(2019, 3, 28)]
    assert read(*(date.strftime(form) for date in dates)) == dates


@seeded
@given(days, st.sampled_from(LONG + SHORT))
def test_date_is_right_or_refused(dates, form):
    with contextlib.suppress(UsageError):
        assert read(*(date.strftime(form) for date in dates)) == dates


def test_september_may_have_four_letters():
    assert read("2 Sept 2020", "Sept. 2nd, 2020") == [datetime.date(2020, 9, 2)] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [("43552", "count of days"), ("1900-01-01", "stand-in"), ("31/12/9999", "stand-in")],
)
def test_what_is_no_real_date_is_refused(text, cause):
    with pytest.raises(UsageError, match=f"line 3: day '{text}' .*{cause}"):
        read("2019-03-28", text)
