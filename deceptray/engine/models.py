"""The driver's view of a model: its identity and shape, taken from the record whenever that is possible."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from deceptray.config import schema
from deceptray.errors import InputError
from deceptray.model.identity import ModelSpec, pin
from deceptray.storage.record import Record

if TYPE_CHECKING:
    from deceptray.model.tokens import Encoder


class PinnedModel:
    def __init__(self, settings: schema.Model, stored: Record, with_head: bool, key: str = "model.name") -> None:
        self.settings, self.with_head = settings, with_head
        self.record = pin(str(settings.name), settings.revision, stored, key)
        revision = None if "stamp" in self.record else self.record["revision"]
        self.spec = ModelSpec(
            name=self.record["name"],
            revision=revision,
            trust_remote_code=settings.trust_remote_code,
            fix_mistral_regex=settings.fix_mistral_regex,
            template_options=settings.template_options,
        )
        if stored.get("revision") == self.record["revision"]:
            self.record = stored | self.record
        else:
            from deceptray.model.structure import shape_of, skeleton

            skeleton(self.spec, self._config, with_head)  # refuses what cannot do the job
            self.record |= vars(shape_of(self._config))

    @cached_property
    def _config(self) -> Any:
        from deceptray.model.structure import read_config

        return read_config(self.spec)

    @cached_property
    def encoder(self) -> "Encoder":
        from deceptray.model.structure import is_encoder
        from deceptray.model.tokens import Encoder

        encoder = Encoder(self.spec, keeps_suffix=is_encoder(self._config))
        self.record["tokenizer"] = encoder.describe() | {"fix_mistral_regex": self.spec.fix_mistral_regex}
        return encoder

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

        return parameter_count(self.spec, self._config, self.record["blocks"], self.with_head)

    def layers(self, wanted: str | Sequence[int], key: str = "extract.layers") -> list[int]:
        blocks = self.record["blocks"]
        if isinstance(wanted, str):
            return [blocks // 2] if wanted == "middle" else list(range(blocks + 1))
        if max(wanted) > blocks:
            raise InputError(f"{key}: {self.settings.name} has layers 0 to {blocks}, not {max(wanted)}.")
        return sorted(set(wanted))

    def dtype_on(self, device: str) -> str:
        from deceptray.model.structure import auto_dtype

        return auto_dtype(device) if self.settings.dtype == "auto" else self.settings.dtype

    def weight_bytes(self, depth: int) -> int:
        """In the dtype that was asked for; half precision for `auto`."""
        from deceptray.model.structure import weight_bytes

        return weight_bytes(self.spec, self._config, depth, self.with_head, self.dtype_on("cuda"))
