"""Finds labels that the other rows contradict, by out-of-fold predictions on frozen vectors."""

from typing import cast

import numpy as np
import pyarrow as pa

from textmill.models.examples import Examples
from textmill.models.objectives import learner_class
from textmill.models.objectives.figures import softmax
from textmill.models.objectives.head import HeadLearner, fitter
from textmill.models.objectives.learner import Job
from textmill.models.objectives.logistic import Logistic
from textmill.progress import track
from textmill.tasks.train.devices import pick_device, precision_for

_FOLDS, _MOST_ROWS = 5, 30_000
# A head that fits closely would learn the wrong labels too.
_INVERSE_PENALTY = 10.0


def has_label_issues(job: Job) -> bool:
    """A frozen encoder says little of a pair, and random weights nothing."""
    return job.spec.task == "classify" and bool(job.spec.model.name) and not job.spec.pairs


def doubt_labels(job: Job, test: Examples) -> pa.Table | None:
    """For all splits' rows, or a share of each, whose class other folds have. None if too few."""
    whole = [each for each in (job.train, job.validation, test) if len(each)]
    share = min(1, _MOST_ROWS / sum(map(len, whole)))
    splits = [each.first(max(1, int(share * len(each)))) for each in whole]
    labels = [label for each in splits for label in each.labels]
    keys = [
        key for each in splits for key in cast(pa.ChunkedArray, each.inputs[0].keys).to_pylist()
    ]
    # Copies of a text stay together, or they would vouch for each other.
    folds = np.array([int(key[-8:], 16) % _FOLDS for key in keys])
    if len(set(folds)) < _FOLDS:
        return None
    learner = cast(HeadLearner, learner_class("classify")(job))
    device = pick_device(job.settings.device)
    with learner.network.to(device).fast(precision_for(device)):
        encode = job.remembering(learner.vectors)
        vectors = np.concatenate([encode(each.inputs[0]) for each in splits])
    targets = learner.objective.targets(labels)
    probabilities = np.zeros((len(labels), len(job.objective.labels)))
    has_others = np.zeros(len(labels), bool)
    with track("check labels", _FOLDS, "folds") as advance:
        for fold in range(_FOLDS):
            held = folds == fold
            # With the pipeline's class weights, it would doubt the common classes.
            fresh = Logistic(np.ones(probabilities.shape[1]))
            weight, bias = fitter(fresh.fit, vectors[~held], targets[~held])(_INVERSE_PENALTY)
            probabilities[held] = softmax(vectors[held] @ weight.T + bias)
            has_others[held] = np.isin(targets[held], targets[~held])
            advance(1)
    return pa.table(
        {
            "text_hash": keys,
            "label": labels,
            "label_probability": probabilities[np.arange(len(labels)), targets],
            "suggested": job.objective.labels.take(probabilities.argmax(axis=1)),
            "suggested_probability": probabilities.max(axis=1),
        }
    ).filter(has_others)
