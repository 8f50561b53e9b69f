"""Finds each peer's fastest settings, on other texts than those that are timed."""

import json
import sys
from functools import cache
from pathlib import Path

import peers
import timing

from textmill.cores import usable_cores

OPENVINO, DYNAMIC, FP32 = "OpenVINO static int8", "ONNX Runtime dynamic int8", "ONNX Runtime fp32"
LIBRARY = "`pipeline` or `encode`"
_BATCHES = {"batch_size": [8, 1, 4, 16, 32]}
_STREAMS = {"streams": [usable_cores(), 1]}
_CHOICES = {
    OPENVINO: ("openvino", _BATCHES | _STREAMS),
    DYNAMIC: (
        "runtime",
        _BATCHES | _STREAMS | {"graph": ["optimized.int8.onnx", "plain.int8.onnx"]},
    ),
    FP32: ("runtime", _BATCHES | _STREAMS | {"graph": ["optimized.onnx", "plain.onnx"]}),
    LIBRARY: ("library", {"batch_size": [16, 4, 32, 64]}),
}


def _fastest(kind: str, choices: dict[str, list], folder: Path, sample: list[str]) -> dict:
    """One setting at a time, each from the best of those before it."""

    @cache
    def seconds(**settings: object) -> float:
        predict = peers.PEERS[kind](folder, **settings)
        predict(sample[:4])
        return timing.seconds(lambda: predict(sample))

    # A larger batch would leave a stream with nothing to do.
    choices = choices | {"batch_size": [n for n in choices["batch_size"] if 4 * n <= len(sample)]}
    best = {name: values[0] for name, values in choices.items()}
    for name, values in choices.items():
        best = min((best | {name: value} for value in values), key=lambda each: seconds(**each))
    return best


def tuned(folder: Path, sample: list[str]) -> dict[str, tuple[str, dict]]:
    """By peer: its name in `peers.PEERS`, and its settings. They are kept in the folder."""
    if not (path := folder / "settings.json").exists():
        found = {
            title: (kind, _fastest(kind, choices, folder, sample))
            for title, (kind, choices) in _CHOICES.items()
        }
        path.write_text(json.dumps(found))
    print(path.read_text(), file=sys.stderr)
    return json.loads(path.read_text())
