"""What every stage is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from textmill.errors import UserError
from textmill.models.folder import CUDA_FP16, CUDA_FP32, FP32, INEXACT, ON_GPU, STUDENT
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.digests import Digests
from textmill.tasks.selection import Selection
from textmill.warehouse.database import connect
from textmill.warehouse.manifest import Manifest, Version
from textmill.warehouse.store import Store

if TYPE_CHECKING:
    from distributed import Client

    from textmill.tasks.ingest.files import File

OpenCluster = Callable[[], AbstractContextManager["Client"]]


@dataclass(frozen=True)
class Outcome:
    summary: str
    rows_in: int | None = None
    rows_computed: int | None = None


class Context:
    """One pipeline file and its place in the warehouse, for the length of one command."""

    def __init__(self, file: PipelineFile, store: Store | None = None, limit: int | None = None):
        self.file, self.spec = file, file.spec
        self.store = store or Store(file.warehouse, file.spec.name)
        self.limit = limit
        """In a trial, how many rows each source gives."""
        self.started_at = datetime.now(UTC)
        self.recorded_errors: list[Exception] = []
        """Those that the view `runs` has."""
        self.open_cluster: OpenCluster | None = None
        """If scoring is to run on one."""
        self.listings: dict[str, list[File]] = {}
        """By source: its files, as this command has found them."""
        self._warnings: set[str] = set()

    @cached_property
    def digests(self) -> Digests:
        return Digests(Store(self.file.warehouse, self.spec.name).folder / "cache" / "digests.json")

    @cached_property
    def _parsed(self) -> dict[str, Selection | UserError]:
        train, score = self.spec.train, self.spec.score
        texts = {
            "train.from": train and train.from_,
            "train.validation": train and train.validation,
            "train.test": train and train.test,
            "score.from": score and score.from_,
            "score.match.against": score and score.match and score.match.against,
        }
        parsed: dict[str, Selection | UserError] = {}
        with connect() as connection:
            for key, text in texts.items():
                try:
                    if isinstance(text, str):
                        parsed[key] = Selection.parse(
                            key, text.strip(), self.spec, connection, self.limit
                        )
                except UserError as error:
                    parsed[key] = error
        return parsed

    @property
    def selections(self) -> dict[str, Selection]:
        """The valid queries by key, such as `train.from`. A bad one stops its own section only."""
        return {key: each for key, each in self._parsed.items() if isinstance(each, Selection)}

    def selections_of(self, *sections: str) -> list[Selection]:
        keys = [key for key in self._parsed if key.split(".")[0] in sections]
        for key in keys:
            if isinstance(error := self._parsed[key], UserError):
                raise error
        return [self.selections[key] for key in keys]

    def can_read(self, section: str, manifest: Manifest) -> bool:
        """Whether the section's queries are valid, and all their sources stored."""
        parsed = [each for key, each in self._parsed.items() if key.split(".")[0] == section]
        return bool(parsed) and all(
            isinstance(each, Selection) and set(each.sources) <= set(manifest.sources)
            for each in parsed
        )

    def has_folder(self, folder: str) -> bool:
        """A person may delete a model's folder, to have it made again."""
        return (self.store.folder / folder).is_dir()

    def fits(self, version: Version) -> bool:
        """Whether the version can score what the pipeline file now describes."""
        spec = self.spec
        return (version.task, len(version.text_columns)) == (spec.task, len(spec.scored_text))

    def engines_of(self, version: Version) -> list[str]:
        """A stricter `fidelity` holds also for a version that was exported before it was set."""
        barred = {"exact": INEXACT, "high": (STUDENT,), "fast": ()}[self.spec.export.fidelity]
        return [name for name in version.engines if name not in barred]

    def gpu_engines_of(self, version: Version) -> list[str]:
        """Those that a host may try. It has to check them itself."""
        barred = {
            *version.retired_on_gpu,
            *(() if FP32 in version.engines else (CUDA_FP16, CUDA_FP32)),
        }
        if "exact" in (self.spec.export.fidelity, version.fidelity):
            barred.update(INEXACT)
        return [name for name in ON_GPU if name not in barred]

    def warn_once(self, message: str) -> None:
        """For what the planner finds, which looks several times in one command."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)

    @property
    def text_columns(self) -> str:
        """Of our own tables, as a select list: what the model reads at once."""
        return "text, text_pair" if self.spec.pairs else "text"
