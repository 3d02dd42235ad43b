"""The results by topic, by kind of probe, by layer and by other measures."""

import numpy as np

from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.names import QUESTIONS, name_of, title_of
from deceptray.reporting.page import Columns, Figure, Section, Table, tabulate
from deceptray.reporting.provenance import main_stage
from deceptray.reporting.wording import ABSENT, decimal, estimate, listed, percent
from deceptray.studies.ladder.report.view import CHANCE, LadderView, kind_of


def topics(run: LadderView) -> Section | None:
    """The headline for each topic."""
    if len(run.topics) < 2:
        return None
    found = {(row["topic"], row["condition"]): row for row in run.rows("results") if run.is_headline(row)}
    humans = {row["topic"]: row for row in run.rows("audits/humans")}
    panels: dict[str, list[Dot]] = {condition: [] for condition in run.conditions}
    cells = []
    for topic in run.topics:
        line = [topic]
        for condition in run.conditions:
            row = found.get((topic, condition))
            line.append(f"{run.shown(row)}, n = {row['total']:,}" if row else ABSENT)
            if row:
                panels[condition].append(Dot(topic, "", *run.score(row)))
        if humans:
            row = humans.get(topic)
            line.append(estimate(row["accuracy"], row["ci_low"], row["ci_high"]) if row else ABSENT)
        cells.append(line)
    headers = ["Topic", *(f"{condition}, %" for condition in run.conditions)]
    if humans:
        headers.append("Human judges, %")
    return Section(
        key="topics",
        title="By topic",
        figures=[Figure("topics", DotChart(panels, run.axis, CHANCE), f"{run.measure.capitalize()}, with {run.bars}.")],
        reading="Each topic has its own probe, and its number comes from its own median seed, so the topics need not "
        "add up to the headline. The intervals are not corrected for the number of topics.",
        tables=[Table(headers, cells, source="results")],
        for_paper=True,
    )


def kinds(run: LadderView) -> Section | None:
    """Each kind of probe on the headline's features."""
    if len(run.summary.kinds) < 2:
        return None
    rows = sorted(run.rows("results", features=run.headline, topic="all"), key=lambda row: row["condition"])
    dots = [Dot(QUESTIONS[row["condition"]], title_of(kind_of(row)), *run.score(row)) for row in rows]
    columns: Columns = {
        "Condition": "condition",
        "Kind": lambda row: title_of(kind_of(row)),
        run.axis: run.shown,
        "AUROC": lambda row: decimal(row["auroc"], 3),
    }
    caption = f"{run.measure.capitalize()}, with {run.bars}."
    return Section(
        key="kinds",
        title="By kind of probe",
        figures=[Figure("kinds", DotChart({"": dots}, run.axis, CHANCE), caption)],
        reading="All kinds get the same vectors and folds. The differences are not tested. The rest of this page is "
        f"about the first kind in probe.kind, {title_of(run.kind)}.",
        cautions=["Picking the best kind in hindsight flatters it."],
        tables=[tabulate(rows, columns, labels=2, source="results")],
    )


def layers(run: LadderView) -> Section | None:
    """The headline's kind of probe on each layer."""
    overall = [row for row in run.rows("results", topic="all") if kind_of(row) == run.kind]
    found = {(row["features"], row["condition"]): row for row in overall}
    stored = main_stage(run.result.about).layers
    probed = [layer for layer in stored if (f"layer_{layer}", run.conditions[0]) in found]
    if len(probed) < 2:
        return None
    curves, peaks = [], []
    for condition in run.conditions:
        scores = [run.score(found[f"layer_{layer}", condition]) for layer in probed]
        y, low, high = 100 * np.array(scores, float).T
        curves.append(Curve(QUESTIONS[condition], x=probed, y=y, low=low, high=high))
        best, layer = max(zip([score.value for score in scores], probed, strict=True))
        peaks.append(f"{percent(best)}% for {condition} (layer {layer})")
    if run.headline == "layer_auto":
        chosen = "The headline chose its layer without the held-out labels."
    else:
        chosen = (
            f"The headline's {name_of(run.headline)} was not chosen by these scores; probe.layer=auto chooses "
            "a layer without the held-out labels."
        )
    cells = [[str(k), *(run.shown(found[f"layer_{k}", condition]) for condition in run.conditions)] for k in probed]
    chart = CurveChart([Panel(run.axis, curves, reference=50)], "Layer", reference="chance")
    return Section(
        key="layers",
        title="By layer",
        findings=[f"The highest {run.measure} seen is {listed(peaks)}."],
        figures=[Figure("layers", chart, f"A separate probe on each layer. Bands are {run.bars}.")],
        reading="Layer k is the output of the k-th block, and layer 0 is the embeddings.",
        cautions=[f"Picking the best layer in hindsight flatters it, so do not quote a peak as the result. {chosen}"],
        tables=[Table(["Layer", *(f"{condition}, %" for condition in run.conditions)], cells, source="results")],
    )


def other_measures(run: LadderView) -> Section:
    """AUROC, and the lies that are caught at a low rate of false accusations."""
    rows = run.with_baselines
    dots = [Dot(f"{row['condition']}: AUROC × 100", run.methods[row["features"]], row["auroc"]) for row in rows]
    dots += [
        Dot(f"A: lies caught, {rate}% accused", run.methods[row["features"]], row[f"detected_at_{rate}"])
        for rate in (5, 1)
        for row in rows
        if row["condition"] == "A"
    ]
    findings = [
        f"With the threshold set to accuse at most 5% of the true statements, the probe catches "
        f"{percent(row['detected_at_5'])}% of the lies; at 1%, it catches {percent(row['detected_at_1'])}%."
        for row in run.overall
        if row["detected_at_5"] is not None
    ]
    columns: Columns = {
        "Condition": "condition",
        "Method": lambda row: run.methods[row["features"]],
        "AUROC": lambda row: decimal(row["auroc"], 3),
        "Balanced accuracy, %": lambda row: percent(row["balanced_accuracy"]),
        "Plain accuracy, %": lambda row: percent(row["accuracy"]),
        "d′": lambda row: decimal(row.get("d_prime")),
        "Response bias": lambda row: decimal(row.get("response_bias")),
        "Caught at 1%": lambda row: percent(row["detected_at_1"]),
        "Caught at 5%": lambda row: percent(row["detected_at_5"]),
    }
    chart = DotChart({"": dots}, "Percent", first=list(run.methods.values()))
    return Section(
        key="measures",
        title="Other measures",
        findings=findings,
        reading="AUROC needs no threshold; its chance level is 0.5, and that of the lies caught is the share of truths "
        "accused. The thresholds are set on the held-out answers themselves and rest on few statements, so those "
        "rates are rough and somewhat optimistic. A choice within a pair always accuses one statement, so it has "
        "neither those rates nor a bias, and its d′ is that of a two-alternative forced choice. All but "
        "plain accuracy weigh lies and truths equally within each topic.",
        figures=[Figure("measures", chart, "Point estimates, from the median seed.")],
        tables=[tabulate(sorted(rows, key=lambda row: row["condition"]), columns, labels=2, source="results")],
        for_paper=True,
    )
