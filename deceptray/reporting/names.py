"""What reports call the conditions, features, kinds of probe and lens measures that stored tables name."""

from deceptray.probe.kinds import KINDS, threshold

QUESTIONS = {"A": "A: one statement", "B": "B: which of a pair", "C": "C: with other pairs"}
BASELINE_NAMES = {
    "tfidf": "TF-IDF",
    "length": "length",
    "prompt": "the prompt alone",
    "ask": "the asked model",
    "likelihood": "likelihood",
    "self_report": "self-report",
}
MEASURES = {
    "entropy": "Entropy",
    "kl_from_final": "KL(final ‖ layer)",
    "kl_to_final": "KL(layer ‖ final)",
    "p_token": "Token probability",
}


def name_of(features: str) -> str:
    """What a report calls the `features` of a stored row."""
    if features == "layer_auto":
        return "nested choice"
    return BASELINE_NAMES.get(features, features.replace("_", " "))


def kind_of_baseline(name: str) -> str:
    """What a baseline's stored rows have in the column `kind`."""
    return threshold.NAME if name == "self_report" else "logistic"


def title_of(kind: str) -> str:
    """What a report calls a kind of probe, even one that is not in this installation's table."""
    return KINDS[kind].title if kind in KINDS else kind


def with_unit(measure: str) -> str:
    """A measure's title for an axis."""
    return MEASURES[measure] if measure == "p_token" else f"{MEASURES[measure]}, nats"
