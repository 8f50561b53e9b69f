"""Finds the model that a pipeline starts from: in a folder, or on the hub."""

from fnmatch import fnmatch
from pathlib import Path

from textmill.errors import TextmillError, UserError

_SETTINGS = ("*.json", "*.txt", "*.model", "*.codes", "*.spm")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def model_files(folder: Path) -> list[Path]:
    """The files in a folder that decide what its model computes."""
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} is not a model folder: it has no config.json.")
    return sorted(
        path for pattern in (*_SETTINGS, *_WEIGHTS) for path in folder.glob(pattern)
    ) + sorted(folder.glob("*_Dense/*.safetensors"))


def download(model_id: str, revision: str | None) -> Path:
    """A hub model's folder in the local cache. The folder's name is the commit."""
    from huggingface_hub import constants, errors, snapshot_download

    def fetch(patterns: tuple[str, ...], local_only: bool) -> Path:
        return Path(
            snapshot_download(
                model_id,
                revision=revision,
                allow_patterns=[*patterns, "3_Dense/*"],
                ignore_patterns=["onnx/*", "openvino/*", "coreml/*"],
                local_files_only=local_only,
            )
        )

    try:
        # Older checkpoints are fetched only where there is no safetensors file.
        for weights in _WEIGHTS:
            folder = fetch((*_SETTINGS, weights), constants.HF_HUB_OFFLINE)
            if any(fnmatch(path.name, weights) for path in folder.iterdir()):
                return folder
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        status = getattr(getattr(error, "response", None), "status_code", 400)
        kind = TextmillError if status == 429 or status >= 500 else UserError
        raise kind(
            f"The model {model_id!r} is not a folder, and the hub did not supply it: "
            f"{str(error).strip().splitlines()[0]}"
        ) from error
    raise UserError(f"The model {model_id!r} has no PyTorch weights on the hub.")
