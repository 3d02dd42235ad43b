"""The runs to be compared: what each is, and its held-out answers."""

import re
from dataclasses import dataclass, field

import polars as pl

from deceptray.config import schema
from deceptray.corpora.problems import LeftOut
from deceptray.engine import model_baselines
from deceptray.engine.stored_predictions import stored_predictions
from deceptray.errors import InputError, redact, some
from deceptray.probe.covariates import ALONE
from deceptray.reporting.methods import describe_model
from deceptray.reporting.names import BASELINE_NAMES, kind_of_baseline, name_of, title_of
from deceptray.reporting.provenance import main_stage
from deceptray.storage.record import InputFile, StageRecord
from deceptray.storage.results import Result

_NO_PROBES = (ALONE, *BASELINE_NAMES)
_WITH_FEATURES = re.compile(rf"(.+)@(layer_\w+|{'|'.join(_NO_PROBES)})")


class ComparedRun:
    """One method of a finished ladder run. `name` is the word that the user gave for it."""

    def __init__(self, word: str) -> None:
        named = _WITH_FEATURES.fullmatch(word)
        self.name = redact(word).rstrip("/")
        self.result = Result.open(named[1] if named else word)
        if self.result.about.study != "ladder":
            raise InputError(f"{self.name} is a {self.result.about.study} run. Only ladder runs can be compared.")
        summary = self.result.finished_analysis().model_dump()
        self.is_unbalanced: bool = summary["unbalanced"]
        self.features: str = named[2] if named else summary["headline"]
        self.kind: str = kind_of_baseline(self.features) if self.features in _NO_PROBES else summary["kinds"][0]
        results = self.result["results"]
        if self.features not in results["features"]:
            held = results["features"].unique(maintain_order=True).to_list()
            raise InputError(f"{self.name}: that run has results for {some(held, most=40)}.")
        self.conditions: list[str] = sorted(results.filter(features=self.features)["condition"].unique())

        self.rows = self.result["rows"].drop_nulls("is_lie").sort("speaker", "topic", "holdout", "id")

    def doubts(self) -> list[str]:
        """What the run's own report says against its result."""
        found = list(self.result.caveats)
        if "audits/warnings" in self.result:
            warnings = self.result["audits/warnings"]
            found += [row["message"] for row in warnings.iter_rows(named=True) if row["undermines"]]
        if "audits/target_matching" in self.result and self.result["audits/target_matching"]["flagged"].any():
            found.append("Its condition C may be recognising who is described, and not who lies.")
        return [f"{self.name}: {doubt}" for doubt in found]

    @property
    def stage(self) -> StageRecord | None:
        """The pass of a model that this method rests on. Counting words needs none."""
        if self.features == "ask":
            return self.result.about.stages["ask"]
        if self.features in model_baselines.MODEL_BASELINES:
            return self.result.about.stages[model_baselines.STAGE]
        return None if self.features in _NO_PROBES else main_stage(self.result.about)

    @property
    def description(self) -> str:
        """`logistic regression on layer 15 of MODEL (30 layers, float32, revision 12fd25f)`."""
        method = name_of(self.features)
        if self.stage is None:
            return method
        method = f"{method}," if self.features in BASELINE_NAMES else f"{title_of(self.kind)} on {method} of"
        return f"{method} {describe_model(self.stage)}"

    def answers(self, condition: str) -> pl.DataFrame:
        """For each item, whether each seed got it right. A pair is its lie's `id` and its truth's `other_id`."""
        table = stored_predictions(self.result, self.features, self.kind, condition)
        assert table is not None, "the condition is among the run's results"
        is_turned = pl.col("other_id").is_not_null() & ~pl.col("is_lie")
        table = table.select(
            "seed",
            id=pl.when(is_turned).then("other_id").otherwise("id"),
            other_id=pl.when(is_turned).then("id").otherwise("other_id"),
            hit=(pl.col("score") > 0) == pl.col("is_lie"),
        )
        return table.group_by("id", "other_id").agg(hits=pl.col("hit").sort_by("seed"))


@dataclass
class ComparedRuns:
    """The input of `deceptray compare`, in the form that the engine records."""

    settings: schema.Compare
    runs: list[ComparedRun]
    files: list[InputFile]
    section: str = "compare"
    credit: str | None = None
    left_out: LeftOut = field(default_factory=LeftOut)
    notices: list[str] = field(default_factory=list)


def open_runs(settings: schema.Compare) -> ComparedRuns:
    """Each run stands in the record with the hash of all that its results follow from."""
    if len(settings.runs) < 2:
        raise InputError("Name two or more finished ladder runs, as in: deceptray compare runs/small runs/large")
    runs = [ComparedRun(word) for word in settings.runs]
    for index, run in enumerate(runs):
        if any((run.result.output, run.features) == (each.result.output, each.features) for each in runs[:index]):
            raise InputError(f"{run.name} is named twice.")
    files = [InputFile(name=run.name, sha256=run.result.finished_analysis().key, rows=len(run.rows)) for run in runs]
    return ComparedRuns(settings, runs, files, notices=_differing_dtypes(runs))


def _differing_dtypes(runs: list[ComparedRun]) -> list[str]:
    dtypes = {run.name: run.stage.dtype for run in runs if run.stage}
    if len(set(dtypes.values())) < 2:
        return []
    each = ", ".join(f"{name} in {dtype}" for name, dtype in dtypes.items())
    return [
        f"The models ran in different dtypes ({each}), which alone can change answers. Set model.dtype to rule it out."
    ]
