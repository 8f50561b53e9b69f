from datetime import date, datetime

import pytest

from textmill import UserError


def read(project, values, **options):
    content = "text;value\n" + "".join(f"t;{value}\n" for value in values)
    return [value for _, value in project.ingest("data.csv", content, **options)]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1", " -20 ", ""], [1, -20, None]),
        (["4,5", "3"], [4.5, 3.0]),
        (["4.5", "1e-05"], [4.5, 1e-5]),
        (["1,234.5", "2"], [1234.5, 2.0]),
        (["1.234,5", "2"], [1234.5, 2.0]),
        (["2026-03-04"], [date(2026, 3, 4)]),
        (
            ["2026-03-04T10:30:00", "2026-03-05"],
            [datetime(2026, 3, 4, 10, 30), datetime(2026, 3, 5)],
        ),
        (["03/04/2026", "25/04/2026"], [date(2026, 4, 3), date(2026, 4, 25)]),
        (["3/4/26", "4/25/26"], [date(2026, 3, 4), date(2026, 4, 25)]),
        (["4/25/2026 1:05 PM"], [datetime(2026, 4, 25, 13, 5)]),
        (
            ["03.04.2026", "Jan 2, 2027", "2026/3/4"],
            [date(2026, 4, 3), date(2027, 1, 2), date(2026, 3, 4)],
        ),
    ],
)
def test_a_column_is_typed_when_all_its_values_are(project, written, expected):
    values = read(project, written)
    assert values == expected
    assert type(values[0]) is type(expected[0])


@pytest.mark.parametrize(
    "written",
    [
        ["7", "007"],
        ["1", "NA"],
        ["yes", "no"],
        ["+4915112345678"],
        ["12345678901234567890123"],
        ["2026-02-30"],
        ["2E10"],
        ["1"] * 70_000 + ["01"],
    ],
)
def test_a_type_never_costs_information(project, written):
    assert read(project, written) == written


@pytest.mark.parametrize(
    ("written", "option", "expected"),
    [("1,234", {"decimal": ","}, 1.234), ("03/04/2026", {"dates": "mdy"}, date(2026, 3, 4))],
)
def test_an_ambiguous_column_is_never_guessed(project, written, option, expected, capsys):
    assert read(project, [written]) == [written]
    assert f"`{next(iter(option))}:" in capsys.readouterr().err
    with pytest.raises(UserError, match="two ways"):
        project.configure(score={"from": "from data order by value"}).ingest()
    assert read(project, [written], **option) == [expected]


def test_types_are_given_or_refused(project):
    assert read(project, ["007"], types={"value": "integer"}) == [7]
    with pytest.raises(UserError, match=r"Row 2 of data.csv has 'x'"):
        read(project, ["007", "x"], types={"value": "integer"})


def test_a_retyped_column_is_announced(project, capsys):
    project.write("in/1.csv", "text,n\na,1\n")
    project.configure(sources={"data": "in/*.csv"}).ingest()
    project.write("in/2.csv", "text,n\nb,n/a\n")
    project.pipeline.ingest()
    assert (
        "data.n was BIGINT and is now VARCHAR. Row 1 of in/2.csv has 'n/a'"
        in capsys.readouterr().err
    )
    assert project.records() == [("a", "1"), ("b", "n/a")]
