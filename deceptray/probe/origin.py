"""Where a probe's vectors came from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Origin:
    """How some vectors were made. A probe means something only for vectors that were made as its own were."""

    model: str  # its name, with its adapter's if it has one
    revision: str  # what identifies the weights
    layer: int
    pooling: str
    span: str  # the part of a conversation that was pooled; a plain text counts as an `answer`
    fix_mistral_regex: bool | None  # which changes how texts are split into tokens
