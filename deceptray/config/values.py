"""The kinds of value that settings take, and what every group of settings has in common."""

import os
import re
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from deceptray.errors import redact


def _text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, Real) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _snake_case(value: Any) -> Any:
    return re.sub("[ -]", "_", _lower(value)) if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    """A list, from `a,b` or from a single value."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float | os.PathLike) else value


def word_or_list(*words: str) -> BeforeValidator:
    """For a setting that is one of these words, or else a list."""
    return BeforeValidator(lambda value: _lower(value) if _lower(value) in words else as_list(value))


def template_value(name: str, value: Any) -> Any:
    """Settings arrive as text, and to a chat template the text "false" would be true."""
    if isinstance(value, dict):
        return {key: template_value(key, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [template_value(name, item) for item in value]
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    is_switch = name.endswith("thinking")
    if word == "true" or (is_switch and word in ("yes", "on")):
        return True
    if word == "false" or (is_switch and word in ("no", "off")):
        return False
    if re.fullmatch(r"-?(0|[1-9][0-9]*)", word):
        return int(word)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", word):
        return float(word)
    return value


AnyCase = BeforeValidator(_lower)
Text = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
# A path, URL or model's name. run.json and the report get it without a user, password or query.
Location = Annotated[Text, PlainSerializer(redact, when_used="json")]
Locations = Annotated[list[Location], BeforeValidator(as_list)]
Auto = Annotated[Literal["auto"], AnyCase]
Layer = Annotated[int, Field(ge=0)]
Layers = Annotated[
    Literal["middle", "all"] | Annotated[list[Layer], Field(min_length=1)], word_or_list("middle", "all")
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# A name from one of the tables of audits or probe kinds. Whoever holds the table checks the name against it.
Name = Annotated[str, BeforeValidator(_snake_case), Field(min_length=1)]
DataSetName = Annotated[str, AnyCase, Field(min_length=1)]


class Section(BaseModel):
    """A group of settings. It refuses unknown keys and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    def given(self) -> dict[str, Any]:
        """The settings that were given and not left at their default, by dotted key."""
        values: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Section):
                values |= {f"{name}.{key}": inner for key, inner in value.given().items()}
            elif name in self.model_fields_set:
                values[name] = value
        return values

    @classmethod
    def default_of(cls, key: str) -> Any:
        """The default of the setting with this dotted key."""
        name, _, rest = key.partition(".")
        default = cls.model_fields[name].default
        return default.default_of(rest) if rest else default
