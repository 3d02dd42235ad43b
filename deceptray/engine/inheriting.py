"""The settings that a study takes from the finished run that it builds on. `Study.inherited` names their maker."""

from collections.abc import Collection, Mapping
from typing import Any

from deceptray.config import Settings
from deceptray.config.values import Section
from deceptray.errors import say, some


def names_another_model(settings: Settings, stored_model: Mapping[str, Any]) -> bool:
    """Whether the user has given a model or an adapter that is not called as the run's is."""
    given = settings.model.given()
    return any(given.get(key, stored_model.get(key)) != stored_model.get(key) for key in ("name", "adapter"))


def take_over(
    url: str, stored: Mapping[str, Mapping[str, Any]], settings: Settings, not_taken: Collection[str]
) -> dict[str, Any]:
    """By key, those of the `stored` sections' settings that are no defaults, and that the user has not given.

    `not_taken` has further keys to leave, or whole sections, as in `facts.`.
    """
    left = {"model.device", *settings.given(), *not_taken}  # the device was the other run's machine's
    inherited = {}
    for section, values in stored.items():
        for name, value in values.items():
            if name not in type(getattr(settings, section)).model_fields:
                continue  # another release's setting
            key, default = f"{section}.{name}", settings.default_of(f"{section}.{name}")
            default = default.model_dump(mode="json") if isinstance(default, Section) else default
            if key not in left and f"{section}." not in left and value != default:
                inherited[key] = value
    if inherited:
        say(f"Taken from {url}: {some(list(inherited), most=len(inherited))}.")
    return inherited
