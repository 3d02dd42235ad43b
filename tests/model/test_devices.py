"""The device is chosen by what torch can use. The cards here are described to torch, and are not there."""

import pytest
import torch

from deceptray import InputError
from deceptray.cluster.placement import device_here
from deceptray.model import attention
from deceptray.model.devices import has_kernels, why_no_cuda
from deceptray.model.identity import ModelSpec
from deceptray.model.loading import load

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
V100, T4, L4, H100 = (7, 0), (7, 5), (8, 9), (9, 0)


def install_card(monkeypatch, capability):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    answers = {"is_available": True, "device_count": 1, "get_arch_list": CUDA_13, "get_device_name": "card"}
    for name, answer in (answers | {"get_device_capability": capability}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize(
    ("card", "expected"), [(V100, False), (T4, True), (L4, True), ((10, 3), True), ((11, 0), False), ((13, 0), True)]
)
def test_which_cards_a_build_can_run_on(card, expected):
    assert has_kernels(card, CUDA_13) == expected


def test_a_card_with_kernels_is_taken_without_a_word(monkeypatch, capsys):
    install_card(monkeypatch, T4)
    assert why_no_cuda() is None and device_here("auto", gpus=1) == "cuda" and not capsys.readouterr().err
    assert device_here("cpu", gpus=1) == "cpu"


def test_a_card_without_kernels_is_named(monkeypatch, capsys, model):
    install_card(monkeypatch, V100)
    assert device_here("auto", gpus=1) == "cpu" and "has no kernels for the card" in capsys.readouterr().err
    with pytest.raises(InputError, match="has no kernels for the card"):
        device_here("cuda", gpus=1)
    with pytest.raises(InputError, match="A worker was given a GPU, but"):
        load(ModelSpec(name=model, revision=None), "float16", "cuda")


@pytest.mark.parametrize("card", [T4, H100])
def test_torch_accepts_the_call_of_each_cards_kernel(monkeypatch, card):
    """Tensors without data check the arguments and the shapes. The values are checked in test_gpu.py."""
    install_card(monkeypatch, card)
    query = torch.empty(1, 4, 7, 64, dtype=torch.float16, device="meta")
    key = torch.empty(1, 2, 12, 64, dtype=torch.float16, device="meta")
    queries, keys = (attention.bounds_of(lengths, torch.device("cpu")) for lengths in ([3, 4], [3, 9]))
    assert attention.fused(query, key, key, queries, keys, scale=None).shape == (1, 7, 4, 64)
