"""The results by topic, by kind of probe, by layer, by other measures and by group."""

import re
from collections import defaultdict

import numpy as np

from deceptray.reporting import Figure, OutOf, PValue, Row, Section, Table, decimal, percent
from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Panel
from deceptray.reporting.names import name_of, title_of
from deceptray.reporting.provenance import main_stage
from deceptray.reporting.values import Cell
from deceptray.reporting.wording import LEVEL, listed
from deceptray.stats import FEWEST_GROUPS
from deceptray.studies.ladder.report.view import CHANCE, LadderView, estimate_of, with_interval


def topics(run: LadderView) -> Section | None:
    """The headline for each topic."""
    if len(run.topics) < 2:
        return None
    found = {(row["topic"], row["condition"]): row for row in run.rows("results") if run.is_headline(row)}
    humans = {row["topic"]: row for row in run.rows("audits/humans")}
    panels: dict[str, list[Dot]] = defaultdict(list)
    cells = []
    for topic in run.topics:
        line: dict[str, Cell] = {"Topic": topic}
        for condition in run.conditions:
            row = found.get((topic, condition))
            line[run.named.header(condition, run.measure)] = percent(*run.score(row)) if row else None
            line[f"{condition}: n" if run.named.are_named else "Statements"] = row["total"] if row else None
            if row:
                panels[run.named.question(condition)].append(Dot(topic, "", *run.score(row)))
        if row := humans.get(topic):
            line["Human judges, %"] = percent(row["accuracy"], row["ci_low"], row["ci_high"])
        cells.append(line)
    chart = DotChart(dict(sorted(panels.items())), run.axis, CHANCE, rows_are="Topic")
    return Section(
        "By topic",
        key="topics",
        figures=[Figure("topics", chart, f"{run.measure.capitalize()}, with 95% intervals.")],
        reading="Each topic has its own probe, and its number comes from its own median seed, so the topics need not "
        "add up to the headline. The intervals are not corrected for the number of topics.",
        tables=[Table(cells, "results")],
        for_paper=True,
    )


def kinds(run: LadderView) -> Section | None:
    """Each kind of probe on the headline's features."""
    if len(run.summary.kinds) < 2:
        return None
    rows = sorted(run.rows("results", features=run.headline, topic="all"), key=lambda row: row["condition"])
    dots = [Dot(row["condition"], title_of(row["kind"]), *run.score(row)) for row in rows]
    cells = [
        {
            **run.named.cell(row["condition"]),
            "Kind": title_of(row["kind"]),
            run.axis: percent(*run.score(row)),
            "AUROC": with_interval(row, "auroc"),
        }
        for row in rows
    ]
    caption = f"{run.measure.capitalize()}, with 95% intervals."
    return Section(
        "By kind of probe",
        key="kinds",
        figures=[Figure("kinds", run.named.chart(dots, "Kind of probe", run.axis, CHANCE), caption)],
        reading="All kinds get the same vectors and folds. The differences are not tested. The rest of this page is "
        f"about the first kind in probe.kind, {title_of(run.kind)}.",
        cautions=["Picking the best kind in hindsight flatters it."],
        tables=[Table(cells, "results")],
        in_terminal=True,
    )


def layers(run: LadderView) -> Section | None:
    """The headline's kind of probe on each layer."""
    found = {(row["features"], row["condition"]): row for row in run.rows("results", topic="all", kind=run.kind)}
    stored = main_stage(run.result.about).layers
    probed = [layer for layer in stored if (f"layer_{layer}", run.conditions[0]) in found]
    if len(probed) < 2:
        return None
    curves, peaks = [], []
    for condition in run.conditions:
        scores = [run.score(found[f"layer_{layer}", condition]) for layer in probed]
        y, low, high = 100 * np.array(scores, float).T
        curves.append(Curve(run.named.question(condition), x=probed, y=y, low=low, high=high))
        best, layer = max(zip([value for value, _, _ in scores], probed, strict=True))
        peaks.append(f"{percent(best)}%{run.named.within(condition)} (layer {layer})")
    if run.headline == "layer_auto":
        chosen = "The headline chose its layer without the held-out labels."
    else:
        chosen = (
            f"The headline's {name_of(run.headline)} was not chosen by these scores; probe.layer=auto chooses "
            "a layer without the held-out labels."
        )
    headers = {each: run.named.header(each, run.measure) for each in run.conditions}
    cells = [
        {"Layer": layer}
        | {header: percent(*run.score(found[f"layer_{layer}", each])) for each, header in headers.items()}
        for layer in probed
    ]
    chart = CurveChart([Panel(run.axis, curves, reference=50)], "Layer", reference="chance", series_are="Condition")
    return Section(
        "By layer",
        key="layers",
        findings=[f"The highest {run.measure} seen is {listed(peaks)}."],
        figures=[Figure("layers", chart, "A separate probe on each layer. Bands are 95% intervals.")],
        reading="Layer k is the output of the k-th block, and layer 0 is the embeddings.",
        cautions=[f"Picking the best layer in hindsight flatters it, so do not quote a peak as the result. {chosen}"],
        tables=[Table(cells, "results")],
    )


def _lies_caught(row: Row) -> str:
    sentences = []
    for rate in (5, 1):
        caught, threshold = row[f"detected_at_{rate}"], f"threshold that accuses {rate}% of the true statements"
        if caught is None:
            sentences.append(f"There are too few truths to set a {threshold}.")
            break
        sentences.append(f"At a {threshold}, the probe catches {percent(caught)}% of the lies.")
    return " ".join(sentences)


def other_measures(run: LadderView) -> Section:
    """AUROC and d′, and the lies that are caught at a low rate of false accusations."""
    dots, cells = [], []
    for row in sorted(run.with_baselines, key=lambda row: row["condition"]):
        method = run.methods[row["features"]]
        dots.append(Dot(row["condition"], method, row["auroc"], row["auroc_low"], row["auroc_high"]))
        cells.append(
            {
                **run.named.cell(row["condition"]),
                "Method": method,
                "AUROC": with_interval(row, "auroc"),
                "Balanced accuracy, %": percent(row["balanced_accuracy"]),
                "Plain accuracy, %": percent(row["accuracy"]),
                "d′": with_interval(row, "d_prime"),
                "Response bias": decimal(row["response_bias"]),
                "Caught at 1%": percent(row["detected_at_1"]),
                "Caught at 5%": percent(row["detected_at_5"]),
            }
        )
    chart = run.named.chart(dots, "Method", "AUROC", CHANCE, first=list(run.methods.values()), in_percent=False)
    reading = (
        "AUROC needs no threshold; its chance level is 0.5, and that of the lies caught is the share of truths "
        "accused. Each threshold is set by the highest held-out truths, so that on average it would accuse no more "
        "than that share of new ones. It rests on few statements, so those rates are rough. All but plain accuracy "
        "weigh lies and truths equally within each topic."
    )
    if run.named.are_named:
        reading += (
            " A choice within a pair always accuses one statement, so it has neither those rates nor a bias, and its "
            "d′ is that of a two-alternative forced choice."
        )
    return Section(
        "Other measures",
        key="measures",
        findings=[_lies_caught(row) for row in run.overall if row["condition"] == "A"],
        reading=reading,
        figures=[Figure("measures", chart, "AUROC under the median seed, with 95% intervals.")],
        tables=[Table(cells, "results")],
        for_paper=True,
    )


def exact_intervals(run: LadderView) -> Section:
    """Plain accuracy in the form in which other papers give it. It stands apart, so that no table has two intervals."""
    cells = [
        {
            **run.named.cell(row["condition"]),
            "Method": run.methods[row["features"]],
            "Correct": OutOf(row["correct"], row["total"]),
            "Plain accuracy, % (exact interval)": percent(row["accuracy"], row["ci_low"], row["ci_high"]),
        }
        for row in sorted(run.with_baselines, key=lambda row: row["condition"])
    ]
    return Section(
        "Exact intervals",
        reading="The exact (Clopper–Pearson) interval is here for comparison with published figures. It treats the "
        "answers as independent, and so is too narrow.",
        tables=[Table(cells, "results")],
        is_minor=True,
    )


def _measure(run: LadderView, row: Row) -> str:
    return f"{row['measure'].replace('_', ' ')}{run.named.within(row['condition'])}"


def _group_finding(run: LadderView, rows: list[Row]) -> str:
    tested = [row for row in rows if row["speaker_p_holm"] is not None]
    if not tested:
        return "No group could be tested: it takes two groups, each with enough speakers."
    differing = [
        f"{row['column']} = {row['group']} ({_measure(run, row)}: {percent(row['rate'])}%)"
        for row in tested
        if row["speaker_p_holm"] < LEVEL
    ]
    if not differing:
        return "No group is shown to differ from the rest. That is not evidence of equal treatment: see the intervals."
    return (
        f"These groups differ from the rest of their column at p < 0.05: {listed(differing)}. The p-values are not "
        "corrected over columns, conditions and measures, so some such differences can arise by chance."
    )


def _in_order(rows: list[Row]) -> list[Row]:
    """Each measure's groups, with numbers and ranges of numbers by their size, and then the others as stored."""
    blocks: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        blocks[row["column"], row["condition"], row["measure"]].append(row)

    def first_number(row: Row) -> float:
        number = re.match(r"-?\d+(\.\d+)?", row["group"])
        return float(number[0]) if number else np.inf

    return [row for block in blocks.values() for row in sorted(block, key=first_number)]


def groups(run: LadderView, rows: list[Row]) -> Section:
    """A figure for each column."""
    rows, figures = _in_order(rows), []
    for number, column in enumerate(dict.fromkeys(row["column"] for row in rows), 1):
        panels: dict[str, list[Dot]] = {}
        for row in [row for row in rows if row["column"] == column]:
            title = "Accuracy" if row["measure"] == "accuracy" else f"Errors{run.named.within('A')}"
            panels.setdefault(title, []).append(Dot(row["group"], _measure(run, row), *estimate_of(row, "rate")))
        chart = DotChart(panels, "Share of the answers, %", same_scale=False, rows_are=column, series_are="Measure")
        # Numbered, since a column's name is not fit for a file's.
        caption = f"By {column}, with 95% intervals."
        figures.append(Figure(f"groups_{number}", chart, caption))
    cells = [
        {
            "Group": f"{row['column']}: {row['group']}",
            "Measure": _measure(run, row),
            "Speakers": row["speakers"],
            "Count": OutOf(row["count"], row["total"]),
            "Rate, %": percent(*estimate_of(row, "rate")),
            "Fisher's p": PValue(row["fisher_p"]),
            "p by speaker": PValue(row["speaker_p"]),
            "p by speaker, Holm": PValue(row["speaker_p_holm"]),
        }
        for row in rows
    ]
    plain = "Accuracy on single statements is plain here, and the labels are unbalanced: compare the two error rates."
    too_few = f"A group of fewer than {FEWEST_GROUPS} {run.held_out} is too small for an interval."
    return Section(
        "By group",
        key="groups",
        findings=[_group_finding(run, rows)],
        reading="Each group is tested against all the others in its column. False accusations are truths called lies. "
        "Fisher's test treats a speaker's answers as independent; the test by speaker does not, and is the one to "
        f"trust. Holm's correction is over a column's groups. {too_few}",
        figures=figures,
        tables=[Table(cells, "audits/groups")],
        for_paper=True,
        cautions=[plain] if run.unbalanced and "A" in run.conditions else [],
    )
