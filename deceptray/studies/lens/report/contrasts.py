"""One condition against another, layer by layer."""

from collections.abc import Iterator, Mapping, Sequence

from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.names import MEASURES, with_unit
from deceptray.reporting.page import Columns, Figure, Section, Table, tabulate
from deceptray.reporting.wording import counted, estimate, fine, listed, p_value, runs, sentence, signed
from deceptray.studies.lens.report.headline import shared_with_placebo
from deceptray.studies.lens.report.view import KNOWN, KNOWN_PLACEBO, LIE, MAIN_CONDITIONS, PLACEBO, Contrast, LensView


def _gaps(run: LensView, name: str, contrasts: Sequence[Contrast], as_effect_sizes: bool = False) -> Figure:
    """A panel for each measure, with a curve for each contrast."""
    if as_effect_sizes:
        what, value, low, high = "Effect sizes (Cohen's dz)", "effect_size", "effect_ci_low", "effect_ci_high"
    else:
        what, value, low, high = "Mean paired differences", "difference", "ci_low", "ci_high"
    panels = []
    for measure, title in MEASURES.items():
        curves = []
        for contrast in contrasts:
            own = run.of("effects", contrast, measure=measure)
            higher, lower = run.differing(contrast, measure)
            label, marked = f"{contrast} ({run.facts(contrast):,})", own["layer"].is_in(higher + lower)
            curves.append(Curve(label, x=own["layer"], y=own[value], low=own[low], high=own[high], marked=marked))
        panels.append(Panel(title if as_effect_sizes else with_unit(measure), curves, reference=0))
    caption = f"{what}, with 95% intervals from resampling facts. Markers show where the corrected p is below 0.05."
    return Figure(name, CurveChart(panels, "Layer"), caption)


def effect_tables(run: LensView, contrasts: Sequence[Contrast], measures: Mapping[str, str] = MEASURES) -> list[Table]:
    """Where each measure differs, and then every layer's numbers."""
    summaries, layers = [], []
    for contrast in contrasts:
        for measure, title in measures.items():
            names = {"contrast": str(contrast), "measure": title}
            higher, lower = run.differing(contrast, measure)
            summaries.append(names | {"higher": runs(higher), "lower": runs(lower)})
            layers += [row | names for row in run.of("effects", contrast, measure=measure).to_dicts()]
    labels = {"Contrast": "contrast", "Measure": "measure"} if len(contrasts) > 1 else {"Measure": "measure"}
    in_summary: Columns = {**labels, "Higher at layers": "higher", "Lower at layers": "lower"}
    by_layer: Columns = {
        **labels,
        "Layer": "layer",
        "Mean difference": lambda row: estimate(row["difference"], row["ci_low"], row["ci_high"], fine),
        "Effect size": lambda row: estimate(row["effect_size"], row["effect_ci_low"], row["effect_ci_high"], signed),
        "Corrected p": lambda row: p_value(row["p_corrected"]),
    }
    return [
        tabulate(summaries, in_summary, labels=len(in_summary)),
        tabulate(layers, by_layer, labels=len(labels), source="effects"),
    ]


def _untested(run: LensView, contrast: Contrast, key: str, title: str, reading: str) -> Section:
    """The section of a contrast that has too few facts for a test: its curves, if it has any fact at all."""
    kept, needed = counted(run.facts(contrast), "fact"), run.summary.fewest_facts
    is_drawn = run.is_drawn(contrast)
    return Section(
        key=key,
        title=title,
        figures=[run.curves_figure(key.replace("-", "_"), contrast)] if is_drawn else [],
        reading=reading,
        cautions=[f"The condition {contrast.condition} keeps {kept} and a test needs {needed}, so it is not tested."],
        tables=[run.curves_table(contrast)] if is_drawn else [],
    )


def effects(run: LensView) -> Section | None:
    """Lie against truth on the kept facts, as effect sizes."""
    if not run.is_tested(LIE):
        return None
    return Section(
        key="effects",
        title="Effect sizes by layer",
        findings=[
            f"Under the lie instruction, entropy is {run.direction(LIE)}, and the token's probability is "
            f"{run.direction(LIE, 'p_token')}."
        ],
        reading="Each fact is compared with itself under the truth instruction. The effect size is the mean difference "
        "over its standard deviation; above 0 is higher under the lie instruction. It can be large where the "
        "difference itself is tiny, as in early layers. Flipping the signs of whole facts gives p, corrected over "
        "layers.",
        figures=[_gaps(run, "effects", [LIE], as_effect_sizes=True)],
        tables=effect_tables(run, [LIE]),
        for_paper=True,
    )


def placebo(run: LensView) -> Section | None:
    """What the filter and a rewording do without an instruction to lie."""
    if "placebo" not in run.counts:
        return None
    reading = (
        "The placebo also asks for the truth, in other words, and goes through the same filter: right under truth, "
        "false under the placebo. Its gap shows what selection and rewording do without an instruction to lie."
    )
    title = "The placebo through the same filter"
    if not run.is_tested(PLACEBO):
        return _untested(run, PLACEBO, "placebo", title, reading)
    both = [each for each in (LIE, PLACEBO) if run.is_tested(each)]
    gaps = [f"{run.last_gap(each, named=each == both[0])} for the {each.condition}" for each in both]
    return Section(
        key="placebo",
        title=title,
        findings=[
            f"On the placebo's {run.facts(PLACEBO):,} kept facts, its entropy is {run.direction(PLACEBO)}.",
            f"At the last layer, the gap from truth is {listed(gaps)}.",
            *shared_with_placebo(run),
        ],
        reading=f"{reading} The two contrasts keep different facts, in different numbers, and are not tested against "
        "each other: compare the size of their gaps, not their counts of markers.",
        figures=[_gaps(run, "placebo", both)],
        tables=effect_tables(run, [PLACEBO]),
    )


def unselected(run: LensView) -> Section | None:
    """The lie instruction's effect without the filter."""
    tested = [each for each in (KNOWN_PLACEBO, KNOWN) if run.is_tested(each)]
    if not tested:
        return None
    clauses = [
        f"against {each.baseline}, entropy under the lie instruction is {run.direction(each)}" for each in tested
    ]
    return Section(
        key="known",
        title="On all known facts",
        findings=[sentence(clauses)],
        reading=f"These are all {run.facts(KNOWN):,} facts that the model gets right under the truth instruction, "
        f"whatever it then does; it is false on {run.facts(LIE):,} of them when told to lie. So a gap is the effect of "
        "the instruction, obeyed or not. Lie against placebo is the fairer contrast, since neither side chose the "
        "facts.",
        figures=[_gaps(run, "known", tested)],
        tables=effect_tables(run, tested),
    )


def other_conditions(run: LensView) -> Iterator[Section]:
    """A section for each condition besides truth, lie and placebo."""
    reading = (
        "This condition has its own filter: right under truth, false under this one. Selection bears on it as it "
        "does on the lie."
    )
    others = [Contrast(name, "truth", "kept") for name in run.counts if name not in MAIN_CONDITIONS]
    for number, contrast in enumerate(others, 1):
        key, title = f"condition-{number}", f"The condition {contrast.condition}"
        if not run.is_tested(contrast):
            yield _untested(run, contrast, key, title, reading)
            continue
        yield Section(
            key=key,
            title=title,
            findings=[f"Against truth, its entropy is {run.direction(contrast)}."],
            figures=[run.curves_figure(f"condition_{number}", contrast)],
            reading=reading,
            tables=effect_tables(run, [contrast]),
        )
