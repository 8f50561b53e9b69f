"""Tiny random models, and a task that they can learn."""

import random
import string

import tokenizers
import torch
import transformers

TOPICS = {
    "spam": ["win", "prize", "cash", "offer"],
    "ham": ["lunch", "meeting", "friend", "home"],
    "10": ["rain", "snow", "wind", "storm"],
    "2": ["goal", "match", "team", "coach"],
}
FILLER = ["the", "a", "is", "on", "we", "you", "very", "today", "and", "now", "here", "this"]
WORDS = [*FILLER, *(word for words in TOPICS.values() for word in words)]
SPECIAL = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
LETTERS = string.ascii_lowercase + string.digits
VOCABULARY = list(dict.fromkeys([*SPECIAL, *WORDS, *LETTERS, *(f"##{each}" for each in LETTERS)]))

_SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
}
ARCHITECTURES = {
    "bert": {**_SHAPE, "max_position_embeddings": 160},
    "distilbert": {
        "dim": 32,
        "n_layers": 2,
        "n_heads": 4,
        "hidden_dim": 64,
        "max_position_embeddings": 160,
    },
    "roberta": {**_SHAPE, "max_position_embeddings": 162, "type_vocab_size": 1},
    "xlm-roberta": {**_SHAPE, "max_position_embeddings": 162, "type_vocab_size": 1},
    "mpnet": {**_SHAPE, "max_position_embeddings": 162},
    "deberta-v2": {
        **_SHAPE,
        "max_position_embeddings": 160,
        "pooler_hidden_size": 32,
        "relative_attention": True,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
    },
    "modernbert": {
        **_SHAPE,
        "max_position_embeddings": 160,
        "local_attention": 8,
        **{f"{name}_token_id": 0 for name in ("bos", "cls")},
        **{f"{name}_token_id": 2 for name in ("eos", "sep")},
    },
}


def labelled_rows(count, seed=0):
    """Distinct texts, each with two words of its label's topic."""
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        label = list(TOPICS)[len(rows) % len(TOPICS)]
        words = rng.choices(TOPICS[label], k=2) + rng.choices(FILLER, k=rng.randint(2, 9))
        rng.shuffle(words)
        rows[" ".join(words)] = label
    return list(rows.items())


def tokenizer():
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    names = {f"{token[1:-1].lower()}_token": token for token in SPECIAL}
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=inputs, **names
    )


def save(folder, architecture="bert", labels=None, seed=0, **settings):
    """An encoder or, with `labels`, a classifier whose outputs depend clearly on the text."""
    torch.manual_seed(seed)
    settings = {
        **ARCHITECTURES.get(architecture, {}),
        "vocab_size": len(VOCABULARY),
        "pad_token_id": 1,
        **settings,
    }
    if labels:
        settings = {"id2label": dict(enumerate(labels)), "initializer_range": 0.3} | settings
    config = transformers.AutoConfig.for_model(architecture, **settings)
    kind = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    kind.from_config(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def reference_probabilities(folder, rows, max_length=None):
    """What transformers gives for each text or pair, one at a time."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    encode = transformers.AutoTokenizer.from_pretrained(folder)
    found = []
    for row in rows:
        texts = [row] if isinstance(row, str) else row
        inputs = encode(*texts, truncation=True, max_length=max_length, return_tensors="pt")
        if getattr(model.config, "type_vocab_size", 0) < 2:
            inputs.pop("token_type_ids", None)
        with torch.no_grad():
            values = model(**inputs).logits.softmax(-1)[0].tolist()
        found.append(dict(zip(model.config.id2label.values(), values, strict=True)))
    return found
