"""Finding the table among titles, comments, further headers and totals."""

import pytest
from saved_forms import BODY, CLEAN, FORMS, HEAD, ROWS, workbook

from workbench.errors import WorkbenchError


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y\n1,5\n2,25\n3,75\n", [1.5, 2.25, 3.75]),
        ("y\n1,5\n2\n3,75\n", [1.5, 2, 3.75]),
        ("My title here\n\ny\n1 300\n2 400\n", [1300, 2400]),
        ('y\n"1" 5\n"2" 7\n', [5, 7]),
        ("y\n1 -3,53\n2 10,61\n", [-3.53, 10.61]),
        ("y\n\n1\n\n2\n\n", [1, 2]),
    ],
)
def test_a_single_column(select, content, expected):
    assert select(content, "y ~ 1").numbers("y").tolist() == expected


def test_an_empty_line_in_a_single_column_is_a_gap(select):
    assert select("y\n1\n2\n\n3\n\n", "y ~ 1").summary.dropped == 1


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (FORMS["units"], "line 2: left out, as it holds units"),
        (FORMS["total"], "line 6: left out"),
        ("y,x\n1,2,5\n2,3,5\n", "read as a row name"),
        ("y,x,z\n1,2,3\n4,5\n6,7,8\n", "line 3: fewer cells"),
        ("g,y,x\na,1,2\n# 1,2,3\nb,4,7\n", "line 3: left out as a comment"),
        ("g,y,x\n1,1,2\n#2,2,3\n3,4,7\n", "line 3: the row that starts '#2'"),
        ("g,y,x\na,1,2\nSubtotal,1,2\nb,4,7\n", "line 3: the row that starts 'Subtotal'"),
        ("y,x\n1,2\n2,3\n4,4\n7,9\n", "line 5: this row is the sum"),
        ("y,x\n1,2\n2,-999\n4,4\n", "-999 in column 'x'"),
    ],
)
def test_whatever_is_left_out_or_assumed_gets_a_warning(select, content, warning):
    assert warning in select(content, "y ~ x").summary.warnings[0]


@pytest.mark.parametrize(
    "content",
    ["y,x\n1,2\n2,3\n4,4\n7,8\n", "y,x\n1,999\n2,850\n", "g,y,x\na,1,2\n*b,2,5\nSD,4,1\n"],
)
def test_ordinary_rows_raise_no_warnings(select, content):
    dataset = select(content, "y ~ x")
    assert (len(dataset), dataset.summary.warnings) == (content.count("\n") - 1, ())


@pytest.mark.parametrize(
    "content",
    [
        "Coin flips\nheads\nyes\nno\nno\n",
        "Flips, first day\nheads,coin\nyes,a\nno,b\nno,a\n",
        workbook(data=[["Coin flips"], ["heads"], ["yes"], ["no"], ["no"]]),
    ],
    ids=["one column", "title with a comma", "excel"],
)
def test_the_formula_tells_a_title_from_a_header(select, content):
    dataset = select(content, "heads ~ 1", binary_response=True)
    assert dataset.numbers("heads").tolist() == [1, 0, 0]
    assert "2: taken for the header" in dataset.summary.warnings[0]
    with pytest.raises(WorkbenchError, match="has no column 'no'"):
        select(content, "no ~ 1", binary_response=True)


@pytest.mark.parametrize("name", ["% fat", "# of rooms", "# rooms"])
def test_a_first_name_may_look_like_a_comment(select, name):
    assert select(f"{name},y\n5,1\n7,2\n", f"y ~ `{name}`").numbers(name).tolist() == [5, 7]


def test_names_may_be_numbers(select):
    assert select("2019,2020\n1,2\n3,4\n", "`2020` ~ `2019`").numbers("2020").tolist() == [2, 4]


def test_a_named_sheet(select):
    content = workbook(first=[["y"], [9]], Second=ROWS)
    dataset = select(content, "y ~ 1", {"name": "a.xlsx", "sheet": "second"})
    assert dataset.place(3) == "a.xlsx, sheet 'Second', row 5"
    assert "several sheets" in select(content, "y ~ 1").summary.warnings[0]


def stacked(title, between=()):
    rows = [[f"{i}.5", str(i * i)] for i in range(700)]
    blocks = ([*title(i), ["y", "x"], *rows[i : i + 350], *between] for i in (0, 350))
    return [row for block in blocks for row in block]


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize(
    "rows",
    [
        stacked(lambda i: [[str(2022 + i), ""]], [["", ""]]),
        stacked(lambda i: [[f"Site {i}"], ["Year:", "2024"], []]),
        stacked(lambda i: [[f"Site {i}"]], [["Total", "5"], []]),
    ],
    ids=["years", "two titles", "totals"],
)
@pytest.mark.parametrize(
    "save",
    [lambda rows: "\n".join(map(",".join, rows)), lambda rows: workbook(data=rows)],
    ids=["text", "excel"],
)
def test_stacked_blocks_are_all_read(select, rows, save):
    dataset = select(save(rows), "y ~ x")
    assert dataset.numbers("y").tolist() == [i + 0.5 for i in range(700)]
    assert dataset.summary.dropped == 0
    assert any("title above a repeat" in warning for warning in dataset.summary.warnings)


def test_a_block_above_the_header_is_counted(select):
    dataset = select("a,b\n1,2\n3,4\n5,6\n\ny,x\n7,8\n9,1\n", "y ~ x")
    assert any("line 2: 3 rows of values lie above" in w for w in dataset.summary.warnings)


@pytest.mark.parametrize(
    "extra",
    [
        ["How much?,How old are you?,Where do you live?"],
        ["Open-Ended Response,Response,Response"],
        ["How much?,x,Where?", '"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}","{""Id"":""Q3""}"'],
    ],
)
def test_a_survey_has_several_header_rows(select, extra):
    dataset = select("\n".join([HEAD, *extra, BODY]), "y ~ x + g")
    assert dataset.summary.checksum == select(CLEAN, "y ~ x + g").summary.checksum
    assert sum("left out" in warning for warning in dataset.summary.warnings) == len(extra)


def test_a_survey_with_no_numbers(select):
    content = "Q1,Q2\nDid you vote?,Where do you live?\n" + "yes,north\nno,south\n" * 4
    dataset = select(content, "Q1 ~ Q2", binary_response=True)
    assert (len(dataset), dataset.labels("Q2").levels) == (8, ("north", "south"))


def test_a_first_row_of_rare_levels_is_no_second_header(select):
    content = "a,b\nno idea at all,West side\n" + "yes,East\nno,North\n" * 6
    assert len(select(content, 'I(a == "yes") ~ b')) == 13


@pytest.mark.parametrize(
    "content",
    [
        "heads\nheads\n1\n0\n0\n",
        ",heads\n0,heads\n1,tails\n2,tails\n",
        "Site,north,checked\nheads,x,z\nheads,1,2\ntails,3,heads\ntails,5,6\n",
        "# heads is one or zero\nheads a b c d e\n1 2 2 2 2 2\n0 3 3 3 3 3\n0 4 4 4 4 4\n",
        "heads by day\nx heads z\n5 1 5\n6 0 6\n7 0 7\n",
        "heads,x,z\nheads,NA,NA\ntails,1,2\ntails,3,4\n",
        "heads\nx,heads\n5,1,,\n6,0,,\n7,0,,\n",
    ],
    ids=["title", "index", "wide title", "comment", "sentence", "gaps", "trailing separators"],
)
def test_a_name_may_also_stand_in_a_title_or_a_cell(select, content):
    assert select(content, "heads ~ 1", binary_response=True).numbers("heads").tolist() == [1, 0, 0]


def test_misspelt_names_are_held_against_the_header_and_not_a_title(select):
    with pytest.raises(WorkbenchError, match=r"no column 'yy'\. Did you mean 'y'"):
        select("Shop report, spring\n\n" + CLEAN, "yy ~ xx")
