"""Typing columns: numbers, dates, levels, two-valued responses and gaps."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.data.spellings import read_number
from workbench.errors import WorkbenchError


def column(cells, separator=";"):
    """A file whose column x holds the cells, which are parted by bars."""
    rows = (f'{row}{separator}"{cell}"' for row, cell in enumerate(cells.split("|")))
    return "\n".join([f"y{separator}x", *rows])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (".85|5.|+1E3|−2", [0.85, 5, 1000, -2]),
        ("1,234|5,5", [1.234, 5.5]),
        ("1,234|5.5", [1234, 5.5]),
        ("1.234|1.234.567", [1234, 1234567]),
        ("0.125|1.234", [0.125, 1.234]),
        ("1'234.5|12,34,567", [1234.5, 1234567]),
        ("1,5E-03|2", [0.0015, 2]),
        ("7%|12,5 %|0", [0.07, 0.125, 0]),
        ("1.234,50 €|-3 €|4", [1234.5, -3, 4]),
        ("-$5|$-6|($7)", [-5, -6, -7]),
        ("1||NA|n/a|#N/A|NaN|null|None|-|.|?|#DIV/0!|2", [1, 2]),
    ],
)
def test_numbers(select, cells, expected):
    assert select(column(cells), "y ~ x").numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,234|5,678|9", "line 2: in '1,234'.*option decimal"),
        ("9|1.234", "line 3: in '1.234'.*option decimal"),
        ("1.5|2.5|3,5", "line 4: '3,5'.*decimal point"),
        ("10|20|4O", r"line 4: '4O'.*C\(x\)"),
        ("10|<5", "line 3: '<5'"),
        ("1|2|1_000", "'1_000'"),
        ("1|2|1,23,4", "'1,23,4'"),
        ("1|-inf", "line 3: '-inf'.*infinite"),
        ("1|1e999", "infinite"),
        ("5%|6%|7", "line 4.*mixes units"),
        ("$5|€6", "mixes units"),
        ("NA|", "every row has a missing value"),
        ("01/02/2024|03/04/2024", "'01/02/2024'.*day or the month.*date_format"),
        ("13/02/2024|02/13/2024", "line 3.*date_format"),
        ("Jan-24|Feb-24", r"the date 'Jan-24'.*C\(x\)"),
        ("2024-01-31|2024-02-30", "line 3: the date '2024-02-30'"),
        ("2024-01-31|2024-02-01|soon", "'soon'.*not a date"),
        ("|".join(f"id{i}" for i in range(12)), "identifier"),
    ],
)
def test_refusals(select, cells, message):
    with pytest.raises(WorkbenchError, match=message):
        select(column(cells), "y ~ x")


def test_an_ambiguous_number_is_settled_by_an_option_or_another_column(select):
    def value(content, **options):
        return select(content, "y ~ x", options).numbers("x")[0]

    assert value(column("1,234"), decimal=",") == 1.234
    assert value(column("1,234"), thousands=",") == 1234
    assert value("y;x\n0,5;1.234\n") == 1234
    assert value("y;x\n0.5;1.234\n") == 1.234
    assert value(column("1.234", ",")) == 1.234
    assert value({"y": ["0,5"], "x": ["1.234"]}) == 1234
    assert "read as thousands" in select("y;x\n0,5;1.234\n", "y ~ x").summary.notes[0]


def test_thousands_in_a_comma_separated_file_are_read_with_a_warning(select):
    dataset = select(column("1,234|900", ","), "y ~ x")
    assert dataset.numbers("x").tolist() == [1234, 900]
    assert "read as thousands" in dataset.summary.warnings[0]


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.text("01.,-+e%$( )'", max_size=8))
def test_numbers_are_correctly_rounded(number, noise):
    assert read_number(repr(number)).point == number
    grouped = f"{number:,.3f}"
    assert read_number(grouped) is None or read_number(grouped).point == float(f"{number:.3f}")
    assert read_number(repr(number).replace(".", ",")).comma == number
    assert read_number(noise) is None or any(digit in noise for digit in "01")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ("2024-02-01|2024-03-13T00:00:00Z", {}),
        ("2024-02-01 00:00:00 UTC|2024-03-13 00:00:00.000000 UTC", {}),
        ("01.02.2024|13.03.2024", {}),
        ("2/1/2024|3/13/2024", {}),
        ("2/1/2024 12:00 AM|3/13/2024 12:00 AM", {}),
        ("1 Feb 2024|13 Mar 2024", {}),
        ("010224|130324", {"date_format": "%d%m%y"}),
    ],
)
def test_dates_become_days(select, cells, options):
    dataset = select(column(cells), "y ~ x", options)
    days = [(day - date(1970, 1, 1)).days for day in (date(2024, 2, 1), date(2024, 3, 13))]
    assert dataset.numbers("x").tolist() == days
    assert "days since 1970-01-01" in dataset.summary.notes[0]


def test_typed_dates(select):
    frame = pd.DataFrame({"y": [1, 2, 3], "x": pd.to_datetime(["1970-01-02", None, "1970-01-11"])})
    for content in (frame, frame.to_parquet(), {"y": [1, 2, 3], "x": frame["x"].to_numpy()}):
        assert select(content, "y ~ x").numbers("x").tolist() == [1, 10]


def test_durations_become_days(select):
    frame = pd.DataFrame({"y": [1, 2, 3], "x": pd.to_timedelta([12, None, 48], unit="h")})
    for content in (frame, frame.to_parquet()):
        assert select(content, "y ~ x").numbers("x").tolist() == [0.5, 2]


def test_groups_of_trials_are_not_identifiers(select):
    data = {"won": range(8), "played": [9] * 8, "team": list("abcdefgh")}
    assert len(select(data, "won ~ team", numbers=["played"]).labels("team").levels) == 8


def test_only_gaps_in_used_columns_drop_rows(select):
    content = "y,x,n,unused\n1,1,5,\n,2,5,a\n3,NA,5,b\n4,4,,c\n5,5,5,4O\n"
    dataset = select(content, "y ~ x", numbers=["N"])
    assert (dataset.ids.tolist(), dataset.summary.dropped) == ([0, 4], 3)
    assert "Dropped 3 of 5 rows" in dataset.summary.warnings[0]
    with pytest.raises(WorkbenchError, match="line 3: column 'y' has a missing value"):
        select(content, "y ~ x", missing="error")


def test_listed_gaps(select):
    options = {"missing_values": ["-999", "lost"]}
    for content in (column("1|-999.0|lost|NA"), {"y": [0, 1], "x": [1, -999]}):
        assert select(content, "y ~ x", options).numbers("x").tolist() == [1]


def test_none_is_a_level_and_na_can_be(select):
    content = column("None|Some|NA|None")
    dataset = select(content, "y ~ x")
    assert dataset.labels("x").levels == ("None", "Some")
    assert "missing_values to []" in dataset.summary.warnings[0]
    kept = select(content, "y ~ x", {"missing_values": []})
    assert kept.labels("x").levels == ("NA", "None", "Some")


def test_none_among_numbers_is_not_silently_lost(select):
    content = column("1|2|None")
    assert "'None' in column 'x'" in select(content, "y ~ x").summary.warnings[0]
    assert select(content, "y ~ C(x)").labels("x").levels == ("1", "2", "None")


def test_levels_alike_in_case_or_padding_get_a_warning(select):
    dataset = select(column("north|North|north |south"), "y ~ x")
    assert dataset.labels("x").levels == ("North", "north", "south")
    assert ["padding" in w for w in dataset.summary.warnings] == [True, False]
    assert "'North' and 'north'" in dataset.summary.warnings[1]


def test_numbers_with_units_are_not_silently_levels(select):
    assert "read as categorical" in select(column("5 kg|6 kg"), "y ~ x").summary.warnings[0]


def test_level_order(select):
    assert select(column("10|9|9.0"), "y ~ C(x)").labels("x").levels == ("9", "10")
    assert select(column("TRUE|false|true"), "y ~ x").labels("x").levels == ("False", "True")
    frame = pd.DataFrame({"y": [1, 2], "x": pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"])})
    assert select(frame, "y ~ x").labels("x").levels == ("lo", "hi")


def test_extra_columns_are_left_out_of_dot(select):
    data = {"y": range(9), "x": range(9), "n": range(9), "id": [2**60 + i for i in range(9)]}
    dataset = select(data, "y ~ .", numbers=["n"], labels=["id"])
    assert dataset.formula.text == "y ~ x"
    assert len(dataset.labels("id").levels) == 9
    part = dataset.take(np.array([7, 2]))
    assert (part.numbers("n").tolist(), part.place(0)) == ([7, 2], "the data columns, row 8")


def test_names(select):
    content = "y,Floor  Area,a,A,d,d\n1,2,3,4,5,6\n"
    assert select(content, "Y ~ `floor area` + A").formula.names == ("y", "Floor Area", "A")
    for formula in ("y ~ d", "y ~ ."):
        with pytest.raises(WorkbenchError, match="more than one column that matches 'd'"):
            select(content, formula)
    with pytest.raises(WorkbenchError, match="Did you mean 'Floor Area'"):
        select(content, "y ~ floorarea")


@pytest.mark.parametrize(
    ("cells", "success", "expected", "stated"),
    [
        ("Yes|no|YES| yes", None, [1, 0, 1, 1], "'Yes' counts as success"),
        ("FALSE|true", None, [0, 1], "'true' counts as success"),
        ("yes|Y|no|N|1|0", None, [1, 1, 0, 0, 1, 0], "count as success"),
        ("yes|yes|1", None, [1, 1, 1], "count as success"),
        ("T|F", None, [1, 0], "'T' counts as success"),
        ("T|H", None, [0, 1], "'H' counts as success"),
        ("heads|tails", None, [1, 0], "'heads' counts as success"),
        ("no|no", None, [0, 0], "'no' counts as failure"),
        ("dead|alive", None, [1, 0], "'dead' counts as success"),
        ("dead|alive", "Alive", [0, 1], "'alive' counts as success"),
        ("None|Some", None, [0, 1], "'Some' counts as success"),
        ("1|2|2", "2", [0, 1, 1], "2 counts as success"),
        ("0.9|1", None, [0.9, 1], ""),
    ],
)
def test_two_valued_responses(select, cells, success, expected, stated):
    dataset = select(column(cells), "x ~ 1", binary_response=True, success=success)
    assert dataset.numbers("x").tolist() == expected
    assert stated in "".join(dataset.summary.notes)


@pytest.mark.parametrize(
    ("cells", "success", "message"),
    [
        ("yes|no|yes|no|yse", None, "line 6.*'yse'"),
        ("dead|alive", "died", "success is 'died'"),
        ("yes|yes|yes|0|2", None, "line 6.*'2'"),
        ("1|2|3", "2", "two values"),
        ("T|T", None, "Set success"),
    ],
)
def test_unclear_responses_are_refused(select, cells, success, message):
    with pytest.raises(WorkbenchError, match=message):
        select(column(cells), "x ~ 1", binary_response=True, success=success)


@pytest.mark.parametrize(
    ("success", "failure"), [("Converted", "Not converted"), ("active", "inactive"), ("b", "a")]
)
def test_a_word_beats_its_negation_and_only_a_guess_warns(select, success, failure):
    dataset = select({"y": [success, failure, failure]}, "y ~ 1", binary_response=True)
    assert dataset.numbers("y").tolist() == [1, 0, 0]
    assert any("alphabet" in text for text in dataset.summary.warnings) == (success == "b")


def test_dollars_with_a_comma_are_thousands(select):
    dataset = select({"y": ["$1,200", "$900"]}, "y ~ 1")
    assert dataset.numbers("y").tolist() == [1200, 900]


def test_a_summary_block_below_the_table_is_warned_of(select):
    dataset = select("x,y\n1,2\n2,3\n3,5\n\nn,3\nmax,5\n", "y ~ 1")
    assert any("line 6" in text and "summary" in text for text in dataset.summary.warnings)


def test_apostrophes_match_and_typed_dates_keep_no_midnight(select):
    frame = pd.DataFrame({"Owner’s": [1, 2], "day": pd.to_datetime(["2024-01-01", "2024-01-02"])})
    dataset = select(frame, "`Owner's` ~ 1", labels=["day"])
    assert dataset.labels("day").levels == ("2024-01-01", "2024-01-02")


def test_comparing_with_a_date_names_its_number(select):
    with pytest.raises(WorkbenchError, match="write 19144 for '2022-06-01'"):
        select({"y": [1], "day": ["2022-01-01"]}, 'y ~ I(day > "2022-06-01")')


def test_a_level_that_loses_every_row_to_gaps_is_named(select):
    dataset = select({"y": [1, 2, None], "arm": ["a", "b", "c"]}, "y ~ 1", labels=["arm"])
    assert "no complete row is left for 'c'" in dataset.summary.warnings[-1]


def test_a_word_that_recurs_among_a_few_numbers_is_a_level(select):
    dataset = select(column("1|2|3+|1|2|3+|1"), "y ~ x")
    assert dataset.labels("x").levels == ("1", "2", "3+")
    assert "read as categorical" in dataset.summary.warnings[0]
    for cells in ("1|2|1|2|1|4O", "<5|<5|" + "|".join(map(str, range(6, 40)))):
        with pytest.raises(WorkbenchError, match="is not a number"):
            select(column(cells), "y ~ x")


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ("10001|02139|94110", r"line 3: '02139'.*postcode.*C\(x\)"),
        ("20240217|20240301", r"line 2: '20240217'.*date_format"),
        ("2009-10|2010-11", r"line 2: '2009-10'.*season"),
    ],
)
def test_codes_that_look_like_quantities_get_a_warning(select, cells, warning):
    assert re.search(warning, select(column(cells), "y ~ x").summary.warnings[0])
    assert select(column(cells), "y ~ C(x)").summary.warnings == ()


def test_months_and_seasons_that_are_plain_get_no_warning(select):
    assert select(column("2009-10|2009-11"), "y ~ x").summary.warnings == ()
    assert select(column("2011-12|2012-13"), "y ~ x").labels("x").levels == ("2011-12", "2012-13")


def test_a_date_format_reaches_typed_integers_and_spares_other_numbers(select):
    for content in (
        {"y": [123456, 5], "x": [19700102, 19700111]},
        "y,x\n123456,19700102\n5,19700111",
    ):
        dataset = select(content, "y ~ x", {"date_format": "%Y%m%d"})
        assert (dataset.numbers("y").tolist(), dataset.numbers("x").tolist()) == (
            [123456, 5],
            [1, 10],
        )


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("rows", [3, 30_000])
def test_a_label_keeps_its_final_zeros(select, rows, mark):
    content = ("y;version\n" + "1.5;1.1\n2.5;1.2\n" * rows + "3;1.10\n4;2.0\n").replace(".", mark)
    for formula, labels in (("y ~ C(version)", []), ("y ~ 1", ["version"])):
        levels, codes = select(content, formula, labels=labels).labels("version")
        assert levels == ("1.1", "1.10", "1.2", "2.0")
        assert np.bincount(codes).tolist() == [rows, 1, rows, 1]


@pytest.mark.parametrize("repeats", [3, 20_000])
@pytest.mark.parametrize(
    ("written", "levels"),
    [
        ("0.25 1.50 2.00", "0.25 1.5 2"),
        ("1.10 1.20 1.30", "1.1 1.2 1.3"),
        ("0.09 0.10 0.5", "0.09 0.1 0.5"),
        ("1 1.0 2.50", "1 2.5"),
        ("1.000 2.500", "1.000 2.500"),
        ("3.10 3.8", "3.10 3.8"),
        ("1.19 1.20", "1.19 1.20"),
        ("2024.04 2024.10", "2024.04 2024.10"),
    ],
)
def test_padding_is_no_part_of_a_label(select, repeats, written, levels):
    content = "y,g\n" + "".join(f"1.5,{label}\n" for label in written.split()) * repeats
    assert select(content, "y ~ C(g)").labels("g").levels == tuple(levels.split())


@pytest.mark.parametrize(
    ("name", "cells", "warned"),
    [
        ("OrderDate", "45339|45340", True),
        ("day", "45339.25|45340.5", True),
        ("income", "45339|45340", False),
        ("visits_per_day", "45339|45340", False),
        ("date", "1|45340", False),
        ("sold", "|".join(map(str, range(45_001, 45_400, 37))), True),
        ("salary", "|".join(map(str, range(41_000, 47_000, 500))), False),
    ],
)
def test_a_spreadsheets_day_numbers_get_a_warning(select, name, cells, warned):
    dataset = select(column(cells).replace("x", name), f"y ~ {name}")
    assert dataset.numbers(name).tolist() == list(map(float, cells.split("|")))
    assert bool(re.search("line 2: .*1899-12-30", "".join(dataset.summary.warnings))) == warned


def test_a_rare_second_number_is_a_failure(select):
    y = np.where(np.arange(5_000) == 7, 1, 2)
    dataset = select({"y": y}, "y ~ 1", binary_response=True, success="2")
    assert (dataset.numbers("y").sum(), dataset.summary.outcomes) == (4_999, {"1": 0, "2": 1})
