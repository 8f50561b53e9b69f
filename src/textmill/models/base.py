"""Finds the model that a pipeline starts from: in a folder, or on the hub."""

import re
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

from textmill.errors import PassingError, UserError

_SETTINGS = ("*.json", "*.txt", "*.model", "*.codes", "*.spm")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_HEADS = ("*_Dense/model.safetensors", "*_Dense/pytorch_model.bin")


def model_files(folder: Path) -> list[Path]:
    """The files in a folder that decide what its model computes."""
    patterns = (*_SETTINGS, *_WEIGHTS, *_HEADS, "*_Pooling/*", "*_Dense/*.json", "preparation/*")
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def cached(model_id: str, revision: str | None) -> Path | None:
    from huggingface_hub import errors, try_to_load_from_cache

    with suppress(errors.HFValidationError):
        if isinstance(
            config := try_to_load_from_cache(model_id, "config.json", revision=revision), str
        ):
            return Path(config).parent
    return None


def download(model_id: str, revision: str | None, weights: bool = True) -> Path:
    """A hub model's folder in the local cache. The folder's name is the commit."""
    import httpx2
    from huggingface_hub import constants, errors

    try:
        # A commit never changes, so one that is in the cache needs no network.
        if revision and re.fullmatch("[0-9a-f]{40}", revision):
            with suppress(errors.LocalEntryNotFoundError):
                if folder := _snapshot(model_id, revision, weights, local_only=True):
                    return folder
        folder = _snapshot(model_id, revision, weights, local_only=False)
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 400)
        unreached = (
            isinstance(error, errors.LocalEntryNotFoundError) and not constants.HF_HUB_OFFLINE
        )
        kind = PassingError if unreached or status == 429 or status >= 500 else UserError
        raise kind(
            f"The model {model_id!r} is not a folder, and the hub did not supply it: "
            f"{str(error).strip().splitlines()[0]}"
        ) from error
    except httpx2.TransportError as error:
        raise PassingError(f"The download of the model {model_id!r} broke off: {error}") from error
    if not folder:
        raise UserError(f"The model {model_id!r} has no PyTorch weights on the hub.")
    return folder


def _snapshot(model_id: str, revision: str | None, weights: bool, local_only: bool) -> Path | None:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # Older checkpoints are fetched only where there is no safetensors file.
    for pattern in _WEIGHTS:
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            folder = snapshot_download(
                model_id,
                revision=revision,
                allow_patterns=[*_SETTINGS, *([pattern, *_HEADS] if weights else [])],
                ignore_patterns=["onnx/*", "openvino/*", "coreml/*"],
                local_files_only=local_only,
            )
        if not weights or any(Path(folder).glob(pattern)):
            return Path(folder)
    return None
