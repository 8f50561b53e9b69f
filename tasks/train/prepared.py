"""From a training set in the warehouse to a job that can be trained."""

from __future__ import annotations

from dataclasses import replace

from textmill.fingerprint import fingerprint
from textmill.models.folder import ModelInfo
from textmill.models.objectives import objective_class
from textmill.models.objectives.learner import Job
from textmill.spec.modelling import Model
from textmill.tasks import addresses, base
from textmill.tasks.assemble import open_base
from textmill.tasks.context import Context
from textmill.tasks.features.examples import define_examples
from textmill.tasks.features.tokens import Tokens
from textmill.tasks.metric_names import check_label_names
from textmill.tasks.train.devices import precision_name
from textmill.tasks.train.vectors import VectorCache
from textmill.warehouse.manifest import TrainingSet
from textmill.warehouse.workspace import Workspace


class Prepared:
    def __init__(self, context: Context, workspace: Workspace, training_set: TrainingSet) -> None:
        self._context, self._workspace, self.training_set = context, workspace, training_set
        spec, words, root = context.spec, training_set.words_folder, context.store.folder
        assert spec.train
        if not context.limit:
            check_label_names(spec, training_set.labels)
        pretrained = open_base(context, root / words if words else None)
        tokenizer = pretrained.tokenizer(pretrained.tokenization(spec, training_set.max_length))
        info = ModelInfo(task=spec.task, labels=training_set.labels, tokenization=tokenizer.rules)
        define_examples(context, workspace, training_set.examples)
        self.tokens = Tokens(context, workspace, training_set.features, tokenizer)
        encoder = [training_set.base.identity, spec.pooling, precision_name(spec.train.device)]
        self.vectors = VectorCache(
            root / "cache/vectors" / fingerprint(training_set.features, encoder)
        )
        train, validation = map(self.tokens.examples, ("train", "validation"))
        job = Job(
            spec,
            spec.train,
            pretrained,
            objective_class(spec.task)(info, tokenizer),
            train,
            validation,
        )
        self.job = replace(job, remembering=self.vectors.around) if spec.model.name else job

    def starting_from(self, model: str) -> Prepared:
        """The same examples for another base model, which shares the tokens if it can."""
        own = self._context
        spec = own.spec.model_copy(update={"model": Model(name=model), "revision": None})
        other = Context(replace(own.file, spec=spec), own.store)
        start, pretrained = base.fetch(other), open_base(other, None)
        length = min(self.training_set.max_length, pretrained.length_limit)
        rules = pretrained.tokenization(spec, length)
        features = addresses.feature_cache(pretrained.tokenizer_fingerprint, rules)
        changed = {"base": start, "max_length": length, "features": features}
        return Prepared(other, self._workspace, self.training_set.model_copy(update=changed))
