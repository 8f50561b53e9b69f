"""Reads a model folder with transformers."""

import inspect
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import PreTrainedModel

from textmill.errors import UserError
from textmill.fingerprint import fingerprint
from textmill.models.folder import INFO_FILE, ModelInfo
from textmill.models.network import Network, PooledNetwork
from textmill.models.tokenizer import Tokenizer

_USUAL_MAX_LENGTH = 512
_DAMAGED_WEIGHTS = (SafetensorError, pickle.UnpicklingError, EOFError)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide load reports and bars: we check what they report, and show our own progress."""
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


class Pretrained:
    """A folder with a tokenizer and an encoder, for single texts or for pairs."""

    def __init__(self, folder: Path, name: str, pairs: bool) -> None:
        self.folder, self.name, self.pairs = folder, name, pairs
        self.config = self._load(transformers.AutoConfig)
        if self.config.is_encoder_decoder:
            raise UserError(f"The model {name} is an encoder-decoder. textmill needs an encoder.")
        self.transformers_tokenizer = self._load(transformers.AutoTokenizer)
        # With no vocabulary file, transformers makes a tokenizer that gives [UNK] for every word.
        if len(self.transformers_tokenizer) <= len(self.transformers_tokenizer.all_special_ids):
            raise UserError(f"The model {name} has no tokenizer files. Save its tokenizer with it.")

    def _load(self, loader: Any, **options: Any) -> Any:
        try:
            with quiet_transformers():
                return loader.from_pretrained(self.folder, trust_remote_code=False, **options)
        except (OSError, ValueError, ImportError, RuntimeError, *_DAMAGED_WEIGHTS) as error:
            raise UserError(f"Cannot load the model {self.name}: {error}") from error

    @cached_property
    def length_limit(self) -> int:
        """The longest row that the model has positions for."""
        positions = getattr(self.config, "max_position_embeddings", 0)
        if positions <= 0:
            return _USUAL_MAX_LENGTH
        with torch.device("meta"), quiet_transformers():
            skeleton = transformers.AutoModel.from_config(self.config)
        table = getattr(getattr(skeleton, "embeddings", None), "position_embeddings", None)
        # RoBERTa and its kin count positions from the pad id.
        pad_id = getattr(table, "padding_idx", None)
        return int(positions if pad_id is None else positions - pad_id - 1)

    @property
    def usual_length(self) -> int:
        """The length that the model's own library cuts texts at."""
        settings = self.folder / "sentence_bert_config.json"
        stated = json.loads(settings.read_text()).get("max_seq_length") if settings.exists() else 0
        return int(min(stated or self.transformers_tokenizer.model_max_length, self.length_limit))

    def _check_length(self, max_length: int) -> None:
        shortest = self.transformers_tokenizer.num_special_tokens_to_add(self.pairs) + 2
        if not shortest <= max_length <= self.length_limit:
            raise UserError(
                f"max_length is {max_length}, but the model {self.name} takes "
                f"{shortest} to {self.length_limit} tokens."
            )

    def tokenizer(self, max_length: int) -> Tokenizer:
        self._check_length(max_length)
        return Tokenizer.from_transformers(self.transformers_tokenizer, max_length)

    @property
    def tokenizer_fingerprint(self) -> str:
        tokenizer = self.transformers_tokenizer
        if tokenizer.is_fast:
            rules = json.loads(tokenizer.backend_tokenizer.to_str())
            rules.update(padding=None, truncation=None)
        else:
            rules = [type(tokenizer).__name__, tokenizer.get_vocab(), repr(tokenizer.init_kwargs)]
        return fingerprint(rules, tokenizer.truncation_side)

    def _uses_segments(self, model: PreTrainedModel) -> bool:
        if "token_type_ids" not in inspect.signature(model.forward).parameters:
            return False
        if getattr(self.config, "type_vocab_size", 2) < 2:
            return False
        example = ("a", "b") if self.pairs else ("a",)
        return any(self.transformers_tokenizer(*example).get("token_type_ids", ()))

    def _weights(self, loader: Any) -> tuple[PreTrainedModel, list[str]]:
        """The model in fp32, and the weights that the folder does not have."""
        model, report = self._load(loader, dtype=torch.float32, output_loading_info=True)
        tokens, vectors = len(self.transformers_tokenizer), model.config.vocab_size
        if tokens > vectors:
            raise UserError(
                f"The tokenizer of {self.name} has {tokens:,} tokens, but its model {vectors:,}."
            )
        return model, sorted(report["missing_keys"])

    def with_new_head(self, outputs: int) -> PooledNetwork:
        encoder, missing = self._weights(transformers.AutoModel)
        if missing := [name for name in missing if not name.startswith("pooler.")]:
            raise UserError(
                f"The model {self.name} lacks some of its weights, such as {missing[0]}."
            )
        return PooledNetwork(encoder, self._uses_segments(encoder), outputs).eval()

    def with_own_head(self) -> tuple[Network, list[str]]:
        """The fine-tuned classifier that the folder holds, and its labels in output order."""
        if (self.folder / INFO_FILE).exists() and (self.folder / "modules.json").exists():
            info = ModelInfo.read(self.folder)
            if info.pairs != self.pairs:
                wanted = "two columns" if info.pairs else "one column"
                raise UserError(f"The model {self.name} was trained on {wanted} of `text`.")
            labels = info.labels
            network = self.with_new_head(len(labels))
            network.load_head(self.folder)
            return network, labels
        model, missing = self._weights(transformers.AutoModelForSequenceClassification)
        if missing:
            raise UserError(
                f"The model {self.name} has no trained classification head, so its answers would "
                "be random. Add a `train:` section, or name a fine-tuned classifier."
            )
        if sorted(self.config.id2label) != list(range(self.config.num_labels)):
            raise UserError(f"The `id2label` of the model {self.name} does not count from 0.")
        labels = [str(self.config.id2label[index]) for index in range(self.config.num_labels)]
        one_of_many = self.config.problem_type in (None, "single_label_classification")
        if len(labels) < 2 or not one_of_many:
            raise UserError(
                f"The model {self.name} does not pick one of several classes (it is a regression, "
                "ranking or multi-label model), so it does not fit `task: classify`."
            )
        if len(set(labels)) < len(labels):
            raise UserError(f"The model {self.name} has the same name for two classes: {labels}.")
        return Network(model, self._uses_segments(model)).eval(), labels

    def save(
        self, network: Network, folder: Path, task: str, labels: list[str], max_length: int
    ) -> None:
        """Write `network` with this model's tokenizer, as an ordinary model folder."""
        self._check_length(max_length)
        tokenizer = self.transformers_tokenizer
        tokenizer.model_max_length = max_length
        network.model.config.id2label = dict(enumerate(labels))
        network.model.config.label2id = {label: index for index, label in enumerate(labels)}
        with quiet_transformers():
            network.save(folder, max_length)
            tokenizer.save_pretrained(folder)
        ModelInfo(
            task=task,
            labels=labels,
            pairs=self.pairs,
            max_length=max_length,
            truncation_side=tokenizer.truncation_side,
        ).write(folder)
