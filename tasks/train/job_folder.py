"""A training job as one folder: settings, base model and tokens. It needs no warehouse."""

import shutil
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, ValidationError

from textmill.errors import UserError
from textmill.files import replacing
from textmill.fingerprint import file_digest
from textmill.models.base import model_files
from textmill.models.examples import Examples
from textmill.models.folder import ModelInfo
from textmill.models.objectives import objective_class
from textmill.models.objectives.learner import Job
from textmill.models.pretrained import Pretrained
from textmill.spec.schema import Spec
from textmill.tasks.features.cache import FeatureCache
from textmill.tasks.train.outcome import CHECKPOINT, MODEL, SNAPSHOTS, Trained

FORMAT_VERSION = 1
TRAINED = "trained"
_JOB, _RESULT = "job.json", "result.json"
# These may name servers and secrets, and training needs none of them.
_LEFT_OUT: dict[str, Any] = {
    **dict.fromkeys(("sources", "warehouse", "score", "secrets"), True),
    **dict.fromkeys(("retrain", "promote", "notify"), True),
    "train": {"from_", "validation", "test"},
}


class _Sealed(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format_version: int = FORMAT_VERSION
    fingerprint: str
    """Of the weights that the job gives."""
    digests: dict[str, str]
    """By file. A copy between machines may break off."""


class JobFile(_Sealed):
    spec: dict[str, Any]
    info: ModelInfo
    trial: bool


class Result(_Sealed):
    trained: Trained


def write_job(job: Job, cache: FeatureCache, folder: Path, fingerprint: str, trial: bool) -> None:
    pretrained, splits = job.pretrained, {"train": job.train, "validation": job.validation}
    for name, source in {"base": pretrained.folder, "words": pretrained.words}.items():
        if name == "base" or source != pretrained.folder:
            for path in model_files(source):
                target = folder / name / path.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
    for split, examples in splits.items():
        keys = {f"input{place}": each.keys for place, each in enumerate(examples.inputs)}
        labels = pa.array(examples.labels, pa.large_string())
        pq.write_table(pa.table({"label": labels, **keys}), folder / f"{split}.parquet")
    cache.copy_to(
        folder / "features", [each.keys for rows in splits.values() for each in rows.inputs]
    )
    spec = job.spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=_LEFT_OUT)
    spec["train"]["from"] = "train"
    described = JobFile(
        fingerprint=fingerprint,
        digests=_digests(folder, "*"),
        spec=spec,
        info=job.objective.info,
        trial=trial,
    )
    (folder / _JOB).write_text(described.model_dump_json(indent=1), "utf-8")


def describe_job(folder: Path) -> JobFile:
    described = _read(JobFile, folder / _JOB, "a training job")
    files = (
        each for top in ("base", "words", "features") for each in folder.glob(f"{top}/**/[!._]*")
    )
    for path in filter(Path.is_file, files):
        name = path.relative_to(folder)
        if str(name) not in described.digests and "__pycache__" not in name.parts:
            raise UserError(f"{path} is not of this job. Copy the job to a new folder.")
    return described


def read_job(folder: Path) -> tuple[Job, JobFile]:
    described = describe_job(folder)
    spec, words = Spec.model_validate(described.spec), folder / "words"
    assert spec.train
    seed = None if spec.model.name else spec.train.seed
    pretrained = Pretrained(
        folder / "base", str(spec.model), words if words.exists() else None, seed
    )
    tokenizer, cache = (
        pretrained.tokenizer(described.info.tokenization),
        FeatureCache(folder / "features"),
    )

    def examples(split: str) -> Examples:
        labels, *keys = pq.read_table(folder / f"{split}.parquet").columns
        return Examples(list(map(cache.tokens, keys)), labels.to_pylist())

    objective = objective_class(spec.task)(described.info, tokenizer)
    job = Job(spec, spec.train, pretrained, objective, examples("train"), examples("validation"))
    return job, described


def write_result(folder: Path, fingerprint: str, trained: Trained) -> None:
    digests = _digests(folder, MODEL) | _digests(folder, SNAPSHOTS)
    result = Result(fingerprint=fingerprint, digests=digests, trained=trained)
    with replacing(folder / _RESULT) as draft:
        draft.write_text(result.model_dump_json(indent=1), "utf-8")
    (folder / CHECKPOINT).unlink(missing_ok=True)


def read_result(folder: Path) -> Result:
    return _read(Result, folder / _RESULT, "a job that `textmill job run` has finished")


def _digests(folder: Path, pattern: str) -> dict[str, str]:
    paths = (path for top in folder.glob(pattern) for path in (top, *top.rglob("*")))
    return {str(path.relative_to(folder)): file_digest(path) for path in paths if path.is_file()}


S = TypeVar("S", bound=_Sealed)


def _read(kind: type[S], path: Path, what: str) -> S:
    try:
        if _Sealed.model_validate_json(path.read_bytes()).format_version > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer textmill. Upgrade textmill.")
        found = kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise UserError(f"{path.parent} is not {what}: it has no whole {path.name}.") from None
    for name, digest in found.digests.items():
        file = path.parent / name
        is_inside = ".." not in Path(name).parts and not Path(name).is_absolute()
        if not is_inside or not file.is_file() or file_digest(file) != digest:
            raise UserError(f"{file} is missing or damaged. Copy the job again.")
    return found
