"""The driver's view of a model. torch and transformers take seconds to import, so each method does that itself."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from deceptray.config import schema
from deceptray.errors import InputError
from deceptray.model.identity import Weights
from deceptray.model.weights import find_model
from deceptray.storage.record import AdapterRecord, ModelRecord

if TYPE_CHECKING:
    from deceptray.model.tokens import Encoder

# Raise this with a fix that changes what every pass of some models gives, and say which in `corrected_shards.py`.
RUNNER_VERSION = 2
WEIGHTS_PER_SQUARED_WIDTH = 12  # in a block: 4 for attention and 8 for the MLP


class PinnedModel:
    """A model tied to exact weights, with its shape and tokenizer. The weights themselves are never loaded here.

    `stored` is what an earlier run recorded. While it holds, the shape comes from there and nothing heavy is imported.
    `with_head` says that the model must predict tokens, and `key` is the setting that named it, for messages.
    """

    def __init__(
        self, settings: schema.Model, stored: ModelRecord | None, with_head: bool, key: str = "model.name"
    ) -> None:
        self.settings = settings
        self.with_head = with_head
        earlier = [each for each in (stored, stored and stored.adapter) if each]
        self.spec, weights, adapter = find_model(
            settings.name,
            revision=settings.revision,
            adapter=settings.adapter,
            adapter_revision=settings.adapter_revision,
            trust_remote_code=settings.trust_remote_code,
            fix_mistral_regex=None if settings.fix_mistral_regex == "auto" else settings.fix_mistral_regex,
            template_options=settings.template_options,
            known=[Weights(each.name, each.revision, each.stamp) for each in earlier],
            key=key,
        )
        if with_head and self.spec.adapter and not self.spec.adapter.has_head:
            raise InputError(
                f"{self.spec.adapter.name} was trained on the model without its head, so it predicts no tokens."
            )
        if stored and stored.revision == weights.revision:
            self.record = stored.model_copy(update=asdict(weights))
        else:
            from deceptray.model.quantization import quantization_of
            from deceptray.model.structure import shape_of, skeleton

            skeleton(self.spec, self._config, with_head)  # refuses a model that cannot do the job
            self.record = ModelRecord(**asdict(weights), **asdict(shape_of(self._config)))
            if quantization := quantization_of(self._config):
                self.record.quantization = quantization.name
        self.record.runner = RUNNER_VERSION
        self.record.adapter = AdapterRecord(**asdict(adapter)) if adapter else None

    @cached_property
    def _config(self) -> Any:
        from deceptray.model.structure import read_config

        return read_config(self.spec)

    @cached_property
    def encoder(self) -> "Encoder":
        """The model's tokenizer and chat template."""
        from deceptray.model.structure import is_encoder
        from deceptray.model.tokens import Encoder

        return Encoder(self.spec, keeps_suffix=is_encoder(self._config))

    def require_head(self, needed_by: str) -> None:
        """Refuse an encoder. `needed_by` names what has to predict tokens."""
        from deceptray.model.structure import is_encoder

        if is_encoder(self._config):
            raise InputError(
                f"model.name: {self.spec.name} is an encoder, which predicts no next token. For {needed_by}, use a "
                "decoder-only language model."
            )

    def record_tokenizer(self) -> None:
        """Note in the record how texts are being tokenised."""
        self.record.tokenizer = self.encoder.describe() | {"fix_mistral_regex": self.spec.fix_mistral_regex}

    @cached_property
    def _embedded_tokens(self) -> int:
        """How many tokens the model has embeddings for. A tokenizer may have more."""
        adapter = self.spec.adapter
        if adapter is None:
            return self.record.vocabulary
        from deceptray.model.adapters import saved_vocabulary
        from deceptray.model.structure import skeleton

        return saved_vocabulary(adapter, skeleton(self.spec, self._config, adapter.has_head)) or self.record.vocabulary

    def require_embedded(self, tokens: np.ndarray, where: str) -> None:
        """Refuse a text with a token that the model cannot look up. `where` names its row."""
        if len(tokens) and tokens.max() >= self._embedded_tokens:
            token = self.encoder.tokenizer.convert_ids_to_tokens(int(tokens.max()))
            raise InputError(
                f"{where}: the tokenizer has the token {token!r}, but {self.record.full_name} has no embedding for it. "
                "Take it out of the text, or use the tokenizer that the model was trained with."
            )

    def is_free_to_widen(self, dtype: str | None) -> bool:
        """Whether work that has overflowed in this dtype may be done again in another."""
        return self.settings.dtype == "auto" and dtype == "float16"

    def fits_context(self, tokens: int) -> bool:
        """Whether the model can read this many tokens at once."""
        return self.record.context is None or tokens <= self.record.context

    def ignores_later_tokens(self, first: int, length: int) -> bool:
        """Whether the `first` tokens of a text of this length have the activations that they would have alone."""
        from deceptray.model.attention import rescales_beyond

        return not self._mixes_tokens and not first <= rescales_beyond(self._config.get_text_config()) < length

    @cached_property
    def _mixes_tokens(self) -> bool:
        from deceptray.model.quantization import quantization_of
        from deceptray.model.structure import is_encoder

        quantization = quantization_of(self._config)
        return is_encoder(self._config) or (quantization is not None and quantization.mixes_texts)

    def unused_template_options(self) -> list[str]:
        """The names in `model.template_options` that change nothing for this model."""
        if not self.spec.template_options:
            return []
        chat = self.encoder.chat
        return chat.unused_options() if chat else list(self.spec.template_options)

    def own_stop_tokens(self) -> list[int]:
        """The tokens at which the model's generation config stops."""
        from deceptray.model.generation import own_stop_tokens
        from deceptray.model.structure import read_generation_config

        return own_stop_tokens(read_generation_config(self.spec, self._config))

    def parameter_count(self) -> int:
        """How many weights the whole model has."""
        from deceptray.model.structure import parameter_count

        return parameter_count(self.spec, self._config, self.record.blocks, self.with_head)

    def flop_per_token(self, depth: int) -> int:
        """About what a token costs in the first `depth` blocks, if they have the usual proportions."""
        return 2 * WEIGHTS_PER_SQUARED_WIDTH * depth * self.record.width**2

    def layers(self, wanted: str | Sequence[int], key: str = "extract.layers") -> list[int]:
        """The layer numbers that `middle`, `all` or a list stands for. `key` is the setting, for messages."""
        blocks = self.record.blocks
        if isinstance(wanted, str):
            return [blocks // 2] if wanted == "middle" else list(range(blocks + 1))
        if max(wanted) > blocks:
            raise InputError(f"{key}: {self.record.name} has layers 0 to {blocks}, not {max(wanted)}.")
        return sorted(set(wanted))

    def dtype_on(self, device: str) -> str:
        """`model.dtype`, with `auto` settled for this device."""
        from deceptray.model.structure import auto_dtype

        return auto_dtype(device) if self.settings.dtype == "auto" else self.settings.dtype

    def weight_bytes(self, depth: int) -> int:
        """The memory that the first `depth` blocks need in the dtype that was asked for; half precision for `auto`."""
        from deceptray.model.loading import weight_bytes

        return weight_bytes(self.spec, self._config, depth, self.with_head, self.dtype_on("cuda"))
