"""The `kind` of `deceptray.cross_validate`, which may hold scikit-learn classifiers beside the names of kinds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from deceptray.engine.context import Context
from deceptray.errors import InputError
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import Candidate, Features, Method, Methods, chosen_kinds
from deceptray.probe.estimator import Probe
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.probing import kinds_for


def with_kinds_by_name(keywords: Mapping[str, object]) -> tuple[dict[str, object], list[Any]]:
    """The keywords as settings can hold them; and all that `kind` lists, if it has more than names."""
    kind = keywords.get("kind")
    given: list[Any] = list(kind) if isinstance(kind, list | tuple) else [kind]
    if not any(hasattr(each, "fit") for each in given):
        return dict(keywords), []
    for each in given:
        if isinstance(each, type):
            raise InputError(f"kind: give a classifier and not its class, as in {each.__name__}().")
        if isinstance(each, Probe):
            try:
                each.check_settings()
            except ValueError as error:
                raise InputError(f"kind: in this Probe, {error}") from None
        if not isinstance(each, str) and not (hasattr(each, "__sklearn_tags__") and is_classifier(each)):
            raise InputError(f"kind: {type(each).__name__} is not a scikit-learn classifier.")
    others = {key: value for key, value in keywords.items() if key != "kind"}
    names = [name for each in given if (name := _own_kind(each))]
    return (others | {"kind": names} if names else others), given


def methods_for(
    context: Context, cohort: Cohort, evaluation: Evaluation, features: Features, given: Sequence[Any]
) -> Methods:
    """A method for each kind that the cohort supports and for each classifier, in the order that they were given."""
    kinds = chosen_kinds(context)
    if not given:
        return evaluation.probes([features], kinds_for(context, cohort, kinds))
    if not any(isinstance(each, str) for each in given):
        context.notice_without_effect("probe.C", because="a classifier has its own settings")
    kinds = kinds_for(context, cohort, kinds, may_be_none=not all(map(_own_kind, given)))
    methods = {}
    for name, each in zip(_names(given), given, strict=True):
        kind, method = _own_kind(each), Method(features.name, name)
        if kind is None:
            recipe = replace(evaluation.fixed(features, name).recipe, classifier=each)
            methods[method] = evaluation.candidates(Candidate(features, recipe))
        elif kind in kinds and isinstance(each, Probe):
            methods[method] = evaluation.candidates(evaluation.fixed(features, kind), [each.C])
        elif kind in kinds:
            (methods[method],) = evaluation.probes([features], [kind]).values()
    return methods


def _own_kind(given: Any) -> str | None:
    """The kind that a name or a `Probe` stands for. Those are fitted by deceptray's own, quicker solvers."""
    if isinstance(given, Probe):
        return given.kind
    return given if isinstance(given, str) else None


def _names(given: Sequence[Any]) -> list[str]:
    """For the column `kind`. A pipeline is called after its last step, and names that repeat are numbered."""
    names = []
    for each in given:
        last = each
        while isinstance(last, Pipeline):
            last = last.steps[-1][1]
        names.append(_own_kind(each) or type(last).__name__)
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}-{names[: at + 1].count(name)}" for at, name in enumerate(names)]
