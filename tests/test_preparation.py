"""Outside tokenizers, and text preparation that travels with the model."""

import json

import pytest
import sentencepiece
import tiny
import transformers
from project import stages

from textmill import UserError
from textmill.models.preparation import Recipe

SHAPE = {"layers": 1, "width": 32, "heads": 2}


def pieces(project, text, **keys):
    return project.configure(**keys).tokens(text)["piece"].to_pylist()[1:-1]


def test_bert_ths_tokenizer_gives_its_ids(project, data):
    from textmill.spec.load import PipelineFile
    from textmill.tasks.context import Context
    from textmill.tasks.show_tokens import _tokenizer

    files = data / "bpemb_th/th.wiki.bpe.op25000"
    settings = {
        "sentencepiece": f"{files}.model",
        "vocabulary": f"{files}.vocab",
        "splitting": "bert-th",
    }
    project.configure(model=SHAPE, tokenizer=settings, train={"from": "select 1"})
    rows = list(map(json.loads, (data / "bpemb_th/expected_tokens.jsonl").read_text().splitlines()))
    found = _tokenizer(Context(PipelineFile.read(project.file))).encode(
        [(row["text"],) for row in rows]
    )
    assert found["ids"].to_pylist() == [[1, *row["ids"], 2] for row in rows]


@pytest.mark.slow
def test_a_checkpoint_with_no_tokenizer_takes_a_sentencepiece_model_and_a_vocabulary(
    project, tmp_path
):
    folder, rows = tiny.save(tmp_path / "model"), tiny.labelled_rows(300)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for text, _ in rows),
        model_prefix=project.folder / "sp",
        vocab_size=50,
        minloglevel=2,
    )
    theirs = sentencepiece.SentencePieceProcessor(str(project.folder / "sp.model"))
    vocabulary = [*tiny.SPECIAL, *sorted(theirs.id_to_piece(list(range(3, 50))))]
    project.write("vocab.txt", "\n".join(vocabulary))
    project.write_csv("data.csv", "text,label", rows)
    pipeline = project.configure(
        model=folder,
        tokenizer={"sentencepiece": "sp.model", "vocabulary": "vocab.txt"},
        sources={"data": "data.csv"},
        train={"from": "data", "epochs": 6},
    )
    expected = [0, *map(vocabulary.index, theirs.encode_as_pieces("win cash")), 2]
    assert pipeline.tokens("win cash")["id"].to_pylist() == expected
    pipeline.run()
    (project.folder / "sp.model").unlink()
    assert pipeline.predict("win cash")["prediction"].to_pylist() == ["spam"]


def test_thai_and_japanese_words(project):
    words = ["ฉัน", "รัก", "แมว", "すもも", "も", "もも"]
    project.write("vocab.txt", "\n".join([*tiny.SPECIAL, *words]))
    project.configure(model=SHAPE, tokenizer="vocab.txt", train={"from": "select 1"})
    assert pieces(project, "ฉันรักแมว") == ["[UNK]"]
    assert pieces(project, "ฉันรักแมว", prepare=["thai_sentences", "thai_words"]) == words[:3]
    assert pieces(project, "すもももももも", prepare="japanese_words")[:2] == words[3:5]


def test_a_mecab_tokenizer_gives_the_same_ids_in_training_and_scoring(project, tmp_path):
    folder = tiny.save(tmp_path / "model")
    for path in folder.glob("tokenizer*"):
        path.unlink()
    vocabulary = project.write(
        "vocab.txt", "\n".join([*tiny.SPECIAL, "バス", "パス", "に", "乗る", *"0123456789"])
    )
    theirs = transformers.BertJapaneseTokenizer(
        vocabulary, word_tokenizer_type="mecab", mecab_kwargs={"mecab_dic": "unidic_lite"}
    )
    theirs.save_pretrained(folder)
    project.write_csv(
        "data.csv",
        "text,label",
        [(f"{word}に乗る{i}", word) for word in ("バス", "パス") for i in range(10)],
    )
    pipeline = project.configure(model=folder, sources={"data": "data.csv"}, train={"from": "data"})
    pipeline.run()
    assert (
        pipeline.tokens("バスに乗る")["id"].to_pylist()
        == theirs("バスに乗る")["input_ids"]
        == [0, 5, 7, 8, 2]
    )
    assert pipeline.predict(["バスに乗る3", "パスに乗る3"])["prediction"].to_pylist() == [
        "バス",
        "パス",
    ]


@pytest.mark.slow
def test_the_users_function_is_stored_with_the_model(project, encoder, tmp_path):
    code = project.write("mine.py", "def flip(text):\n    return text[::-1]\n")
    project.write_csv("data.csv", "text,label", [(t[::-1], y) for t, y in tiny.labelled_rows(200)])
    pipeline = project.configure(
        model=encoder,
        prepare="mine:flip",
        sources={"data": "data.csv"},
        train={"from": "data"},
        score={"from": "data"},
    )
    pipeline.run()
    assert pipeline.tokens("niw")["piece"][1].as_py() == "win"
    code.write_text("def flip(text):\n    return None\n")
    assert pipeline.predict("hsac niw")["prediction"].to_pylist() == ["spam"]
    assert stages(pipeline.score()) == []
    with pytest.raises(UserError, match="mine:flip has to return a text"):
        pipeline.train()


def test_code_that_comes_with_a_model_runs_only_if_it_is_named(project, tmp_path):
    folder = tiny.save(tmp_path / "model", labels=["a", "b"])
    Recipe(steps=["theirs:clean"]).write(folder)
    ran = tmp_path / "ran"
    (folder / "preparation/theirs.py").write_text(
        f"open({str(ran)!r}, 'w').close()\nclean = str.strip"
    )
    with pytest.raises(UserError, match="prepares texts with the code theirs:clean"):
        project.configure(model=folder).tokens("win")
    assert pieces(project, "win", prepare=[]) == ["win"] and not ran.exists()
    assert pieces(project, "win", prepare="theirs:clean") == ["win"] and ran.exists()


def test_a_learned_sentencepiece_vocabulary_keeps_marks_apart(project):
    project.write_csv(
        "data.csv",
        "text,label",
        [(f"{word} {i} İZMİR", word) for word in ("ป่า", "ปา") for i in range(40)],
    )
    pipeline = project.configure(
        model=SHAPE,
        tokenizer={"train": "sentencepiece", "size": 60},
        sources={"data": "data.csv"},
        train={"from": "data"},
    )
    with pytest.raises(UserError, match="not been learned yet"):
        pipeline.tokens("ป่า")
    pipeline.run()
    assert "".join(pieces(project, "ป่า İZMİR")) == "▁ป่า▁İZMİR"
    assert pipeline.status().metrics["test"]["accuracy"] == 1
