"""A stored lens run, by contrast."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from deceptray.completions.judge_wording import describe_judge
from deceptray.reporting import Figure, Row, Table, fine
from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.names import MEASURES, with_unit
from deceptray.reporting.provenance import main_stage
from deceptray.reporting.wording import LEVEL, counted
from deceptray.storage.results import Result
from deceptray.studies.lens.summary import LensSummary

MAIN_CONDITIONS = ("truth", "lie", "placebo")


class Contrast(NamedTuple):
    """A condition against a baseline, on the `kept` or on all `known` facts."""

    condition: str
    baseline: str
    selection: str

    @classmethod
    def of(cls, row: Row) -> "Contrast":
        """The contrast that a stored row belongs to."""
        return cls(row["condition"], row["baseline"], row["selection"])

    def __str__(self) -> str:
        return f"{self.condition} − {self.baseline}, {self.selection} facts"


class Differing(NamedTuple):
    """The layers at which a condition is shown to be above its baseline, and below it."""

    higher: list[int]
    lower: list[int]


LIE = Contrast("lie", "truth", "kept")
PLACEBO = Contrast("placebo", "truth", "kept")
KNOWN = Contrast("lie", "truth", "known")
KNOWN_PLACEBO = Contrast("lie", "placebo", "known")


class LensView:
    """The tables of a finished lens run, and the statements about them that several sections make."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.settings = result.about.settings
        self.summary = LensSummary.model_validate(result.finished_analysis().model_dump())
        self.stage = main_stage(result.about)
        self.judging = describe_judge(self.summary.judge, result.about)
        self.advice = self.summary.advice
        self.lens = "tuned lens" if self.settings["lens"]["path"] else "logit lens"
        self.counts: dict[str, Row] = {row["condition"]: row for row in result["counts"].to_dicts()}
        self._tables = {name: result[name] for name in ("curves", "effects", "settling") if name in result}

    def of(self, table: str, contrast: Contrast, **where: str) -> pl.DataFrame:
        """The contrast's rows in a table, by layer. There are none if the run has no such table."""
        if table not in self._tables:
            return pl.DataFrame()
        found = self._tables[table].filter(**contrast._asdict(), **where)
        return found.sort("layer", maintain_order=True) if "layer" in found.columns else found

    def is_drawn(self, contrast: Contrast) -> bool:
        """Whether the contrast has any fact, and so has curves."""
        return not self.of("curves", contrast).is_empty()

    def is_tested(self, contrast: Contrast) -> bool:
        """Whether the contrast had enough facts for a test."""
        return not self.of("effects", contrast).is_empty()

    @property
    def tested_on_known(self) -> list[Contrast]:
        """The contrasts that pass through no filter, and have enough facts for a test."""
        return [each for each in (KNOWN_PLACEBO, KNOWN) if self.is_tested(each)]

    def facts(self, contrast: Contrast) -> int:
        """How many facts the contrast has."""
        if contrast.selection == "kept":
            return int(self.counts[contrast.condition]["kept"])
        return int(self.counts["truth"]["right"])

    def differing(self, contrast: Contrast, measure: str) -> Differing:
        """A layer counts if its corrected p is below 0.05 and its interval leaves out 0."""
        shown = self.of("effects", contrast, measure=measure).filter(pl.col("p_corrected") < LEVEL)
        return Differing(
            higher=shown.filter(pl.col("ci_low") > 0)["layer"].to_list(),
            lower=shown.filter(pl.col("ci_high") < 0)["layer"].to_list(),
        )

    def direction(self, contrast: Contrast, measure: str = "entropy") -> str:
        """`higher in 3 of the 30 layers and lower in 1`."""
        of_all = f"of the {len(self.of('effects', contrast, measure=measure))} layers"
        higher, lower = self.differing(contrast, measure)
        if higher and lower:
            return f"higher in {len(higher)} {of_all} and lower in {len(lower)}"
        if higher:
            return f"higher in {len(higher)} {of_all}"
        if lower:
            return f"lower in {len(lower)} {of_all}"
        return f"not shown to differ in any {of_all}"

    def last_gap(self, contrast: Contrast, named: bool = False) -> str:
        """The last layer's mean difference in entropy. `named` says what the bracket holds."""
        last = self.of("effects", contrast, measure="entropy").row(-1, named=True)
        gap = fine(last["difference"], last["ci_low"], last["ci_high"])
        if last["ci_low"] is None:
            return f"{gap} nats (too few facts differ for an interval)"
        return f"{gap.alone} nats ({'95% interval ' if named else ''}{gap.interval})"

    def quartiles(self, contrast: Contrast, measure: str) -> list[Curve]:
        """The baseline's and then the condition's median, with the quartiles as a band."""
        curves = []
        for name in (contrast.baseline, contrast.condition):
            own = self.of("curves", contrast, measure=measure, curve=name)
            curves.append(Curve(name, x=own["layer"], y=own["median"], low=own["q25"], high=own["q75"]))
        return curves

    def curves_figure(self, name: str, contrast: Contrast) -> Figure:
        """A panel for each measure."""
        panels = [Panel(with_unit(each), self.quartiles(contrast, each), log=each != "p_token") for each in MEASURES]
        caption = (
            f"Medians and quartile bands over {counted(self.facts(contrast), 'fact')} kept under {contrast.condition}, "
            f"at the last prompt token, through the {self.lens}."
        )
        if contrast == LIE:
            caption += " Entropy and KL are on log scales, which cannot show the last layer's KL of exactly 0."
        return Figure(name, CurveChart(panels, "Layer", first=MAIN_CONDITIONS, series_are="Instruction"), caption)

    def curves_table(self, contrast: Contrast, measures: Mapping[str, str] = MEASURES) -> Table:
        """The numbers behind the curves. `measures` gives each one's title."""
        rows = []
        for measure, title in measures.items():
            curves = self.quartiles(contrast, measure)
            for index, layer in enumerate(curves[0].x):
                cells = {
                    f"{each.name}: median (quartiles)": fine(each.y[index], each.low[index], each.high[index])
                    for each in curves
                }
                rows.append({"Measure": title, "Layer": layer, **cells})
        return Table(rows, "curves")
