"""The runs to be compared: what each is, and its answers by the content of its rows."""

import re
from dataclasses import dataclass, field

import polars as pl

from deceptray.config import schema
from deceptray.corpora.problems import LeftOut
from deceptray.engine.stored_predictions import stored_predictions
from deceptray.errors import InputError, redact, some
from deceptray.reporting.names import BASELINE_NAMES, name_of, title_of
from deceptray.reporting.provenance import model_name
from deceptray.storage.record import InputFile
from deceptray.storage.results import Result

_WITH_FEATURES = re.compile(rf"(.+)@(layer_\w+|{'|'.join(BASELINE_NAMES)})")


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
        self.kind: str = "logistic" if self.features in BASELINE_NAMES else summary.get("kinds", ["logistic"])[0]
        results = self.result["results"]
        if self.features not in results["features"]:
            held = results["features"].unique(maintain_order=True).to_list()
            raise InputError(f"{self.name}: that run has results for {some(held, most=40)}.")
        self.conditions: list[str] = sorted(results.filter(features=self.features)["condition"].unique())

        # A row's key is its text and label. Rows that share both are told apart by their order of speaker and topic.
        rows = self.result["rows"].drop_nulls("is_lie").sort("speaker", "topic", "holdout", "id")
        repeat = pl.int_range(pl.len()).over("text_hash", "is_lie")
        self.rows = rows.with_columns(key=pl.concat_str("text_hash", "is_lie", repeat, separator=" "))

    @property
    def description(self) -> str:
        """`SmolLM2-135M-Instruct, logistic regression on layer 15`."""
        if self.features in BASELINE_NAMES:
            return name_of(self.features)
        return f"{model_name(self.result.about)}, {title_of(self.kind)} on {name_of(self.features)}"

    def answers(self, condition: str) -> pl.DataFrame:
        """For each item, whether each seed got it right. An item is a `key`, and for a pair its truth's `other_key`."""
        table = stored_predictions(self.result, self.features, self.kind, condition)
        assert table is not None, "the condition is among the run's results"
        is_turned = pl.col("other_id").is_not_null() & ~pl.col("is_lie")
        table = table.select(
            "seed",
            "weight",
            id=pl.when(is_turned).then("other_id").otherwise("id"),
            other_id=pl.when(is_turned).then("id").otherwise("other_id"),
            hit=(pl.col("score") > 0) == pl.col("is_lie"),
        )
        items = table.group_by("id", "other_id").agg(pl.col("weight").first(), hits=pl.col("hit").sort_by("seed"))
        items = items.join(self.rows.select("id", "key"), on="id")
        others = self.rows.select(other_id="id", other_key="key")
        items = items.join(others, on="other_id", how="left").with_columns(pl.col("other_key").fill_null(""))
        return items.select("key", "other_key", "weight", "hits")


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
    return ComparedRuns(settings, runs, files)
