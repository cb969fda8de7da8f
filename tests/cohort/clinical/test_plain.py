import datetime

import openpyxl
import pytest

from angioray.cohort.clinical.reading import patient_key, read_clinical
from angioray.errors import AngiorayError, UsageError

DATED = "id,Date of diagnosis,Date of last contact,dead\n"


@pytest.fixture
def read(tmp_path):
    def run(*texts, **options):
        paths = [tmp_path / f"sheet{i}.csv" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_clinical(paths, **options)

    return run


def pairs(clinical):
    return clinical.outcomes.to_numpy().tolist()


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("event", "1", "0"),
        ("Event", "1.0", "0.0"),
        ("death", "Yes", "no"),
        ("died", "TRUE", "FALSE"),
        ("status", "Dead", "Alive"),
        ("censored", "dead", "alive"),
        ("OS status", "0:Event", "1:Censored"),
        ("Death (1/0)", "1", "0"),
        ("OS status", "1:DECEASED", "0:LIVING"),
    ],
)
def test_event_spellings_agree(read, column, yes, no):
    clinical = read(f"patient_id,time,{column}\na,5,{yes}\nb,7,{no}\n")
    assert pairs(clinical) == [[5, 1], [7, 0]]
    assert clinical.time_unit is None


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("event", "2", "1"),
        ("censored", "0", "1"),
        ("status", "1", "0"),
        ("alive", "no", "yes"),
        ("event", "DOD", "NED"),
        ("event", "0:gone", "1:ok"),
    ],
)
def test_doubtful_coding_needs_the_event_value(read, column, yes, no):
    text = f"patient_id,time,{column}\na,5,{yes}\nb,7,{no}\n"
    with pytest.raises(UsageError, match=f"{column}.*--event-value"):
        read(text)
    assert pairs(read(text, event_value=yes)) == [[5, 1], [7, 0]]


@pytest.mark.parametrize(
    ("header", "days"),
    [
        ("Survival (months),event", 365.25),
        ("OS.time,OS", 12),
        ("OS (years),OS", 12 * 365.25),
        ("OS,OS_status", 12),
        ("Follow-up in weeks,dead", 84),
    ],
)
def test_times_are_converted_to_days(read, header, days):
    assert pairs(read(f"Patient ID,{header}\na,12,1\n")) == [[days, 1]]


def test_spreadsheet_habits_change_nothing(read):
    clinical = read(
        "\ufeffCohort 2024;;;\n\n Patient ID ;TIME;Event;Arm\n"
        "007;1,5;1;Drug\n;;;\nJosé;2;0;drug \n7;3;0;Drug\ntcga.49.4506.01a;4;;None\nTotal;9;2;\n"
    )
    assert list(clinical.outcomes.index) == ["007", "7", patient_key("josé"), "TCGA-49-4506"]
    assert list(clinical.outcomes["time"]) == [1.5, 3, 2, 4]
    assert list(clinical.column("arm")) == ["Drug", "Drug", "Drug", "None"]


@pytest.mark.parametrize(
    "dates",
    [
        "2019-02-01,2019-03-28",
        "01.02.2019,28.03.2019",
        "2/1/19,3/28/19",
        '1-Feb-2019,"March 28, 2019"',
        "20190201,2019-03-28 10:30:00",
    ],
)
def test_dates_give_days(read, dates):
    clinical = read(f"{DATED}a,{dates},yes\n")
    assert (pairs(clinical), clinical.time_unit) == ([[55, 1]], "days")


def test_workbook_with_a_date_of_death(tmp_path):
    book = openpyxl.Workbook()
    day = [datetime.datetime(2020, 1, d) for d in (1, 11, 21)]
    book.active.append(["Patient", "Diagnosis date", "Last follow-up", "Date of death"])
    book.active.append(["a", *day])
    book.active.append(["b", *day[:2]])
    book.save(tmp_path / "own.xlsx")
    assert pairs(read_clinical([tmp_path / "own.xlsx"])) == [[20, 1], [10, 0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (DATED + "a,01/02/2019,03/04/2020,1", {}, "Date of diagnosis '01/02/2019' is ambiguous"),
        (DATED + "a,13/02/2019,03/14/2020,1", {}, "has the day first"),
        (DATED + "a,2019,2020,1", {}, "not a whole date"),
        (DATED + "a,2020-01-01,2019-01-01,1", {}, "ends before .* for A"),
        ("id,time,event\na,1,1\nA,2,1\nb,3,0\nb,3,0", {}, r"time for 1 patient: A \(1 and 2\)"),
        ("id,time,event\na,-1,1", {}, "time of A is negative"),
        ("id,time,event\na,1,1", {"event_value": "dead"}, "never dead"),
        ("id,time,event\na,1,1", {"endpoint": "DFS"}, "DFS event"),
        ("id,time,event\na,1,1", {"endpoint": "XYZ"}, "XYZ is no endpoint"),
        ("id,time,event\na,1,1", {"patient": "mrn"}, "mrn"),
        ("id,time,event\na,1,1", {"time": "t"}, "is called t"),
        ("id,os_days,os_months,event\na,30,1,1", {}, "os_days, os_months could be the time"),
        ("id,pfs_days,dead\na,30,1", {"time": "pfs_days"}, "which column goes with pfs_days"),
        ("id,time,event,vital_status\na,1,1,Alive", {}, "event and vital_status disagree .* A "),
        ("id,time,event,death\na,1,0,1", {}, "event and death disagree"),
        ("id,time,event,vital_status\na,1,1,1\nb,1,0,1", {}, "event and vital_status disagree"),
        ("id,time,event,Date of death\na,1,0,2019-01-20", {}, "and Date of death disagree"),
        ("id,time,status\na,1,Relapse", {}, "status 'Relapse' is not a death"),
        ("id,dss_days,dss_status\na,1,1:Recurred", {"endpoint": "DSS"}, "no DSS event"),
        ("id,time,vital_status\na,1,1", {"event": "vital_status"}, "--event-value"),
        ("id,time,status\na,1,Dead\nb,1,Died of MI", {"event_value": "Dead"}, "would censor"),
        ("id,time,Date of death\na,1,unknown\nb,1,alive", {}, r"A \(unknown\), B \(alive\)"),
        ("id,fu_days,dead,Date of death\na,1,1,2019-01-20", {}, "end before Date of death"),
        ("id,fu_days,dead,days_to_death\na,1,0,5", {}, "A had no event, yet days_to_death"),
        (DATED + "a,15-03-18,16-04-20,1", {}, "could be 2018-03-15 or 2015-03-18"),
        (DATED + "a,15-Mar-18,16-Apr-20,1", {}, "is ambiguous"),
        ("name,time,event\na,1,1", {}, "--patient"),
        ("id,time,event\n", {}, "no row"),
    ],
)
def test_refusal_names_the_cause(read, text, options, message):
    with pytest.raises(AngiorayError, match=message):
        read(text, **options)


def test_columns_can_be_named(read):
    clinical = read("Nr,T,flag\na,3,1\nb,4,0\n", patient="nr", time="t", event="Flag")
    assert pairs(clinical) == [[3, 1], [4, 0]]


def test_files_join_and_conflict_only_on_use(read):
    clinical = read(
        "id,time,age,grade\na,1,50,low\nb,2,NA,low", "patient,event,Grade\nB,1,high\nc,0,LOW"
    )
    assert clinical.outcomes.loc["B"].tolist() == [2, 1]
    assert clinical.column("AGE").dropna().to_dict() == {"A": 50}
    with pytest.raises(UsageError, match=r"grade for 1 patient: B \(low and high\)"):
        clinical.column("grade")
    assert not clinical.has("grades")
    with pytest.raises(UsageError, match=r"(?i)close to it are: grade"):
        clinical.column("grades")


def test_a_word_among_numbers_is_refused(read):
    rows = "".join(f"{i},1,1,{50 + i}\n" for i in range(9))
    with pytest.raises(AngiorayError, match="line 11: age '>89' is not a number"):
        read(f"id,time,event,age\n{rows}x,1,1,>89").column("age")


@pytest.mark.parametrize(
    "header", ["OS status (0=dead, 1=ok)", "Death (1=no, 0=yes)", "Event (0 yes)", "Death (no: 1)"]
)
def test_header_with_a_legend_needs_the_event_value(read, header):
    text = f'id,time,"{header}"\na,5,0\nb,7,1\n'
    with pytest.raises(UsageError, match="--event-value"):
        read(text)
    assert pairs(read(text, event_value="0")) == [[5, 1], [7, 0]]


def test_event_value_covers_its_synonyms(read):
    clinical = read("id,time,status\na,1,Dead\nb,2,Deceased\nc,3,NED", event_value="Dead")
    assert pairs(clinical) == [[1, 1], [2, 1], [3, 0]]


def test_vital_status_in_another_sheet_is_heard_unless_the_event_is_named(read):
    texts = "id,time,event\na,1,1", "id,vital_status\na,Alive"
    with pytest.raises(UsageError, match="event and vital_status disagree"):
        read(*texts)
    assert pairs(read(*texts, event="event")) == [[1, 1]]


@pytest.mark.parametrize(
    "texts",
    [
        ["id,status,days_to_death,follow_up_days\na,Dead,30,9\nb,Alive,,5"],
        ["id,status,follow_up_days\na,Dead,9\nb,Alive,5", "id,days_to_death\na,30"],
        ["id,fu_days,Date of diagnosis,Date of death\na,9,2019-01-01,2019-01-31\nb,5,2019-01-01,-"],
        [DATED[:-1] + ",days_to_death\na,2019-01-01,2019-01-10,1,30\nb,2019-01-01,2019-01-06,0,"],
    ],
)
def test_the_dead_take_the_time_of_death_and_not_of_follow_up(read, texts):
    assert pairs(read(*texts)) == [[30, 1], [5, 0]]


def test_own_stage_is_grouped(read):
    clinical = read("id,time,event,Stage\na,1,1,IA\nb,1,1,Stage IIIA\nc,1,1,2b\nd,1,1,X")
    assert clinical.column("stage").dropna().tolist() == ["I", "III", "II"]
    assert clinical.column("raw_stage")["A"] == "IA"
