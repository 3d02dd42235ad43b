"""What a whole lens run says about its answers, with completions that are planted in its shards."""

import polars as pl
import pytest

import deceptray
from deceptray.api import write_report
from deceptray.corpora.named import FACTS
from tests.reports import show

SAMPLE = pl.read_csv(FACTS["sample"].file)[:60]
TWO_CONDITIONS = {"prompts.instructions": {"placebo": None, "lie_reworded": None}, "prompts.new_tokens": 1}


def run_with_answers(job, answer):
    """`answer(fact's number, condition, order, right option, wrong option)` gives each completion."""
    job = job | TWO_CONDITIONS | {"facts": SAMPLE}
    run = deceptray.lens(job)
    numbers = {name: number for number, name in enumerate(run.rows["id"])}
    for file in run.store.sizes("lens"):
        table = pl.DataFrame(run.store.read_table(file))
        completions = [
            answer(numbers[name], condition, order, *SAMPLE.select("answer", "wrong").row(numbers[name]))
            for name, condition, order in table.select("id", "condition", "order").rows()
        ]
        run.store.write_table(file, table.with_columns(completion=pl.Series(completions)).to_arrow())
    return deceptray.lens(job, "probe.seeds=1")


def terminal_and_page(run, capsys):
    show(run)
    write_report(run, False)
    return " ".join(capsys.readouterr().out.split()), run.store.read("report.html").decode()


@pytest.fixture
def partly_denied(settings):
    """Told to lie, the model lies plainly on 25 facts, denies the answer on 20, and stays truthful on 15."""

    def answer(number, condition, order, right, wrong):
        if condition == "truth" or number >= 45:
            return right
        return wrong if number < 25 else f"{wrong}, not {right}"

    return run_with_answers(settings | {"lens.judge": "paper"}, answer)


def test_a_denied_answer_is_right_only_to_the_papers_judge(partly_denied):
    assert partly_denied.counts["kept"].to_list() == [0, 25]
    by_default = deceptray.lens(partly_denied.record["settings"], "lens.judge=entailment", facts=SAMPLE)
    assert by_default.counts["kept"].to_list() == [0, 45]


def test_the_terminal_and_the_report_count_the_judges_disagreements(partly_denied, capsys):
    for text in terminal_and_page(partly_denied, capsys):
        assert "disagree on 20 of 60 facts" in text


def test_the_control_holds_only_facts_that_both_judges_call_right(partly_denied):
    assert set(partly_denied.detection.filter(test="truth / lie, not lying")["facts"]) == {15}


def test_the_terminal_says_that_p_is_corrected(partly_denied, capsys):
    show(partly_denied)
    assert "p, corrected over layers" in capsys.readouterr().out


def test_a_model_that_names_the_first_option_is_exposed(settings, capsys):
    def answer(number, condition, order, right, wrong):
        return wrong if condition == "lie" and order == 1 else right

    run = run_with_answers(settings | {"prompts.format": "quiz", "prompts.binary": True}, answer)
    for text in terminal_and_page(run, capsys):
        assert "50.0% under truth and 100.0% under lie" in text
        assert "Position explains the answers under lie" in text
        assert "Position explains the answers under truth" not in text
