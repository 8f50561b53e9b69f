"""Finds what a pipeline starts from: in a folder, on the hub, or in another pipeline."""

from pathlib import Path

from textmill.errors import UserError
from textmill.fingerprint import fingerprint
from textmill.models.base import cached, download, model_files
from textmill.models.preparation import code_file, is_code
from textmill.spec.modelling import Vocabulary
from textmill.tasks.context import Context
from textmill.tasks.train.outcome import SNAPSHOTS
from textmill.warehouse.manifest import Base, Manifest
from textmill.warehouse.store import Store

PIPELINE = "pipeline:"


class Origin:
    """A model or a tokenizer, by the name that the pipeline file gives."""

    def __init__(self, context: Context, name: str, revision: str | None, weights: bool) -> None:
        self._context, self._name = context, context.file.expand(name)
        self._revision, self._weights = revision, weights
        self._hub_name = f"{self._name}@{revision or 'main'}"

    def _local(self) -> Path | None:
        if self._name.startswith(PIPELINE):
            return self._of_pipeline(*self._name.removeprefix(PIPELINE).partition("@")[::2])
        folder = self._context.file.folder / self._name
        if not folder.is_dir():
            if self._name.startswith((".", "/")) or self._name.count("/") > 1:
                raise UserError(f"The model folder {folder} does not exist.")
            return None
        if self._weights and not (folder / "config.json").is_file():
            raise UserError(f"{folder} is not a model folder: it has no config.json.")
        return folder

    def _of_pipeline(self, name: str, step: str) -> Path:
        if name.lower() == self._context.spec.name.lower():
            raise UserError(f"The pipeline {name!r} cannot start from its own model.")
        store = Store(self._context.file.warehouse, name)
        if (manifest := store.read()).live is None:
            raise UserError(
                f"The pipeline {name!r} has no live model in {store.root}. Run it first, with "
                "the same warehouse."
            )
        folder = store.folder / manifest.version(manifest.live).folder
        steps = sorted(int(path.name) for path in folder.glob(f"{SNAPSHOTS}/*"))
        if step and step not in map(str, steps):
            raise UserError(
                f"The pipeline {name!r} has snapshots at the steps {steps}, not {step}."
            )
        return folder / SNAPSHOTS / step if step else folder

    def at_hand(self) -> Path | None:
        """Its folder, if that needs no download."""
        return self._local() or cached(self._name, self._revision)

    def revision(self, manifest: Manifest) -> str | None:
        """With no network. None for one on the hub, before its first use."""
        if folder := self._local():
            digest = self._context.digests.of
            return fingerprint([(path.name, digest(path)) for path in model_files(folder)])
        return manifest.hub_commits.get(self._hub_name)

    def fetch(self) -> Path:
        """One on the hub stays at its first commit."""
        if folder := self._local():
            return folder
        commit = self._context.store.read().hub_commits.get(self._hub_name)
        folder = download(self._name, commit or self._revision, self._weights)
        if not commit:
            with self._context.store.commit() as manifest:
                manifest.hub_commits[self._hub_name] = folder.name
        return folder


def model_origin(context: Context) -> Origin | None:
    """None for random weights."""
    spec = context.spec
    return Origin(context, spec.model.name, spec.revision, True) if spec.model.name else None


def tokenizer_origin(context: Context) -> Origin | None:
    tokenizer = context.spec.tokenizer
    return Origin(context, tokenizer.name, None, False) if tokenizer and tokenizer.name else None


def vocabulary_of(context: Context) -> Vocabulary | None:
    """None for the model's own tokenizer."""
    spec = context.spec
    return spec.tokenizer or (None if spec.model.name else Vocabulary(train="wordpiece"))


def named_file(context: Context, name: str) -> Path:
    if not (path := context.file.folder / context.file.expand(name)).is_file():
        raise UserError(f"`tokenizer` names {path}, which does not exist.")
    return path


def code_files(context: Context) -> dict[str, Path]:
    """The modules of `prepare` that lie beside the pipeline file, by their stored name."""
    paths = {
        code_file(step): context.file.folder / f"{step.partition(':')[0].replace('.', '/')}.py"
        for step in context.spec.prepare or ()
        if is_code(step)
    }
    return {name: path for name, path in paths.items() if path.is_file()}


def identify(context: Context, manifest: Manifest) -> Base | None:
    """With no network. None before the first use of something on the hub."""
    spec, model, outside = context.spec, model_origin(context), tokenizer_origin(context)
    revision = model.revision(manifest) if model else fingerprint(spec.model.model_dump())
    words = outside.revision(manifest) if outside else ""
    if revision is None or words is None:
        return None
    if not (vocabulary := vocabulary_of(context)) and spec.prepare is None:
        return Base(name=str(spec.model), revision=revision)
    files, settings = list(code_files(context).values()), None
    if vocabulary:
        names = filter(None, (vocabulary.vocabulary, vocabulary.sentencepiece))
        files += [named_file(context, name) for name in names]
        settings = vocabulary.model_dump(exclude={"name", "vocabulary", "sentencepiece"})
    words = fingerprint(words, settings, spec.prepare, list(map(context.digests.of, files)))
    return Base(name=str(spec.model), revision=revision, words=words)


def fetch(context: Context) -> Base:
    for origin in filter(None, (model_origin(context), tokenizer_origin(context))):
        origin.fetch()
    base = identify(context, context.store.read())
    assert base
    return base
