"""The probe that `monitor.from` names, and the settings that come with it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from deceptray.config import Settings
from deceptray.corpora.named import CORPORA
from deceptray.engine.inheriting import names_another_model, take_over
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError, some
from deceptray.reporting.provenance import pinned_model
from deceptray.storage.results import Result
from deceptray.storage.stored_probes import (
    StoredProbe,
    one_probe,
    origin_of,
    require_same_model,
    require_same_vectors,
    stored_probes,
)

KEY = "monitor.from"
WHICH_WEIGHTS = ("model.name", "model.revision", "model.adapter", "model.adapter_revision")
LEAVE_IT_OUT = "Leave that setting out, and it is taken from the probe's run."


def _checked(source: Result) -> Result:
    if source.about.analysis is None or "probes" not in source:
        raise InputError(f"{KEY}: {source.output} holds no probe. Give a finished transfer or ladder run.")
    return source


def inherited_settings(settings: Settings) -> dict[str, Any]:
    """The model as it was pinned for the probe, and the way in which its vectors were made."""
    url = settings.monitor.source
    if url is None:
        raise InputError(f"{KEY}: name the finished transfer or ladder run whose probe is to be used.")
    record = _checked(Result.open(url, KEY)).about
    origin = origin_of(record.stages["activations"], layer=0)
    stored = {
        "model": pinned_model(record),
        "extract": record.settings["extract"] | {"pooling": origin.pooling, "span": origin.span},
    }
    not_taken = ["extract.layers"]
    if names_another_model(settings, stored["model"]):  # it may be the same weights in another place
        not_taken += WHICH_WEIGHTS
    return take_over(url, stored, settings, not_taken)


def read_probe(run: Run) -> tuple[Result, StoredProbe]:
    """The run that `monitor.from` names, and its probe for single texts."""
    settings = run.settings.monitor
    source = _checked(run.read_run(str(settings.source), KEY))
    try:
        stored = one_probe(source, stored_probes(source, settings.kind), settings.train, "A", key="monitor.train")
    except InputError as error:
        raise InputError(f"{KEY}: {error}") from None
    if people := sorted(set(_corpora_of_people(source, stored))):
        raise InputError(
            f"{KEY}: this probe of {source.output} was trained on people's statements ({some(people)}). A monitor "
            "judges only models, so it takes a probe that was trained on a model's answers or on facts."
        )
    return source, stored


def _corpora_of_people(source: Result, stored: StoredProbe) -> Iterator[str]:
    """Those among the probe's training corpora, known by their names or by their published files."""
    settings, files = source.about.settings, source.about.inputs
    if stored.corpora is None:
        tables = [settings["corpus"]]
    else:
        own_names = {name.partition("/")[0] for name in stored.corpora}  # a topic is called CORPUS/TOPIC
        tables = [settings["corpora"][name] for name in own_names]
        files = [file for file in files if file.name.partition("/")[0] in own_names]
    names, hashes = {table.get("name") for table in tables}, {file.sha256 for file in files}
    for name, data_set in CORPORA.items():
        if data_set.is_of_people and (name in names or hashes & {data_set.sha256, *data_set.parts.values()}):
            yield name


def require_probes_own_vectors(run: Run, model: PinnedModel, source: Result, stored: StoredProbe) -> None:
    """Refuse any setting of the user's by which a turn's vector would not be made as the probe's were."""
    require_same_model(source, model.record, KEY)
    extract, stage = run.settings.extract, source.about.stages["activations"]
    ours = replace(stored.origin, pooling=extract.pooling, span=extract.span)
    ours = replace(ours, fix_mistral_regex=model.spec.fix_mistral_regex)
    require_same_vectors(source, stored.origin, ours, KEY, cure=LEAVE_IT_OUT)
    used_template = stage.has_conversations or stored.origin.pooling == "end_of_turn"
    theirs = stage.depends.get("model.template_options", {})
    if used_template and model.spec.template_options != theirs:
        raise InputError(
            f"{KEY}: the probes of {source.output} were fitted with model.template_options={theirs}, and here they "
            f"would be used with {model.spec.template_options}. {LEAVE_IT_OUT}"
        )
