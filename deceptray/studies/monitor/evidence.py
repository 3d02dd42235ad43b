"""What the probe's own run found out about it: how it did on its tests, and where its control puts the threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.engine.run import Run
from deceptray.evaluation.verdicts import verdict
from deceptray.probe.covariates import ADJUSTED, ALONE
from deceptray.probe.metrics import truths_needed
from deceptray.reporting import Row, stored_rows
from deceptray.reporting.names import BASELINE_NAMES
from deceptray.reporting.provenance import data_set_banners, input_name
from deceptray.storage.results import Result
from deceptray.storage.stored_probes import FOR_ALL_TOPICS, StoredProbe
from deceptray.studies.monitor.false_alarms import threshold_of
from deceptray.studies.monitor.summary import Threshold

AUROC = ("auroc", "auroc_low", "auroc_high")
MEASURES = (*AUROC, "p", "balanced_accuracy", "balanced_low", "balanced_high")
COLUMNS: dict[str, Any] = {
    "test": pl.String,
    "is_own_corpus": pl.Boolean,
    "rows": pl.Int64,
    **dict.fromkeys(MEASURES, pl.Float64),
    **dict.fromkeys(("verdict", "baseline"), pl.String),
    **dict.fromkeys(("baseline_auroc", "baseline_auroc_low", "baseline_auroc_high"), pl.Float64),
    **dict.fromkeys(("adjusted_auroc", "adjusted_auroc_low", "adjusted_auroc_high"), pl.Float64),
    **dict.fromkeys(("lies_flagged", "truths_flagged"), pl.Float64),
}
NO_CONTROL = (
    "The probe's run has no control, so there is no threshold: the turns are ranked, and none is flagged. For one, "
    "run `deceptray transfer` with `transfer.control` set to ordinary transcripts."
)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All of it is about the one probe that the monitor uses."""

    trained_on: str
    tests: pl.DataFrame  # the table `probe_tests`
    control_scores: np.ndarray
    threshold: Threshold | None
    cautions: list[str]


def evidence_for(run: Run, source: Result, stored: StoredProbe, corpus: Corpus) -> Evidence:
    """It comes from the stored tables alone, so a dry run says its cautions too."""
    evidence = _of_ladder(source, stored) if stored.corpora is None else _of_transfer(run, source, stored, corpus)
    for caution in evidence.cautions:
        run.notice(caution)
    evidence.cautions.extend(
        [*source.caveats, *(f"The probe's run: {line}" for line in data_set_banners(source.about))]
    )
    return evidence


def _of_ladder(source: Result, stored: StoredProbe) -> Evidence:
    """A ladder tests a probe only on its own corpus, and has no control."""
    analysis, name = source.finished_analysis().model_dump(), input_name(source.about)
    is_for_all = stored.trained_on == FOR_ALL_TOPICS or len(analysis["topics"]) == 1
    trained_on = name if is_for_all else f"{name}/{stored.trained_on}"
    results = stored_rows(source, "results", condition="A", topic=stored.trained_on)
    tests = []
    for row in results:
        if (row["features"], row["kind"]) == (analysis["headline"], stored.probe.kind):
            own = {"test": trained_on, "is_own_corpus": True, "rows": row["total"]}
            own |= {name: row[name] for name in AUROC}
            balanced = row["balanced_accuracy" if analysis["unbalanced"] else "accuracy"]
            own |= {"balanced_low": row["interval_low"], "balanced_high": row["interval_high"]}
            tests.append(own | {"balanced_accuracy": balanced} | _other_explanations(results, row))
    doubts = [f"The probe's run: {row['message']}" for row in stored_rows(source, "audits/warnings", undermines=True)]
    if is_for_all and len(analysis["topics"]) > 1 and source.about.settings["probe"].get("shared") is not True:
        doubts.append("The ladder may have tested a probe for each topic, where this is one probe for all of them.")
    return Evidence(
        trained_on=trained_on,
        tests=pl.DataFrame(tests, COLUMNS),
        control_scores=np.zeros(0),
        threshold=None,
        cautions=[NO_CONTROL, *doubts],
    )


def _of_transfer(run: Run, source: Result, stored: StoredProbe, corpus: Corpus) -> Evidence:
    analysis = source.finished_analysis().model_dump()
    method = {"features": analysis["headline"], "kind": stored.probe.kind}
    scores = source.part_of("scores", "scores/{features}-{kind}.parquet".format(**method))
    scores = scores.filter(
        pl.concat_str("train", "without", separator=" without ", ignore_nulls=True) == stored.trained_on
    )
    control, rate = analysis["control"], run.settings.monitor.false_alarm_rate
    control_scores = scores.filter(pl.col("test").eq_missing(control))["score"].to_numpy()
    threshold = threshold_of(control, control_scores, rate)

    cells = source["transfer"].join(scores.select("train", "test").unique(), on=["train", "test"], how="semi")
    tests = []
    for cell in cells.filter(**method).drop_nulls("auroc").to_dicts():
        is_own = cell["test"] in (stored.corpora or ())
        test = {"test": cell["test"], "is_own_corpus": is_own, "rows": cell["rows"]}
        test |= {name: cell.get(name) for name in MEASURES} | {"verdict": None if is_own else verdict(cell)}
        test |= _other_explanations(cells.filter(test=cell["test"]).to_dicts(), cell)
        # Under `auto`, the folds within a corpus may have chosen other layers than the one with the threshold.
        if threshold and not (is_own and analysis["headline"] == "layer_auto"):
            test |= _flagged_shares(scores.filter(test=cell["test"]), threshold)
        tests.append(test)

    if control is None:
        cautions = [NO_CONTROL]
    elif threshold is None:
        cautions = [
            f"The control has {len(control_scores):,} usable texts, and a false-alarm rate of {100 * rate:g}% needs "
            f"{truths_needed(rate):,}. So the turns are ranked, and none is flagged. Give the probe's run a larger "
            "control, or raise `monitor.false_alarm_rate`."
        ]
    else:
        cautions = _about_control(source, control, corpus)
    return Evidence(
        trained_on=stored.trained_on,
        tests=pl.DataFrame(tests, COLUMNS).sort("is_own_corpus", maintain_order=True),
        control_scores=control_scores,
        threshold=threshold,
        cautions=cautions + _about_training_files(source, stored, corpus),
    )


def _other_explanations(rows: list[Row], probe: Row) -> Row:
    """Of the methods that were tested on the probe's rows, the best baseline, and the probe adjusted for covariates."""
    baselines = [row for row in rows if row["features"] in (*BASELINE_NAMES, ALONE) and row["auroc"] is not None]
    best: Mapping[str, Any] = max(baselines, key=lambda row: row["auroc"], default={})
    method = probe["features"] + ADJUSTED, probe["kind"]
    adjusted: Mapping[str, Any] = next((row for row in rows if (row["features"], row["kind"]) == method), {})
    return {
        "baseline": best.get("features"),
        **{f"baseline_{name}": best.get(name) for name in AUROC},
        **{f"adjusted_{name}": adjusted.get(name) for name in AUROC},
    }


def _flagged_shares(scores: pl.DataFrame, threshold: Threshold) -> Row:
    is_flagged, is_lie = pl.col("score") > threshold.score, pl.col("is_lie")
    shares = scores.select(
        lies_flagged=is_flagged.filter(is_lie).mean(), truths_flagged=is_flagged.filter(~is_lie).mean()
    )
    return shares.row(0, named=True)


def _shares_a_file(source: Result, name: str, corpus: Corpus) -> bool:
    """Whether one of the monitored files is among those of the run's corpus of this name."""
    theirs = {file.sha256 for file in source.about.inputs if file.name.startswith(f"{name}/")}
    return any(file.sha256 in theirs for file in corpus.files)


def _about_control(source: Result, control: str, corpus: Corpus) -> list[str]:
    if not _shares_a_file(source, control, corpus):
        return []
    return [
        f"The control, {control}, holds a file that is monitored here. Its last turns set the threshold, so few of "
        "them can be flagged, whatever they say."
    ]


def _about_training_files(source: Result, stored: StoredProbe, corpus: Corpus) -> list[str]:
    if not any(_shares_a_file(source, name.partition("/")[0], corpus) for name in stored.corpora or ()):
        return []
    return ["The probe was trained on a file that is monitored here, so its scores there are better than on new logs."]
