import gc
import os
import tempfile
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

# This also turns telemetry off, before the libraries load.
from textmill.cli.main import main

# Prefect reads these once, at import. Tests must not touch the user's server or history.
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="textmill-tests-")
for _name in [name for name in os.environ if name.startswith("PREFECT_API")]:
    del os.environ[_name]
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name
os.environ.pop("TEXTMILL_WAREHOUSE", None)
if "PYTEST_XDIST_WORKER" in os.environ:
    # Each core has a worker of its own.
    os.environ["OMP_NUM_THREADS"] = "1"
# Full collections of all that torch and Prefect import would be a tenth of the time.
gc.set_threshold(700, 10, 200)

import servers  # noqa: E402
import stores  # noqa: E402
import tiny  # noqa: E402
from project import Project  # noqa: E402


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def textmill(capsys):
    def call(command, project, *arguments):
        status = main([command, str(project.file), *arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def receiver():
    with servers.webhook() as server:
        yield server


@pytest.fixture(scope="session")
def _postgres():
    if not stores.postgres_programs():
        pytest.skip("PostgreSQL's server is not installed")
    with stores.postgres() as first:
        yield first


@pytest.fixture
def database(_postgres):
    return _postgres.create_another()


@pytest.fixture
def outage(_postgres, database):
    @contextmanager
    def refusing_connections():
        _postgres(f"alter database {database.name} allow_connections false")
        yield
        _postgres(f"alter database {database.name} allow_connections true")

    return refusing_connections


@pytest.fixture
def s3(monkeypatch):
    with stores.s3() as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def bucket(s3):
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends

    files, name = s3_backends[DEFAULT_ACCOUNT_ID]["aws"], uuid.uuid4().hex
    files.create_bucket(name, "us-east-1")
    return SimpleNamespace(
        name=name, url=f"s3://{name}", files=files, put=partial(files.put_object, name)
    )


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TEXTMILL_DATA"):
        pytest.skip("TEXTMILL_DATA does not name a folder of public data sets")
    return Path(os.environ["TEXTMILL_DATA"])


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("classifier"), labels=["spam", "ham", "10", "2"])


@pytest.fixture(scope="session")
def _scored(tmp_path_factory, classifier):
    project = Project(tmp_path_factory.mktemp("scored"))
    rows = [(index, text) for index, (text, _) in enumerate(tiny.labelled_rows(40))]
    project.write_csv("inbox/1.csv", "id,text", rows)
    project.configure(
        model=classifier,
        sources={"inbox": "inbox/*.csv"},
        export={"fidelity": "exact"},
        score={"from": "inbox", "key": "id"},
    ).score()
    return project


@pytest.fixture
def scored(_scored, tmp_path):
    """A published classifier that has scored 40 rows, with ids 0 to 39."""
    return _scored.copy_to(tmp_path / "scored")


@pytest.fixture(scope="session")
def _trained(tmp_path_factory, encoder):
    project = Project(tmp_path_factory.mktemp("trained"))
    rows = tiny.labelled_rows(1400)
    project.write_csv("labelled/1.csv", "text,label", rows[:600])
    project.write_csv("inbox/1.csv", "text,truth", rows[600:])
    project.configure(
        model=encoder,
        sources={"labelled": "labelled/*.csv", "inbox": "inbox/*.csv"},
        train={"from": "labelled", "epochs": 3},
        score={"from": "inbox"},
    ).run()
    return project


@pytest.fixture
def trained(_trained, tmp_path):
    """A model that was trained on 600 rows, and has scored 800 others in int8."""
    return _trained.copy_to(tmp_path / "trained")


@pytest.fixture(scope="session")
def _studied(tmp_path_factory, encoder):
    project, rows = Project(tmp_path_factory.mktemp("studied")), tiny.labelled_rows(1300)
    names = [
        "ป่า 東京 バス",
        "IŞIK <b>İzmir</b>",
        "</script><script>alert(1)</script>",
        "$x$ &amp; %{y}",
    ]
    name_of = dict(zip(tiny.TOPICS, names, strict=True))
    labelled = [
        (text, name_of[rows[place + 1][1] if place % 19 == 0 else label], int(place % 19 == 0))
        for place, (text, label) in enumerate(rows[:1000])
    ]
    project.write_csv("labelled/1.csv", "text,label,flipped", labelled)
    project.write_csv("inbox/1.csv", "text", [(text,) for text, _ in rows[1000:]])
    other = tiny.save(project.folder / "other", seed=1)
    project.configure(
        model=encoder,
        sources={"labelled": "labelled/*.csv", "inbox": "inbox/*.csv"},
        train={
            "from": "labelled",
            "search": {"trials": 4, "model": other, "epochs": [1, 2]},
            "learning_curve": [8, 100, 5000],
        },
        export={"fidelity": "exact"},
        score={"from": "inbox"},
    ).run()
    return project


@pytest.fixture
def studied(_studied, tmp_path):
    """A classifier from a search, on 1,000 rows with odd labels, of which one in 19 is wrong."""
    return _studied.copy_to(tmp_path / "studied")
