import pytest
from project import stages

from textmill import UserError


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("inbx", r"'inbx', which is not under `sources`.*Did you mean 'inbox'"),
        ("from inbox order by random()", r"at random.*order by md5\(text\)"),
        ("from inbox using sample 10%", "at random"),
        ("from read_csv('other.csv')", "Declare the data under `sources`"),
        ("delete from inbox", "one SELECT"),
        ("from inbox; from inbox", "one SELECT"),
        ("selec * from inbox", "valid SELECT"),
        ("select txt from inbox", r"(?s)score.from: .*inbox has id, text"),
        ("select id, text as body from inbox", r"'text', but score.from has 'id', 'body'"),
        ("select *, upper(text) as text from inbox", "two columns named 'text'"),
        ("from inbox where text::int > 0", "A query failed on the data"),
    ],
)
def test_a_bad_query_is_explained(scored, query, message):
    with pytest.raises(UserError, match=message):
        scored.configure(score={"from": query}).score()


def test_a_query_may_have_its_own_tables_and_comments(scored):
    query = "with few as (from inbox order by md5(text) limit 3) from few, range(2); -- twice"
    scored.configure(score={"from": query}).score()
    assert scored.value("select count(*) from predictions") == 6


def test_a_query_that_reads_the_clock_runs_every_time(scored):
    pipeline = scored.configure(score={"from": "from inbox where current_date > date '2000-01-01'"})
    pipeline.score()
    assert stages(pipeline.score()) == ["score"]
    assert scored.computed() == 0


def test_a_wrong_column_is_found_before_any_model_is_looked_for(project):
    project.write("data.csv", "text,label\na,b\n")
    pipeline = project.configure(
        sources={"data": "data.csv"}, train={"from": "data"}, score={"from": "data", "key": "id"}
    )
    with pytest.raises(UserError, match=r"score.key names the column 'id'"):
        pipeline.run()
