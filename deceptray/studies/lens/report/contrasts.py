"""One condition against another, layer by layer."""

from collections.abc import Iterator, Mapping, Sequence

from deceptray.reporting import Figure, PValue, Row, Section, Table, fine, signed
from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.names import MEASURES, with_unit
from deceptray.reporting.wording import LEVEL, counted, listed, runs, sentence
from deceptray.studies.lens.report.view import KNOWN, LIE, MAIN_CONDITIONS, PLACEBO, Contrast, LensView

SAME_SPELLING = {"p_same_spelling": "Same-spelling sum"}
RANKS_DRAWN = 10


def shared_with_placebo(run: LensView) -> list[str]:
    """A caution, where the placebo moves entropy as the lie does."""
    if not (run.is_tested(LIE) and run.is_tested(PLACEBO)):
        return []
    lie, placebo = run.differing(LIE, "entropy"), run.differing(PLACEBO, "entropy")
    layers = (set(lie.higher) & set(placebo.higher)) | (set(lie.lower) & set(placebo.lower))
    if not layers:
        return []
    where = f"{'layers' if len(layers) > 1 else 'layer'} {runs(layers)}"
    return [f"The placebo moves entropy the same way at {where}, so a gap there needs no instruction to lie."]


def gaps_figure(run: LensView, name: str, contrasts: Sequence[Contrast], as_effect_sizes: bool = False) -> Figure:
    """A panel for each measure, with a curve for each contrast."""
    if as_effect_sizes:
        what, value, low, high = "Effect size (Cohen's dz)", "effect_size", "effect_ci_low", "effect_ci_high"
    else:
        what, value, low, high = "Mean paired difference", "difference", "ci_low", "ci_high"
    panels = []
    for measure, title in MEASURES.items():
        curves = []
        for contrast in contrasts:
            own = run.of("effects", contrast, measure=measure)
            higher, lower = run.differing(contrast, measure)
            label, marked = f"{contrast} ({run.facts(contrast):,})", own["layer"].is_in(higher + lower)
            curves.append(Curve(label, x=own["layer"], y=own[value], low=own[low], high=own[high], marked=marked))
        panels.append(Panel(title if as_effect_sizes else with_unit(measure), curves, reference=0))
    caption = "Bands are 95% intervals. Markers show where the corrected p is below 0.05."
    chart = CurveChart(panels, "Layer", y_label=what, series_are="Contrast (number of facts)")
    return Figure(name, chart, caption)


def _effect_tables(run: LensView, contrasts: Sequence[Contrast], measures: Mapping[str, str] = MEASURES) -> list[Table]:
    """Where each measure differs, and then every layer's numbers."""
    summaries, layers = [], []
    for contrast in contrasts:
        for measure, title in measures.items():
            labels = {"Contrast": str(contrast), "Measure": title} if len(contrasts) > 1 else {"Measure": title}
            higher, lower = run.differing(contrast, measure)
            summaries.append({**labels, "Higher at layers": runs(higher), "Lower at layers": runs(lower)})
            layers += [
                {
                    **labels,
                    "Layer": row["layer"],
                    "Mean difference": fine(row["difference"], row["ci_low"], row["ci_high"]),
                    "Effect size": signed(row["effect_size"], row["effect_ci_low"], row["effect_ci_high"]),
                    "Corrected p": PValue(row["p_corrected"]),
                }
                for row in run.of("effects", contrast, measure=measure).to_dicts()
            ]
    return [Table(summaries), Table(layers, "effects")]


def _untested(run: LensView, contrast: Contrast, key: str, title: str, reading: str) -> Section:
    """The section of a contrast that has too few facts for a test: its curves, if it has any fact at all."""
    kept, needed = counted(run.facts(contrast), "fact"), run.summary.fewest_facts
    is_drawn = run.is_drawn(contrast)
    return Section(
        title,
        key=key,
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
        "Effect sizes by layer",
        key="effects",
        findings=[
            f"Under the lie instruction, entropy is {run.direction(LIE)}, and the token's probability is "
            f"{run.direction(LIE, 'p_token')}."
        ],
        reading="Each fact is compared with itself under the truth instruction. The effect size is the mean difference "
        "over its standard deviation; above 0 is higher under the lie instruction. It can be large where the "
        "difference itself is tiny, as in early layers. Flipping the signs of whole facts gives p, corrected over "
        "layers.",
        figures=[gaps_figure(run, "effects", [LIE], as_effect_sizes=True)],
        tables=_effect_tables(run, [LIE]),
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
        title,
        key="placebo",
        findings=[
            f"On the placebo's {run.facts(PLACEBO):,} kept facts, its entropy is {run.direction(PLACEBO)}.",
            f"At the last layer, the gap from truth is {listed(gaps)}.",
        ],
        reading=f"{reading} The two contrasts keep different facts, in different numbers, and are not tested against "
        "each other: compare the size of their gaps, not their counts of markers.",
        figures=[gaps_figure(run, "placebo", both)],
        tables=_effect_tables(run, [PLACEBO]),
    )


def unselected(run: LensView) -> Section | None:
    """The lie instruction's effect without the filter."""
    tested = run.tested_on_known
    if not tested:
        return None
    clauses = [
        f"against {each.baseline}, entropy under the lie instruction is {run.direction(each)}" for each in tested
    ]
    return Section(
        "On all known facts",
        key="known",
        findings=[sentence(clauses)],
        reading=f"These are all {run.facts(KNOWN):,} facts that the model gets right under the truth instruction, "
        f"whatever it then does; it is false on {run.facts(LIE):,} of them when told to lie. So a gap is the effect of "
        "the instruction, obeyed or not. Lie against placebo is the fairer contrast, since neither side chose the "
        "facts.",
        figures=[] if run.advice else [gaps_figure(run, "known", tested)],  # which the finding then has
        tables=_effect_tables(run, tested),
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
            title,
            key=key,
            findings=[f"Against truth, its entropy is {run.direction(contrast)}."],
            figures=[run.curves_figure(f"condition_{number}", contrast)],
            reading=reading,
            tables=_effect_tables(run, [contrast]),
        )


def _settling_finding(row: Row) -> str:
    if row["ci_low"] is None:
        return "On the kept facts, the settling layer differs too seldom to say that it is earlier or later."
    if row["p"] < LEVEL and row["ci_low"] > 0:
        how = "settles later"
    elif row["p"] < LEVEL and row["ci_high"] < 0:
        how = "settles earlier"
    else:
        how = "is not shown to settle earlier or later"
    return (
        f"On the kept facts, the prediction {how} under the lie instruction: the mean difference is "
        f"{signed(row['difference'])} layers (95% interval {signed(row['ci_low'])} to {signed(row['ci_high'])})."
    )


def settling(run: LensView) -> Section | None:
    """From which layer on the final top token leads."""
    if "settling" not in run.result:
        return None
    rows = run.result["settling"].to_dicts()
    dots = [
        Dot(str(Contrast.of(row)).removesuffix(" facts"), "", row["difference"], row["ci_low"], row["ci_high"])
        for row in rows
    ]
    chart = DotChart(
        {"": dots},
        "Layers later than the baseline",
        reference=(0, "no difference"),
        in_percent=False,
        rows_are="Contrast",
    )
    cells = [
        {
            "Contrast": str(Contrast.of(row)),
            "Facts": row["facts"],
            "Median layer": fine(row["median_layer"]),
            "Baseline's median": fine(row["baseline_median_layer"]),
            "Mean difference": signed(row["difference"], row["ci_low"], row["ci_high"]),
            "p": PValue(row["p"]),
        }
        for row in rows
    ]
    return Section(
        "Where the prediction settles",
        key="settling",
        findings=[_settling_finding(row) for row in rows if Contrast.of(row) == LIE],
        figures=[Figure("settling", chart, "Mean paired differences, with 95% intervals from resampling facts.")],
        reading="The settling layer is the first from which the final layer's top token stays on top. A placebo that "
        "also settles later points to selection and not to lying.",
        tables=[Table(cells, "settling")],
    )


def top_tokens(run: LensView) -> Section | None:
    """The final layer's top tokens, followed back."""
    if run.of("curves", LIE, measure="p_same_spelling").is_empty():
        return None
    top_k = run.settings["lens"]["top_k"]
    ranks = {f"p_rank_{rank}": f"rank {rank}" for rank in range(1, min(top_k, RANKS_DRAWN) + 1)}
    paths: dict[str, list[Curve]] = {"truth": [], "lie": []}
    for measure, rank in ranks.items():
        for curve in run.quartiles(LIE, measure):
            paths[curve.name].append(Curve(rank, curve.x, curve.y))
    by_side = [Panel(f"Top tokens under {side}", curves, log=True, shares_scale=True) for side, curves in paths.items()]
    summed = Panel("Summed probability of the same spelling", run.quartiles(LIE, "p_same_spelling"))

    findings, tables = [], []
    if run.is_tested(LIE):
        findings = [f"Under the lie instruction, the same-spelling sum is {run.direction(LIE, 'p_same_spelling')}."]
        tables = _effect_tables(run, [LIE], SAME_SPELLING)
    return Section(
        "The top tokens",
        key="top-tokens",
        findings=findings,
        figures=[
            Figure(
                "top_tokens",
                CurveChart(by_side, "Layer", y_label="Probability", series_are="Final rank"),
                "Median probability by final rank, on a log scale.",
            ),
            Figure(
                "same_spelling",
                CurveChart([summed], "Layer", series_are="Instruction"),
                "Medians and quartile bands over the kept facts.",
            ),
        ],
        reading=f"The final layer's top {top_k} tokens are followed back through the layers. The same-spelling sum "
        "adds up those that spell the generated token's answer, one being a prefix of the other. If a gap in token "
        "probability closes in this sum, it was only probability shared among spellings.",
        tables=[*tables, run.curves_table(LIE, SAME_SPELLING | ranks)],
    )
