import pytest

from textmill import Pipeline, UserError

START = "name: p\ntask: classify\nmodel: m\n"


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (
            "train:\n  from: a\n  epohcs: 3",
            r"line 6: unknown key 'train.epohcs'. Did you mean 'epochs'",
        ),
        ("train:\n  form: a", r"line 5: unknown key 'train.form'. Did you mean 'from'"),
        ("sources:\n  a: {path: x, delimeter: ';'}", r"line 5: .* Did you mean 'delimiter'"),
        ("learning_rate: 0.1", r"line 4: .* belongs under 'train'"),
        ("label: a\nlabel: b", r"line 5: the key 'label' is given twice"),
        ("train:\n  epochs: 3", r"line 4: the key 'train.from' is missing"),
        ("train: {from: a, epochs: many}", r"train.epochs: should be a valid integer.*'many'"),
        ("train: {from: a, epochs: 1, steps: 1}", r"not both"),
        ("train: {from: a, split: {test: 0.6, validation: 0.4}}", r"nothing to train on"),
        ("score: {from: a, schedule: nightly}", r"not a cron schedule"),
        ("score: {from: a, timezone: Mars/Base}", r"not a time zone"),
        ("text: [a, b, c]", r"`text` may name 2 columns"),
        ("sources:\n  predictions: x.csv", r"'predictions' is taken"),
        ("sources:\n  a: {path: x, encoding: klingon}", r"not an encoding"),
        ("sources:\n  a: *.csv", r"line 5: invalid YAML"),
        ("score: inbox", r"score: expected indented"),
        ("x: &a [*a]", r"nests too deeply"),
    ],
)
def test_a_mistake_is_explained(project, rest, message):
    with pytest.raises(UserError, match=message):
        Pipeline.load(project.write("pipeline.yaml", START + rest))


@pytest.mark.parametrize("name", ["../up", "main", "a b", "x'y"])
def test_a_name_must_do_as_a_folder_and_a_schema(project, name):
    with pytest.raises(UserError, match="line 1: name"):
        project.configure(name=name)


def test_words_that_yaml_would_retype_stay_names(project):
    project.write("data.csv", "no,2024\n007,08\n")
    project.write("pipeline.yaml", START + "text: no\nlabel: 2024\nsources: {data: data.csv}")
    project.pipeline.ingest()
    assert project.records() == [("007", "08")]


def test_a_file_from_windows_loads(project):
    project.write("pipeline.yaml", ("\ufeff" + START).replace("\n", "\r\n"))
    assert project.pipeline.name == "p"


def test_paths_take_variables_and_are_relative_to_the_file(project, monkeypatch, tmp_path):
    project.write("here/data.csv", "text\nhello\n")
    pipeline = project.configure(sources={"data": "${PLACE}/data.csv"})
    with pytest.raises(UserError, match=r"\$\{PLACE\}, which is not set"):
        pipeline.ingest()
    monkeypatch.setenv("PLACE", "here")
    monkeypatch.setenv("TEXTMILL_WAREHOUSE", str(tmp_path / "elsewhere"))
    monkeypatch.chdir(tmp_path)
    pipeline.ingest()
    assert project.records() == [("hello",)]
    assert (tmp_path / "elsewhere" / "catalog.duckdb").exists()
    assert not project.warehouse.exists()
