"""The files in which sentence-transformers keeps what follows the encoder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from textmill.errors import UserError
from textmill.models.folder import Tokenization

_MODE_KEYS = {
    "cls": "pooling_mode_cls_token",
    "mean": "pooling_mode_mean_tokens",
    "max": "pooling_mode_max_tokens",
}
_ACTIVATIONS = (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid)
_MODEL_SETTINGS, _ENCODER_SETTINGS = (
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
)


@dataclass(frozen=True)
class Pooling:
    mode: str = "mean"
    include_prompt: bool = True
    skipped_tokens: int = 0
    """Those of a prompt that is not included."""


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _modules(folder: Path) -> list[tuple[str, Path]]:
    listed = _read(folder / "modules.json")
    return [(each["type"].rpartition(".")[2], folder / each["path"]) for each in listed]


def encoder_settings(folder: Path) -> dict[str, Any]:
    return dict(_read(folder / _ENCODER_SETTINGS))


def model_settings(folder: Path) -> dict[str, Any]:
    return dict(_read(folder / _MODEL_SETTINGS))


def default_prompt(folder: Path) -> str:
    settings = model_settings(folder)
    return str(settings.get("prompts", {}).get(settings.get("default_prompt_name")) or "")


def read_pooling(folder: Path) -> Pooling | None:
    """None for a folder that is not in this format. A mode may be one that we lack."""
    for kind, path in _modules(folder):
        if kind == "Pooling":
            config = _read(path / "config.json")
            names = {key: mode for mode, key in _MODE_KEYS.items()}
            flagged = [key for key in config if key.startswith("pooling_mode_") and config[key]]
            modes = config.get("pooling_mode") or [names.get(key, key) for key in flagged] or "mean"
            mode = modes if isinstance(modes, str) else "+".join(modes)
            return Pooling(mode, config.get("include_prompt", True))
    return None


def require_known(pooling: Pooling, name: str) -> None:
    if pooling.mode not in _MODE_KEYS:
        raise UserError(
            f"The model {name} pools by {pooling.mode}. textmill has mean, cls and max."
        )


def activation(name: str, model: str) -> nn.Module:
    for kind in _ACTIVATIONS:
        if name.rpartition(".")[2] == kind.__name__:
            return kind()
    raise UserError(f"The model {model} uses the activation {name}, which textmill lacks.")


def read_layers(folder: Path, name: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for kind, path in _modules(folder):
        if kind == "Normalize":
            layers.append(Normalize())
        elif kind == "Dense":
            layers.append(_read_dense(path, name))
        elif kind not in ("Transformer", "Pooling"):
            raise UserError(f"The model {name} has a {kind} module, which textmill lacks.")
    return layers


def _read_dense(path: Path, name: str) -> nn.Module:
    config = _read(path / "config.json")
    if config.get("use_residual"):
        raise UserError(f"The model {name} has a residual Dense module, which textmill lacks.")
    if (path / "model.safetensors").exists():
        weights = load_file(path / "model.safetensors")
    else:
        weights = torch.load(path / "pytorch_model.bin", map_location="cpu", weights_only=True)
    linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    linear.load_state_dict({key.removeprefix("linear."): value for key, value in weights.items()})
    return nn.Sequential(linear, activation(config.get("activation_function", "Tanh"), name))


def write(
    folder: Path, pooling: Pooling, layers: nn.Sequential, width: int, rules: Tokenization
) -> None:
    """With these, `SentenceTransformer(folder).encode` gives the network's outputs."""
    modules = {"": "Transformer", "1_Pooling": "Pooling"}
    files: dict[str, object] = {
        _ENCODER_SETTINGS: {"max_seq_length": rules.max_length, "do_lower_case": rules.lowercase},
        "1_Pooling/config.json": {
            "word_embedding_dimension": width,
            **{key: mode == pooling.mode for mode, key in _MODE_KEYS.items()},
            "include_prompt": pooling.include_prompt,
        },
    }
    if rules.prompt:
        files[_MODEL_SETTINGS] = {"prompts": {"text": rules.prompt}, "default_prompt_name": "text"}
    for index, layer in enumerate(layers, len(modules)):
        kind = "Dense" if isinstance(layer, nn.Sequential) else "Normalize"
        modules[path := f"{index}_{kind}"] = kind
        (folder / path).mkdir(exist_ok=True)
        if isinstance(layer, nn.Sequential):
            linear, after = layer
            files[f"{path}/config.json"] = {
                "in_features": linear.in_features,
                "out_features": linear.out_features,
                "bias": linear.bias is not None,
                "activation_function": f"{type(after).__module__}.{type(after).__name__}",
            }
            save_file(linear.state_dict(prefix="linear."), folder / path / "model.safetensors")
    files["modules.json"] = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate(modules.items())
    ]
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content, indent=2))
