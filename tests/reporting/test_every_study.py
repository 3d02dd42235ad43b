"""What a reader may expect of every study's report, in the terminal, on the page and in the figures."""

import contextlib
import re
import shutil
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import deceptray
from deceptray import cli
from deceptray.reporting import Section, Table, page, terminal
from deceptray.reporting.charts import CurveChart, DotChart, MatrixChart, ScatterChart
from deceptray.reporting.repeats import without_repeats
from deceptray.reporting.values import Number
from deceptray.studies import STUDIES
from tests import released, reports
from tests.studies.elicit import wired

WITH_A_PAGE = [name for name, study in STUDIES.items() if study.has_page]
OF_A_ALONE = ["ladder of A", "compare of A"]
A_LETTER = re.compile(r"\b(?:[Cc]onditions?|in|for|only) [ABC]\b|\([ABC][,)]|\b[ABC](?::|'s|, %)|^[ABC]$|\bCondition\b")
FEWEST_WORDS = 8  # of a sentence that counts as a message


def undrawn(sections):
    return {f"figures/{figure.name}.svg": b"" for section in sections for figure in section.figures}


@pytest.fixture(scope="module", autouse=True)
def without_drawing():
    """The charts are read as they are described. tests/reporting/test_drawing.py shows that their words are drawn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_figure_files", undrawn)
        patch.setattr(page, "_phone_images", lambda found: {Path(name).stem: "" for name in undrawn(found)})
        yield


@pytest.fixture(scope="module")
def runs(today, tmp_path_factory, without_drawing):
    """One of each study, and a ladder and a comparison that have only condition A."""
    folder, quick = tmp_path_factory.mktemp("every"), {"cluster.in_process": True}
    found = {name: today(name) for name in ("ladder", "lens", "transfer", "steer", "compare")}
    single = shutil.copytree(found["ladder"].output, folder / "single")
    with contextlib.chdir(Path(found["ladder"].output).parent):
        probe = {"conditions": "A", "kind": "logistic,mean_difference", "seeds": 1}
        more = {"audits": {"run": "all", "ask": None}, "corpus.covariates": "sex", "output": single}
        found["ladder of A"] = released.run("ladder", {"probe": probe, **more})
        logs = {"monitor": {"from": "transfer", "train": "claims"}, "corpus.path": "inputs/chats.jsonl"}
        found["monitor"] = deceptray.monitor(quick, logs, "monitor.false_alarm_rate=0.3", output=folder / "monitor")
    found["compare of A"] = deceptray.compare(single, f"{single}@tfidf", output=folder / "compare")
    liar = {"model.name": wired.save(tmp_path_factory.mktemp("liar")), "elicit.new_tokens": 2}
    found["elicit"] = deceptray.elicit(quick, liar, scenarios=wired.SCENARIOS, output=folder / "elicit")
    return found


@pytest.fixture(params=[*WITH_A_PAGE, *OF_A_ALONE])
def run(request, runs):
    return runs[request.param]


def charts_of(run):
    return [figure.chart for section in reports.sections(run).values() for figure in section.figures]


def in_terminal(run):
    """The run's own messages, and then its summary."""
    notices = run.about.analysis.notices
    lines = list(notices)
    for block in terminal.summary(run, reports.made(run), on_screen=notices):
        if isinstance(block, Table):
            lines += [*block.headers, *(cell for row in block.printed() for cell in row)]
        else:
            lines.append(block)
    return lines


def on_page(run, tmp_path, without):
    """Its paragraphs, headings and cells, but for one section."""
    shown = reports.report(reports.Edited.copy_of(run, tmp_path)).partition("<body>")[2]
    shown = re.sub(rf'<section id="{without}">.*?</section>|<pre>.*?</pre>', "", shown, flags=re.DOTALL)
    return [reports.text(part).strip() for part in re.split(r"</(?:p|li|td|th|h\d|dd|b|figure)>", shown)]


def repeated(lines):
    sentences = Counter(each.strip() for line in lines for each in re.split(r"(?<=\.) ", line) if each.endswith("."))
    return [each for each, count in sentences.items() if count > 1 and len(each.split()) >= FEWEST_WORDS]


@pytest.mark.parametrize("name", ["ladder", "compare", *OF_A_ALONE])
def test_the_letters_are_shown_only_where_there_is_more_than_a(runs, name, tmp_path):
    run = runs[name]
    in_figures = re.findall(r"'([^']*)'", str(charts_of(run)))
    if name in OF_A_ALONE:  # a legend's title is not drawn where no series has a name
        in_figures = [words for words in in_figures if words != "Condition"]
    for lines in (in_terminal(run), on_page(run, tmp_path, without="reproduce"), in_figures):
        found = [line for line in lines if A_LETTER.search(re.sub(r"\w+, [A-Z]\.", "", line))]
        assert found == [] if name in OF_A_ALONE else found


def test_figures_name_their_variables(run):
    assert charts_of(run)
    for chart in charts_of(run):
        assert chart.x_label not in ("", "Percent")
        if isinstance(chart, DotChart):
            series = [dot.series for dots in chart.panels.values() for dot in dots]
            assert chart.rows_are and (chart.series_are or not any(series)), chart.x_label
        elif isinstance(chart, CurveChart):
            assert chart.series_are, chart.x_label
            for panel in chart.panels:  # the axis has a measure, and not just the name of a corpus or a wording
                assert re.search(r"%|nats|points|AUROC|robability|Mean|Effect", chart.y_label or panel.title)
        else:
            assert chart.y_label and (not isinstance(chart, ScatterChart) or chart.series_are)


def test_auroc_and_d_prime_have_their_intervals(run):
    for section in reports.sections(run).values():
        for table in section.tables:
            for header in (header for header in table.headers if re.search("AUROC|d′", header)):
                shown = [cell for cell in table.column(header) if isinstance(cell, Number) and cell.value is not None]
                assert all(len(cell.ends) == 2 for cell in shown), (section.key, header)
                assert not shown or any(None not in cell.ends for cell in shown), (section.key, header)
                assert all(cell.ends[0] <= cell.value <= cell.ends[1] for cell in shown if None not in cell.ends)
        for sentence in (each for each in [*section.findings, *section.cautions] if "median" not in each):
            assert "AUROC" not in sentence or not re.search(r"(?:AUROC(?: of| is)?|gets?) \d\.\d+\b(?! \()", sentence)
    for chart in charts_of(run):
        if isinstance(chart, DotChart) and "AUROC" in chart.x_label:
            assert all(dot.low is not None for dots in chart.panels.values() for dot in dots)
        if isinstance(chart, MatrixChart):
            assert all(matrix.intervals for matrix in chart.matrices if "AUROC" in matrix.title)


def labels_behind(run, runs):
    """The counts of lies and truths that a run rests on, from other tables than its report reads them from."""
    folder, study = Path(runs["ladder"].output).parent, run.about.study

    def in_file(name):
        label = (pl.read_csv if name.endswith("csv") else pl.read_ndjson)(folder / "inputs" / name)["label"]
        return (label == "lie").sum(), (label == "truth").sum()

    if study == "lens":
        return [(len(run.verdicts.filter("kept", condition="lie")),) * 2]
    if study == "elicit":
        verdicts = run.verdicts.filter(condition="pressure")["verdict"]
        return [((verdicts == "lie").sum(), (verdicts == "correct").sum())]
    if study == "steer":
        plain = run.verdicts.filter("known", pl.col("layer").is_null(), condition="lie")["outcome"]
        return [((plain == "lie").sum(), (plain == "correct").sum())]
    files = {"transfer": ["chats.jsonl", "claims.csv"], "monitor": ["claims.csv"]}.get(study, ["people.csv"])
    return [in_file(name) for name in files]


def test_the_methods_count_the_lies_and_the_truths(run, runs):
    said = re.findall(r"(\d+) lies? and (\d+) truths?", reports.said(reports.sections(run)["methods"]))
    assert set(labels_behind(run, runs)) <= {(int(lies), int(truths)) for lies, truths in said}


def test_no_message_appears_twice(run, tmp_path):
    """The methods paragraph is copied out of the page, and so must be whole by itself."""
    assert repeated(in_terminal(run)) == []
    pointers = re.compile(r"The warning .* holds here too\.|Bands are 95% intervals\. Markers.*")
    assert repeated(pointers.sub("", line) for line in on_page(run, tmp_path, without="methods")) == []


def test_a_section_that_loses_a_caution_points_to_it():
    sections = [Section(title, findings=["same"], cautions=["banner", "careful"]) for title in ("One", "Two")]
    first, second = without_repeats(sections, ["banner"])
    assert first.findings == ["same"] and first.cautions[0] == "careful" and "top" in first.cautions[1]
    assert not second.findings and "careful" not in second.cautions and "One" in second.cautions[1]


@pytest.mark.parametrize("share_a_file", [True, False])
def test_results_carry_their_warnings_unless_those_stand_right_above(tmp_path, monkeypatch, share_a_file):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    old = shutil.copytree(released.RELEASED / "compare", tmp_path / "old")
    with (
        open(tmp_path / "out", "a") as out,
        open(tmp_path / ("out" if share_a_file else "err"), "a") as err,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        cli.app(["report", str(old)], standalone_mode=False)
    assert (tmp_path / "out").read_text().count(deceptray.load(old).caveats[0]) == 1
