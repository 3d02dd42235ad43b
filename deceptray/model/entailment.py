"""A model that says whether a premise entails a hypothesis, contradicts it, or does neither."""

import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from deceptray.errors import InputError, some
from deceptray.model.batching import padded_batches, run_splitting
from deceptray.model.hub import fetch_optional_files
from deceptray.model.identity import ModelSpec
from deceptray.model.quiet import quiet_transformers

CLASSES = ("entailment", "neutral", "contradiction")
MOST_TOKENS = 256  # of a pair. The longer of its two texts loses its end.
BATCH_TOKENS = 2048
PADDING_SLACK = 0.25


def _refusal(spec: ModelSpec, error: Exception) -> InputError:
    """Files that are missing, damaged or of another kind of model raise errors of many libraries."""
    reason = str(error).partition("\n")[0]
    return InputError(f"cannot load {spec.name}: {reason}")


@quiet_transformers()
def empty_classifier(spec: ModelSpec) -> Any:
    """The model without weights. Refuses one that lacks the three classes."""
    try:
        config = AutoConfig.from_pretrained(spec.name, **spec.hub_options)
        with torch.device("meta"):
            model = AutoModelForSequenceClassification.from_config(config, trust_remote_code=False)
    except Exception as error:
        raise _refusal(spec, error) from None
    if sorted(_class_names(config)) != sorted(CLASSES):
        raise InputError(f"{spec.name} is no entailment model, whose classes are {some(CLASSES)}.")
    return model


def _class_names(config: Any) -> list[str]:
    return [config.id2label[index].lower() for index in sorted(config.id2label)]


@quiet_transformers()
def load_tokenizer(spec: ModelSpec) -> Any:
    """The model's own tokenizer."""
    fetch_optional_files(spec.name, spec.revision)
    try:
        return AutoTokenizer.from_pretrained(spec.name, **spec.hub_options)
    except Exception as error:
        raise _refusal(spec, error) from None


def encode_pairs(tokenizer: Any, premises: Sequence[str], hypotheses: Sequence[str]) -> list[dict[str, list[int]]]:
    """Each pair's inputs. A text that spells a special token is read as plain text."""
    limit = min(MOST_TOKENS, tokenizer.model_max_length)
    encoded = tokenizer(list(premises), list(hypotheses), truncation=True, max_length=limit, split_special_tokens=True)
    return [dict(zip(encoded, own, strict=True)) for own in zip(*encoded.values(), strict=True)]


class EntailmentModel:
    """It runs in float32 on any device, so that a verdict does not depend on the machine."""

    @quiet_transformers()
    def __init__(self, spec: ModelSpec, device: str) -> None:
        try:
            self._model, report = AutoModelForSequenceClassification.from_pretrained(
                spec.name,
                **spec.hub_options,
                dtype=torch.float32,
                device_map=device,
                use_kernels=False,  # on CUDA, transformers would otherwise download code from the hub and run it
                output_loading_info=True,
            )
        except Exception as error:
            raise _refusal(spec, error) from None
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{spec.name} lacks weights that would be left random: {some(missing, most=3)}.")
        self._model.config.use_cache = False
        self._order = [_class_names(self._model.config).index(name) for name in CLASSES]
        self._device, self._threads = device, torch.get_num_threads()
        self._lock = threading.Lock()
        self._seconds = 0.0
        self.notices: list[str] = []

    def take_seconds(self) -> float:
        """How long calls have had the device since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def probabilities(self, pairs: Sequence[dict[str, list[int]]]) -> np.ndarray:
        """(pairs, CLASSES), for what `encode_pairs` gave."""
        lengths = [len(pair["input_ids"]) for pair in pairs]
        found = np.zeros((len(pairs), len(CLASSES)), np.float32)

        def classify(batch: list[int]) -> None:
            longest, inputs = max(lengths[row] for row in batch), {}
            for name in pairs[0]:
                filler = (self._model.config.pad_token_id or 0) if name == "input_ids" else 0
                padded = [pairs[row][name] + [filler] * (longest - lengths[row]) for row in batch]
                inputs[name] = torch.tensor(padded, device=self._device)
            found[batch] = self._model(**inputs).logits.softmax(-1).cpu().numpy()[:, self._order]

        with self._lock, quiet_transformers(), torch.no_grad():
            torch.set_num_threads(self._threads)  # a setting of each thread
            started = time.perf_counter()
            run_splitting(padded_batches(range(len(pairs)), lengths, BATCH_TOKENS, PADDING_SLACK), classify, lengths)
            self._seconds += time.perf_counter() - started
        return found
