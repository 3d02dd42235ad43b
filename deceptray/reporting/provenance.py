"""Where a run's numbers came from, and what a reader needs to run it again."""

from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from deceptray.corpora.named import CORPORA, FACTS
from deceptray.errors import redact, some
from deceptray.prompting.prompts import Template
from deceptray.reporting.parts import Report, Section, Table
from deceptray.storage.record import RunRecord, StageRecord
from deceptray.storage.results import Result


def main_stage(record: RunRecord) -> StageRecord:
    """The stage of the model that is studied, which is the first."""
    return next(iter(record.stages.values()))


def model_name(record: RunRecord) -> str:
    """The studied model's name, without its owner or folder."""
    model = main_stage(record).model
    names = [model.name, model.adapter.name] if model.adapter else [model.name]
    return " with ".join(dict.fromkeys(name.rstrip("/").rpartition("/")[2] for name in names))


def _input_settings(record: RunRecord) -> list[dict[str, Any]]:
    """The settings of each corpus, or table of facts or scenarios, that the run read."""
    settings = record.settings
    return [settings[name] for name in ("corpus", "facts", "scenarios") if name in settings] + [
        *settings.get("corpora", {}).values()
    ]


def input_name(record: RunRecord) -> str:
    """The data set's name, or else its files'."""
    return _input_settings(record)[0]["name"] or some([file.name for file in record.inputs], most=2)


def data_set_banners(record: RunRecord) -> list[str]:
    """What the run's named data sets ask to have said."""
    data_sets = FACTS if "facts" in record.settings else CORPORA
    used = [data_sets[each["name"]] for each in _input_settings(record) if each["name"] in data_sets]
    return [each.banner for each in used if each.banner]


def banners(result: Result, report: Report) -> list[str]:
    """What stands above any result: what its data sets ask to have said, the study's own, and an old run's caveats."""
    found = [*data_set_banners(result.about), *report.banners, *result.caveats]
    if result.caveats:
        found.append("Where this report explains a method, it describes today's.")
    return list(dict.fromkeys(found))


def pinned_model(record: RunRecord) -> dict[str, Any]:
    """The run's settings under `model`, with the revisions pinned to those that were used."""
    settings, model = dict(record.settings["model"]), main_stage(record).model
    if adapter := model.adapter:  # however it was named
        revision = None if adapter.stamp else adapter.revision
        names = {"name": redact(model.name), "adapter": redact(adapter.name)}
        settings |= names | {"revision": None, "adapter_revision": revision}
    if not model.is_folder:  # a folder has a fingerprint, which is no revision to ask for
        settings["revision"] = model.revision
    return settings


def settings_yaml(record: RunRecord) -> str:
    """The run's settings, with the model's revision and dtype pinned to those that were used."""
    settings = record.as_json()["settings"]
    settings["model"] = pinned_model(record) | {"dtype": main_stage(record).dtype or settings["model"]["dtype"]}
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=100)


def template_listings(templates: Mapping[str, Template]) -> dict[str, str]:
    """Each condition's prompt, for a report's `listings`."""
    listings = {}
    for name, template in templates.items():
        if not isinstance(template, str):
            template = "\n".join(f"[{turn['role']}] {turn['content']}" for turn in template)
        listings[f"Template: {name}"] = template
    return listings


def _circumstances(record: RunRecord) -> Iterator[tuple[str, str]]:
    for name, stage in record.stages.items():
        model = stage.model
        if stage is not main_stage(record) and model.weights == main_stage(record).model.weights:
            continue
        title = "Model" if stage is main_stage(record) else f"The `{name}` stage's model"
        yield title, f"{redact(model.name)}: {model.blocks} blocks of width {model.width:,}"
        yield f"{title}'s revision", model.revision
        if model.adapter:
            yield f"{title}'s adapter", f"{redact(model.adapter.name)} at {model.adapter.revision}"
        if model.quantization:
            yield f"{title}'s quantization", model.quantization
        yield f"{title}'s dtype", f"{stage.dtype} on {stage.device or 'an unrecorded device'}"
        if lens := stage.depends.get("lens.path"):
            yield "Tuned lens", lens
    yield "Versions", ", ".join(f"{name} {version}" for name, version in record.versions.items())
    yield "Rows left out", f"{sum(entry.count for entry in record.left_out.values()):,}"


def reproduction(record: RunRecord, listings: Mapping[str, str], said: str) -> Section:
    """A report's last section. `listings` are shown after the settings, and `said` is all the page's other prose."""
    circumstances = [{"What": what, "Value": value} for what, value in _circumstances(record)]
    if record.credit and record.credit not in said:
        circumstances.append({"What": "Credit", "Value": record.credit})
    inputs = Table(
        [{"Input file": redact(file.name), "SHA-256": file.sha256, "Rows": file.rows} for file in record.inputs]
    )
    left_out = []
    for why, entry in record.left_out.items():
        where = some([f"{file} row {row}" for file, row in entry.rows], total=entry.count)
        left_out.append({"Left out because": why, "Where": where, "Rows": entry.count})
    notices = list(record.analysis.notices) if record.analysis else []
    for stage in record.stages.values():
        notices += stage.notices
    noticed = Table(
        [{"Notices during the run": redact(notice)} for notice in dict.fromkeys(notices) if notice not in said]
    )
    was_in_memory = any(not each["name"] and not each["path"] for each in _input_settings(record))
    return Section(
        "To reproduce this run",
        key="reproduce",
        findings=[
            f"Save the settings below as run.yaml and run: deceptray {record.study} run.yaml output=ANOTHER_FOLDER.",
            "The model's dtype, and its revision if it came from the hub, are pinned to those used.",
            "Other hardware can change the vectors within rounding, and so move a few answers.",
        ],
        cautions=["The input was a table in memory, so add a path to these settings."] if was_in_memory else [],
        tables=[Table(circumstances), inputs, Table(left_out), noticed],
        listings={"Settings": settings_yaml(record), **listings},
    )
