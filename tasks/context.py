"""What every stage is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from textmill.errors import UserError
from textmill.fingerprint import fingerprint
from textmill.models.base import cached, download, model_files
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.digests import Digests
from textmill.tasks.selection import Selection
from textmill.warehouse.database import connect
from textmill.warehouse.manifest import Base, Manifest
from textmill.warehouse.store import Store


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
        }
        parsed: dict[str, Selection | UserError] = {}
        with connect() as connection:
            for key, text in texts.items():
                try:
                    if isinstance(text, str):
                        parsed[key] = Selection.parse(key, text.strip(), self.spec, connection)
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

    def has_folder(self, folder: str) -> bool:
        """A person may delete a model's folder, to have it made again."""
        return (self.store.folder / folder).is_dir()

    def warn_once(self, message: str) -> None:
        """For what the planner finds, which looks several times in one command."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)

    @property
    def pairs(self) -> bool:
        return len(self.spec.text) == 2

    @property
    def text_columns(self) -> str:
        """Of our own tables, as a select list."""
        return "text, text_pair" if self.pairs else "text"

    def _local_model(self) -> Path | None:
        named = self.file.expand(self.spec.model)
        folder = self.file.folder / named
        if folder.is_dir():
            return folder
        if named.startswith((".", "/")) or named.count("/") > 1:
            raise UserError(f"The model folder {folder} does not exist.")
        return None

    def model_at_hand(self) -> Path | None:
        """The base model's folder, if it needs no download."""
        return self._local_model() or cached(self.file.expand(self.spec.model), self.spec.revision)

    @property
    def _hub_name(self) -> str:
        return f"{self.file.expand(self.spec.model)}@{self.spec.revision or 'main'}"

    def base(self, manifest: Manifest) -> Base | None:
        """The model to start from, with no network. None for a hub model before its first use."""
        if folder := self._local_model():
            digests = [(path.name, self.digests.of(path)) for path in model_files(folder)]
            return Base(name=self.spec.model, revision=fingerprint(digests))
        commit = manifest.hub_commits.get(self._hub_name)
        return Base(name=self.spec.model, revision=commit) if commit else None

    def fetch_base(self) -> tuple[Base, Path]:
        """The model to start from, and its folder. A hub model stays at its first commit."""
        base = self.base(self.store.read())
        if base and (folder := self._local_model()):
            return base, folder
        model_id = self.file.expand(self.spec.model)
        folder = download(model_id, base.revision if base else self.spec.revision)
        if not base:
            with self.store.commit() as manifest:
                manifest.hub_commits[self._hub_name] = folder.name
        return Base(name=self.spec.model, revision=folder.name), folder
