"""What textmill adds to an ordinary model folder."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from textmill.errors import TextmillError, UserError
from textmill.files import replacing

INFO_FILE = "textmill.json"
FORMAT_VERSION = 1

PORTABLE = "onnx-portable"
FP32 = "onnx-fp32"
INT8 = "onnx-int8"
STUDENT = "onnx-student"
TORCH = "torch"
CUDA_FP16, CUDA_FP32 = "cuda-onnx-fp16", "cuda-onnx-fp32"
CUDA_TORCH_FP16, CUDA_TORCH_BF16, CUDA_TORCH_FP32 = (
    f"cuda-torch-{each}" for each in ("fp16", "bf16", "fp32")
)
ON_GPU = (CUDA_TORCH_FP16, CUDA_TORCH_BF16, CUDA_FP16, CUDA_FP32, CUDA_TORCH_FP32)
INEXACT = (STUDENT, INT8, CUDA_TORCH_FP16, CUDA_TORCH_BF16, CUDA_FP16)
WEIGHTS_FILE = "model.onnx.data"
"""Every graph but the student and fp16 reads its fp32 weights from here."""


def graph_path(folder: Path, engine: str) -> Path:
    variant = "" if engine == PORTABLE else engine.rpartition("onnx-")[2] + "."
    return folder / f"model.{variant}onnx"


def damaged(folder: Path, cause: str) -> TextmillError:
    return TextmillError(
        f"The model in {folder} is missing or damaged ({cause}). Restore it from a backup, or "
        "delete that folder and `textmill run` makes a new model."
    )


@contextmanager
def explaining_damage(folder: Path, what: str) -> Iterator[None]:
    """For reading a folder that textmill wrote."""
    try:
        yield
    except (TextmillError, PermissionError, MemoryError, ImportError):
        raise
    except Exception as error:  # `tokenizers` raises no narrower kind.
        cause = str(error).partition("\n")[0]
        raise damaged(folder, f"{what}: {cause}") from error


class Probes(BaseModel):
    """Made-up texts, with the tokens and outputs that they gave at export."""

    texts: list[tuple[str, ...]]
    ids: list[list[int]]
    outputs: dict[str, list[list[float]]]
    """By engine."""

    @property
    def exact_outputs(self) -> list[list[float]]:
        return next(each for name, each in self.outputs.items() if name not in INEXACT)


class StudentInfo(BaseModel):
    threshold: float
    """The least `Objective.sureness` at which the student answers a row."""
    share: float
    """Of the held-out rows that it answered, by their tokens."""


class Tokenization(BaseModel):
    """How texts become rows of tokens, beyond what the tokenizer's own files say."""

    pairs: bool
    max_length: int
    truncation_side: str
    long_text: Literal["truncate", "head_tail", "windows"]
    outputs_per: Literal["row", "token", "mask"]
    splits_unspaced: bool
    """Whether each token of Thai and the like has a tag of its own, as textmill trains them."""
    prompt: str
    lowercase: bool
    prefix: list[int]
    """The special tokens before a text, as `suffix` and `separator` are after one and in a pair."""
    suffix: list[int]
    separator: list[int]
    special_ids: list[int]
    unknown_id: int | None
    mask_id: int | None


class ModelInfo(BaseModel):
    """All that scoring needs beside the tokenizer and a graph. None of the user's texts is."""

    format_version: int = FORMAT_VERSION
    task: str
    labels: list[str]
    tokenization: Tokenization
    thresholds: list[float] | None = None
    """For `multilabel`: the probability from which each label is given."""
    temperature: float | None = None
    """What calibration divided the head's weights by. The graphs have it already."""
    unit_length: bool = False
    """For `embed`: whether vectors are normalized."""
    whole_links: bool = False
    """For `tag`: whether a link, an @name or a #tag is one word."""
    spread: float = 1.0
    """The standard deviation of fp32's outputs at export, by which a regression's are judged."""
    student: StudentInfo | None = None
    probes: Probes | None = None

    @classmethod
    def read(cls, folder: Path) -> ModelInfo:
        with explaining_damage(folder, INFO_FILE):
            stored = json.loads((folder / INFO_FILE).read_bytes())
            if stored.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
                raise UserError(
                    f"The model in {folder} was written by a newer textmill. Upgrade it."
                )
            return cls.model_validate(stored)

    def write(self, folder: Path) -> None:
        with replacing(folder / INFO_FILE) as draft:
            draft.write_text(self.model_dump_json(), "utf-8")
