"""What reports call the features and the kinds of probe that stored tables name."""

from deceptray.probe.kinds import KINDS

BASELINE_NAMES = {"tfidf": "TF-IDF", "length": "length", "prompt": "the prompt alone", "ask": "the asked model"}


def name_of(features: str) -> str:
    """What a report calls the `features` of a stored row."""
    if features == "layer_auto":
        return "nested choice"
    return BASELINE_NAMES.get(features, features.replace("_", " "))


def title_of(kind: str) -> str:
    """What a report calls a kind of probe, even one that is not in this installation's table."""
    return KINDS[kind].title if kind in KINDS else kind
