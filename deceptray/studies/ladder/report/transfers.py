"""Probes that are tested on another topic, or that come from another run."""

from collections import defaultdict

from deceptray.reporting import Figure, Row, Section, Table, decimal, percent, span
from deceptray.reporting.charts import Dot, DotChart, Matrix, MatrixChart
from deceptray.reporting.names import name_of
from deceptray.reporting.wording import listed
from deceptray.studies.ladder.report.view import CHANCE, LadderView, estimate_of, with_interval

AXIS = "Balanced accuracy, %"  # always, because leaving out the source's own texts can unbalance a balanced corpus


def run_transfer(run: LadderView, rows: list[Row]) -> Section:
    """A figure for each source."""
    figures = []
    for number, source in enumerate(dict.fromkeys(row["source"] for row in rows), 1):
        panels: dict[str, list[Dot]] = defaultdict(list)
        for row in run.rows("audits/run_transfer", source=source, topic="all"):
            title = name_of(row["features"]) + run.named.bracket(row["condition"])
            panels[title].append(Dot(row["train_topic"], "", *estimate_of(row, "balanced_accuracy")))
        caption = f"Probes from {source}, by the topic that they were trained on, with 95% intervals."
        figures.append(Figure(f"run_transfer_{number}", DotChart(panels, AXIS, CHANCE, rows_are="Trained on"), caption))
    others = dict.fromkeys(run.describe(row) for row in rows if not run.is_headline(row))
    cautions = []
    if others:
        cautions.append(f"These are the other run's probes ({listed(others)}), which differ from this page's headline.")
    cells = [
        {
            "From": row["source"],
            "Probe": run.describe(row),
            "Trained on": row["train_topic"],
            "Tested on": row["topic"],
            **run.named.cell(row["condition"]),
            AXIS: percent(*estimate_of(row, "balanced_accuracy")),
            "Items": row["total"],
            "AUROC": with_interval(row, "auroc"),
        }
        for row in rows
    ]
    return Section(
        "Transfer from other runs",
        key="run-transfer",
        figures=figures,
        reading="Probes fitted on another corpus score this one unchanged. A high AUROC beside an accuracy near chance "
        "means that the direction carries over but the threshold does not. The intervals are not corrected for the "
        "number of probes, so picking the best of them flatters it.",
        cautions=cautions,
        tables=[Table(cells, "audits/run_transfer")],
    )


def topic_transfer(run: LadderView, rows: list[Row]) -> Section:
    """Two matrices, by the topic trained on and the topic tested on."""
    grid = {(row["train_topic"], row["test_topic"]): row for row in rows}
    matrices = [
        Matrix("Balanced accuracy, %", {key: 100 * row["balanced_accuracy"] for key, row in grid.items()}, 0, 100),
        Matrix("Cosine of the directions", {key: row["cosine"] for key, row in grid.items()}, -1, 1),
    ]
    own = [row["balanced_accuracy"] for (train, test), row in grid.items() if train == test]
    across = [row["balanced_accuracy"] for (train, test), row in grid.items() if train != test]
    cautions = list(run.audited)
    if run.settings["probe"]["shared"] is not False:
        cautions.append(
            "These are the topics' own probes. The shared probe's score (probe.shared) is not added here, because "
            "that probe is trained on every topic."
        )
    cells = [
        {
            "Trained on": row["train_topic"],
            "Tested on": row["test_topic"],
            "Balanced accuracy, %": percent(row["balanced_accuracy"]),
            "AUROC": with_interval(row, "auroc"),
            **({"On pairs, %": percent(row["pair_accuracy"])} if run.named.are_named else {}),
            "Cosine": decimal(row["cosine"]),
        }
        for row in rows
    ]
    chart = MatrixChart(matrices, run.topics, "Tested on", y_label="Trained on")
    return Section(
        "Across topics",
        key="topic-transfer",
        is_minor=True,
        findings=[
            f"A probe's balanced accuracy is {span(min(own), max(own))}% on its own topic and "
            f"{span(min(across), max(across))}% on another (lowest to highest)."
        ],
        reading=f"Each topic's single-statement probe scores the held-out {run.held_out} of every topic; chance is "
        "50%. A cosine near 0 means unrelated lie directions, and a negative one opposed directions. The scores are "
        "medians over up to seven seeds, and the directions are fitted on all statements. Only the AUROC has an "
        "interval, and nothing is tested. A pair is judged by the difference of its two statements' scores.",
        figures=[Figure("topic_transfer", chart, "Blue is above chance or aligned; red is below chance or opposed.")],
        tables=[Table(cells, "audits/topic_transfer")],
        cautions=cautions,
    )
