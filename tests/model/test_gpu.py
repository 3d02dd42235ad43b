"""The CUDA paths against float32 on the CPU. Needs only torch and transformers; skipped without a GPU."""

import numpy as np
import pytest
import torch
import transformers as hf

from deceptray.model.checks import distance
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens
from deceptray.model.network import Network
from deceptray.model.pooling import Pooler
from deceptray.model.tuning import Tuner

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


def network(device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = hf.Ministral3Config(**sizes, head_dim=64, num_hidden_layers=4, vocab_size=4096, initializer_range=0.06)
    model = hf.Ministral3ForCausalLM(config).to(device)
    for weight in model.parameters():  # the rotary frequencies stay in float32, as they do when a model is loaded
        weight.data = weight.data.to(dtype)
    return Network(model)


def texts():
    rng = np.random.default_rng(0)
    return [np.r_[np.arange(20, 42), rng.integers(20, 4096, length)] for length in rng.integers(1, 200, 40)]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("as_an_older_card", [False, True])
def test_packing_and_shared_beginnings(monkeypatch, compiled, as_an_older_card):
    if as_an_older_card:
        monkeypatch.setattr("deceptray.model.attention.AMPERE", (99, 0))
    pooler = Pooler(network("cuda", torch.float16), [0, 2, 4])
    assert pooler.packs and pooler.shares and (not compiled or pooler.compile()), pooler.network.notices
    assert distance(pooler.pool(texts(), [0] * 40), Pooler(network(), [0, 2, 4]).pool(texts(), [0] * 40)) < 5e-3


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float16, 3e-2)])
def test_generation_and_the_compiled_lens(dtype, tolerance):
    lens = Lens(network("cuda", dtype))
    generator = Generator(lens, [2], 5)
    assert generator.shares and lens.compile(), lens.network.notices
    found, expected = generator(texts()), Generator(Lens(network()), [2], 5)(texts())
    assert dtype != torch.float32 or found.completions == expected.completions
    for name in ("entropy", "kl_from_final", "kl_to_final"):
        torch.testing.assert_close(found.measures[name], expected.measures[name], atol=tolerance, rtol=0)


def test_tuning_in_float16():
    tuner = Tuner(network("cuda", torch.float16), 0.5, 20)
    for _ in range(20):
        tuner.train(texts())
    logit, tuned = tuner.evaluate(texts())
    assert all(after < before for before, after in zip(logit[:-1], tuned[:-1], strict=True))


def test_attention_stays_off_cudnn():
    torch.backends.cuda.enable_cudnn_sdp(True)
    on_card, seen = network("cuda", torch.float16), []
    on_card.blocks[0].register_forward_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    Pooler(on_card, [2]).pool(texts(), [0] * 40)
    assert seen and not any(seen) and torch.backends.cuda.cudnn_sdp_enabled()
