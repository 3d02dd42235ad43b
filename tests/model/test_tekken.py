"""Mistral's tokenizer gets the splitting that it was trained with, and no other tokenizer is touched."""

import json
import shutil

import pytest
import transformers as hf
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from deceptray.model import tekken
from deceptray.model.tokens import Encoder
from deceptray.model.weights import find_model

# The rule that transformers' converter gives a tiktoken vocabulary when it is told no other.
WRONG = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
TEXT = "He said 'The eBay lot' cost 2025 and/or more.\n/x"


def save_with_splitting(core, pattern, model, folder):
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), as_bytes])
    folder.mkdir()
    shutil.copy(f"{model}/config.json", folder)
    hf.PreTrainedTokenizerFast(tokenizer_object=core).save_pretrained(folder)
    return str(folder)


def beginning_of_tekken(special_tokens=1000):
    tokens = [f"<SPECIAL_{n}>" for n in range(special_tokens)] + pre_tokenizers.ByteLevel.alphabet()
    return Tokenizer(models.BPE({token: n for n, token in enumerate([*tokens, *tekken.FIRST_MERGES])}, []))


def words(folder, **options):
    splitter = Encoder(find_model(folder, **options).spec).tokenizer.backend_tokenizer.pre_tokenizer
    return [word for word, _ in splitter.pre_tokenize_str("eBay'The 2025")]


def test_only_tekken_with_the_wrong_rule_is_corrected(model, tmp_path):
    right, as_stored = ["e", "Bay", "'The", "Ġ", "2", "0", "2", "5"], ["eBay", "'T", "he", "Ġ", "202", "5"]
    wrong = save_with_splitting(beginning_of_tekken(), WRONG, model, tmp_path / "wrong")
    assert words(wrong) == words(wrong, fix_mistral_regex=True) == right
    assert words(wrong, fix_mistral_regex=False) == as_stored
    assert words(save_with_splitting(beginning_of_tekken(10), WRONG, model, tmp_path / "other")) == as_stored
    sound = save_with_splitting(beginning_of_tekken(), tekken.SPLITTING, model, tmp_path / "sound")
    assert words(sound) == right and not find_model(sound).spec.fix_mistral_regex  # so its stored shards stay valid


@pytest.mark.slow
def test_against_mistrals_own_file(real_tekken, model, tmp_path):
    assert json.loads(real_tekken)["config"]["pattern"] == tekken.SPLITTING
    # Older files leave the special tokens' names to Mistral's library.
    special = [{"rank": n, "token_str": f"<SPECIAL_{n}>", "is_control": True} for n in range(1000)]
    (tmp_path / "tekken.json").write_text(json.dumps(json.loads(real_tekken) | {"special_tokens": special}))
    from transformers.integrations.mistral import MistralConverter

    core = MistralConverter(str(tmp_path / "tekken.json")).converted()
    expected = core.encode(TEXT, add_special_tokens=False).ids
    folder = save_with_splitting(core, WRONG, model, tmp_path / "wrong")
    assert Encoder(find_model(folder).spec).without_special_tokens([TEXT]) == [expected]
    assert Encoder(find_model(folder, fix_mistral_regex=False).spec).without_special_tokens([TEXT]) != [expected]
