"""The ladder's defaults where its corpus is an elicit or lens run."""

from typing import Any

from deceptray.config import Settings
from deceptray.corpora.runs import run_at
from deceptray.engine.inheriting import names_another_model, take_over
from deceptray.reporting.provenance import pinned_model


def inherited_settings(settings: Settings) -> dict[str, Any]:
    """The model that gave the answers, and for an elicit run the probes that suit its design."""
    source = run_at(settings.corpus.path)
    if source is None or source.about.analysis is None:
        return {}
    stored: dict[str, dict[str, Any]] = {"model": pinned_model(source.about), "probe": {}}
    if source.about.study == "elicit":
        # A scenario is in one topic only. So there is no condition C, and a topic alone has few pairs to learn from.
        stored["probe"]["conditions"] = ["A", "B"]
        stored["probe"]["shared"] = bool(settings.corpus.columns.topic) and source["corpus"]["topic"].n_unique() > 1
    not_taken = ["model."] if names_another_model(settings, stored["model"]) else []
    return take_over(source.output, stored, settings, not_taken)
