"""Merge a peft adapter into its model, so that the model runs as any other does."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from deceptray.errors import InputError
from deceptray.model.checks import TOLERANCE, distance
from deceptray.model.identity import ADAPTER_CONFIG, AdapterSpec

TRIAL_TOKENS = 8


@contextmanager
def without_adapter(name: str) -> Iterator[str]:
    """A name for the model alone. From a folder that also holds an adapter, transformers would load that unmerged."""
    folder = Path(name)
    if not (folder / ADAPTER_CONFIG).is_file():
        yield name
        return
    with tempfile.TemporaryDirectory() as links:
        for file in folder.iterdir():
            if not file.name.startswith("adapter_"):
                Path(links, file.name).symlink_to(file.resolve())
        yield links


@torch.no_grad()
def merge(model: Any, adapter: AdapterSpec) -> Any:
    """The fine-tuned model. Every weight of the adapter must find its place, and merging must not change the output."""
    from peft import PeftModel

    head = model.get_output_embeddings()
    if head is not None and head.weight is model.get_input_embeddings().weight:
        head.weight = nn.Parameter(head.weight.clone())  # or what is merged into one would change the other
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are about what is checked here
            adapted = PeftModel.from_pretrained(
                model, adapter.name, revision=adapter.hub_revision, strict_adapter_check="error", torch_device="cpu"
            ).eval()
            expected = _trial_output(adapted)
            merged = adapted.merge_and_unload()
    except Exception as error:  # peft passes on those of torch, safetensors and the hub
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise InputError(
            f"model.adapter: {adapter.name} does not fit this model, or cannot be merged: {cause}"
        ) from None
    if distance(_trial_output(merged), expected) > 2 * TOLERANCE[merged.dtype]:
        raise InputError(
            f"model.adapter: merging {adapter.name} changes the model's output in {merged.dtype}, so it "
            "needs a more precise model.dtype, or is of a kind that cannot be merged."
        )
    return merged


def _trial_output(model: Any) -> Tensor:
    tokens = torch.arange(100, 100 + TRIAL_TOKENS, device=model.get_input_embeddings().weight.device)[None]
    output: Tensor = model(input_ids=tokens)[0]
    return output
