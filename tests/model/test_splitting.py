"""Whatever was split before it, a text gets the tokens and offsets that the tokenizer gives it alone."""

import functools
from random import Random

import hypothesis
import pytest
import transformers as hf
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from deceptray.model.splitting import Splitter

PARTS = ["<end>", "<end>x", "<en", "<left>", "<right>", "word", "<unk>", "the", "then", " ", "\n", ".", "é", "話", "x"]


@functools.cache
def tokenizer(style):
    core = Tokenizer(models.BPE(unk_token="<unk>"))
    if style == "bytes":
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        core.post_processor = processors.ByteLevel(trim_offsets=True)
    elif style == "a space before the first part":
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    else:
        core.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    trainer = trainers.BpeTrainer(special_tokens=["<unk>", "<end>"], show_progress=False)
    core.train_from_iterator(["the then <en x.\n", "then the\n.x"], trainer)
    stripping = [AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)]
    core.add_special_tokens([*stripping, "<end>x<end>x"])
    core.add_tokens([AddedToken("word", single_word=True, normalized=False), AddedToken("thenthe", normalized=True)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=core)


@pytest.mark.parametrize("style", ["bytes", "a space before the first part", "a space before every part"])
@hypothesis.settings(max_examples=25)
@hypothesis.given(seed=st.integers(0, 10_000))
def test_a_text_is_split_as_it_would_be_alone(style, seed):
    split, text, random = Splitter(tokenizer(style)), "", Random(seed)
    for _ in range(12):
        text = text[: max(0, len(text) - random.randrange(20))] + "".join(random.choices(PARTS, k=random.randrange(20)))
        alone = tokenizer(style)(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, starts, ends = split(text)
        assert ids.tolist() == alone["input_ids"]
        assert list(zip(starts, ends, strict=True)) == alone["offset_mapping"]


def test_a_text_that_grows_is_read_about_once(monkeypatch):
    own, read = tokenizer("bytes"), []
    call = type(own).__call__
    monkeypatch.setattr(type(own), "__call__", lambda self, text, **more: read.append(text) or call(self, text, **more))
    split, turn = Splitter(own), "<end>" + "the then " * 10
    for turns in range(1, 21):
        split(turn * turns)
    assert sum(map(len, read)) <= 2 * 20 * len(turn)
