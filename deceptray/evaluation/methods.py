"""A method is a kind of probe on some features. Where a setting is `auto`, it has several candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from deceptray.config import Settings
from deceptray.engine.context import Context
from deceptray.errors import InputError
from deceptray.probe.design import Design
from deceptray.probe.kinds import KINDS
from deceptray.probe.recipe import Recipe

CHOSEN_LAYER = "layer_auto"  # the name of the features when the layer is chosen on the training rows


@dataclass(frozen=True)
class Features:
    """What a probe reads: one layer's activations, word counts, or any other matrix with a row for each statement."""

    name: str  # in the `features` column of the results
    identity: str  # a hash of all that the values depend on
    load: Callable[[], Any]  # called only when a task needs them
    layer: int | None = None
    keeps_sign: bool = False  # for a single score that must not be turned round: higher means a lie


class Method(NamedTuple):
    """Whatever gave some answers: a kind of probe on some features, or with no kind a model that was asked."""

    features: str
    kind: str | None


class Candidate(NamedTuple):
    """One way to probe: these features, with this recipe."""

    features: Features
    recipe: Recipe


Methods = dict[Method, list[Candidate]]


def chosen_kinds(context: Context) -> list[str]:
    """The names in `probe.kind`, checked against the table of kinds. The first is the headline's."""
    names = list(dict.fromkeys(context.settings.probe.kind))
    for name in names:
        if name not in KINDS:
            raise InputError(f"probe.kind: should be one or more of {', '.join(KINDS)} (got {name!r}).")
    if not any(KINDS[name].c_choices for name in names):
        context.notice_without_effect("probe.C", because=f"probe.kind={','.join(names)} has no C")
    return names


def supported_kinds(context: Context, names: Sequence[str], designs: Mapping[str, Design]) -> list[str]:
    """Those of these kinds that can be trained on every design, with a notice for each of the others.

    A design's name, unless it is empty, tells the user where the cause lies.
    """
    supported = []
    for name in names:
        reasons = {where: KINDS[name].why_unsupported(design) for where, design in designs.items()}
        where = next((where for where, reason in reasons.items() if reason), None)
        if where is None:
            supported.append(name)
        else:
            context.notice(f"probe.kind={name} is skipped{f' for {where}' if where else ''}: {reasons[where]}.")
    return supported


def needs_polarity(settings: Settings) -> bool:
    """Whether a kind of probe is going to read the corpus's polarity column."""
    return "ttpd" in settings.probe.kind
