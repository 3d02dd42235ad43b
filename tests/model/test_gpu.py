"""The CUDA paths against float32 on the CPU, loaded offline from a folder, on a real card and on a pretend one.

`make gpu-check` runs this file by itself, so it needs no fixture from elsewhere, and neither Ray nor polars.
"""

import numpy as np
import pytest
import torch
import transformers as hf
from torch.nn.attention import SDPBackend, sdpa_kernel

from deceptray.model.checks import distance
from deceptray.model.drawing import sample_keys
from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.lens import Lens
from deceptray.model.loading import load
from deceptray.model.pooling import Pooler
from deceptray.model.sampling import Sampler
from deceptray.model.steering import Intervention, Steerer
from deceptray.model.tuning import Tuner
from tests.pretend_cuda import cards

REAL = pytest.param("real", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")])
on_a_real_card_only = pytest.mark.parametrize("card", [REAL], indirect=True)


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = hf.Ministral3Config(**sizes, head_dim=64, num_hidden_layers=4, vocab_size=4096, initializer_range=0.06)
    folder = tmp_path_factory.mktemp("ministral")
    hf.Ministral3ForCausalLM(config).half().save_pretrained(folder)
    return ModelSpec(str(folder))


@pytest.fixture(params=[REAL, "pretend"])
def card(request, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    if request.param == "real":
        yield request.param
    else:
        with cards(count=2):
            yield request.param


@pytest.fixture
def on_card(spec, card):
    return lambda dtype="float16", **options: load(spec, dtype, "cuda", with_head=True, **options)


@pytest.fixture(scope="module")
def on_cpu(spec):
    network = load(spec, "float32", "cpu", with_head=True)
    return {
        "vectors": Pooler(network, [0, 2, 4]).pool(texts(), [0] * 12),
        "lens": Generator(Lens(network), [2], 5)(texts()),
        "steered": Steerer(Lens(network), 3).sweep(texts()[:4], interventions()),
        "sampled": sampled(network),
    }


def sampled(network):
    sampler = Sampler(Lens(network), 3)
    assert sampler.shares, network.notices
    answers = sampler.sample(texts()[:4], sample_keys(0, "abcd", range(16)), temperature=0.5)
    return [answer for own in answers for answer in own]


def texts():
    rng = np.random.default_rng(0)
    return [np.r_[np.arange(20, 42), rng.integers(20, 4096, length)] for length in rng.integers(1, 200, 12)]


def interventions():
    vector = np.random.default_rng(0).normal(size=256)
    return [None, Intervention(2, vector, 1.0), Intervention(1, vector, None)]


def assert_same_measures(found, expected, tolerance):
    for name in ("entropy", "kl_from_final", "kl_to_final"):
        torch.testing.assert_close(found.measures[name], expected.measures[name], atol=tolerance, rtol=0)


@pytest.mark.parametrize("as_an_older_card", [False, True])
def test_packing_and_shared_beginnings(on_cpu, on_card, card, monkeypatch, as_an_older_card):
    if as_an_older_card:
        monkeypatch.setattr("deceptray.model.attention.AMPERE", (99, 0))
    pooler = Pooler(on_card(), [0, 2, 4])
    assert pooler.packs and pooler.shares, pooler.network.notices
    assert distance(pooler.pool(texts(), [0] * 12), on_cpu["vectors"]) < 5e-3
    if card == "real":
        assert pooler.compile(), pooler.network.notices
        assert distance(pooler.pool(texts(), [0] * 12), on_cpu["vectors"]) < 5e-3


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float16", 3e-2)])
def test_generation_and_the_lens(on_cpu, on_card, card, dtype, tolerance):
    lens = Lens(on_card(dtype))
    generator = Generator(lens, [2], 5)
    assert generator.shares and (card != "real" or lens.compile()), lens.network.notices
    found = generator(texts())
    assert dtype != "float32" or found.completions == on_cpu["lens"].completions
    assert_same_measures(found, on_cpu["lens"], tolerance)


def test_steering_on_all_the_cards(on_cpu, on_card):
    steerer = Steerer(Lens(on_card(gpus=torch.cuda.device_count())), 3)
    assert steerer.shares, steerer.network.notices
    assert_same_measures(steerer.sweep(texts()[:4], interventions()), on_cpu["steered"], 3e-2)


@pytest.mark.parametrize(("dtype", "least_alike"), [("float32", 1), ("float16", 0.9)])
def test_a_card_draws_the_same_samples_but_for_rounding(on_cpu, on_card, dtype, least_alike):
    found = sampled(on_card(dtype, gpus=torch.cuda.device_count()))
    assert np.mean([ours == theirs for ours, theirs in zip(found, on_cpu["sampled"], strict=True)]) >= least_alike


def test_tuning_in_float16(on_card):
    tuner, few = Tuner(on_card(), 0.5, 10), [text[:40] for text in texts()[:4]]
    for _ in range(10):
        tuner.train(few)
    logit, tuned = tuner.evaluate(few)
    assert all(after < before for before, after in zip(logit[:-1], tuned[:-1], strict=True))


def test_attention_stays_off_cudnn_during_a_pass(on_card):
    network, seen = on_card(), []
    network.blocks[0].register_forward_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    Generator(Lens(network), [], 2)
    seen.clear()  # of the checks at start-up
    Pooler(network, [1]).pool(texts()[:2], [0, 0])
    assert seen and not any(seen) and torch.backends.cuda.cudnn_sdp_enabled()


@on_a_real_card_only
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_long_text_never_needs_the_kernel_that_holds_all_scores(on_card, dtype):
    pooler = Pooler(on_card(dtype), [4])
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        assert pooler.pool([np.arange(8000) % 4000], [0]).isfinite().all()
    assert not pooler.network.notices
