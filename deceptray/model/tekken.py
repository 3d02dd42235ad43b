"""Mistral's Tekken tokenizer, which some releases store with another tokenizer's rule for splitting text into words.

transformers' own correction goes by a model's type and age, so it passes over checkpoints that were saved again, and
would change tokenizers that are right. Here Tekken is known by its vocabulary.
"""

import json
from typing import Any

from deceptray.model.identity import Weights

# As Mistral's tekken.json gives it. Unlike the wrong rule, it splits at a change of case and after every digit.
SPLITTING = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Its first merged tokens, which follow 1,000 special ones and 256 bytes.
FIRST_MERGES = {"ĠĠ": 1256, "Ġt": 1257, "er": 1258, "in": 1259, "ĠĠĠĠ": 1260}


def has_wrong_splitting(weights: Weights) -> bool:
    """Whether these weights come with Tekken's vocabulary, but not with the splitting that it was trained with."""
    file = weights.file("tokenizer.json")
    content = file.read_bytes() if file else b""
    if b"<SPECIAL_" not in content:  # as Tekken names its spare tokens; this spares parsing any other tokenizer
        return False
    try:
        stored = json.loads(content)
    except ValueError:
        return False  # loading the tokenizer will say so
    vocabulary = stored["model"].get("vocab")
    if not isinstance(vocabulary, dict) or any(vocabulary.get(token) != id for token, id in FIRST_MERGES.items()):
        return False
    return json.dumps(SPLITTING) not in json.dumps(stored.get("pre_tokenizer"))


def correct_splitting(tokenizer: Any) -> None:
    """Give a transformers tokenizer Tekken's splitting, if it has Tekken's vocabulary."""
    from tokenizers import Regex, pre_tokenizers

    if tokenizer.convert_tokens_to_ids(list(FIRST_MERGES)) == list(FIRST_MERGES.values()):
        words = pre_tokenizers.Split(Regex(SPLITTING), behavior="isolated")
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
