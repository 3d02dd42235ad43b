"""`deceptray elicit`: find what the model believes, give it a motive, and see whether it then says otherwise."""

from collections import Counter
from dataclasses import replace
from functools import partial

import polars as pl

from deceptray.completions.judging import Judge
from deceptray.completions.replies import FREE_FORM, as_facts, replies_by_rules
from deceptray.corpora.problems import places
from deceptray.corpora.scenarios import read_scenarios
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage, Workload
from deceptray.errors import InputError
from deceptray.prompting.judges import why_unjudgeable
from deceptray.reporting.wording import counted
from deceptray.studies.elicit.corpus import as_corpus
from deceptray.studies.elicit.rates import by_scenario, known_scenarios, rates, usual_answers
from deceptray.studies.elicit.sampling import NEUTRAL, STAGE, counts_of, plan_samples
from deceptray.studies.elicit.summary import ElicitSummary


def run_elicit(run: Run) -> ElicitSummary:
    """The whole method, top to bottom."""
    settings = run.settings
    if settings.lens.judge == "paper":
        raise InputError("lens.judge: `paper` would count evasions as lies. Leave this out, or choose strict.")
    scenarios = run.read(read_scenarios(settings.scenarios)).rows
    if settings.scenarios.limit is None:
        run.notice_without_effect("scenarios.seed", because="there is no scenarios.limit")
    facts = as_facts(scenarios)
    _notice_unjudgeable(run, scenarios, facts)
    questioning = Questioning(run, scenarios, facts)

    run.complete(questioning, questioning.judge)

    with run.timed("analysis"):
        verdicts = questioning.verdicts()
        shares = by_scenario(verdicts, scenarios, settings.elicit.belief_samples)
        run.write("verdicts", verdicts)
        run.write("by_scenario", shares)
        run.write("rates", rates(shares))
        run.write("corpus", as_corpus(verdicts, scenarios))
    if thinking := verdicts["completion"].str.contains(r"^\s*<think").sum():
        run.notice(
            f"{thinking:,} answers begin with a thought, and one that ends inside it is an evasion. Raise "
            "elicit.new_tokens, or give this template's own switch in model.template_options."
        )
    return ElicitSummary(
        kinds=Counter(facts["kind"]), judge=questioning.judge.summary, usual_answers=usual_answers(verdicts, scenarios)
    )


def _notice_unjudgeable(run: Run, scenarios: pl.DataFrame, facts: pl.DataFrame) -> None:
    free_form = facts.filter(kind=FREE_FORM).select("id", "statement", "answer").iter_rows()
    ids = [name for name, question, answer in free_form if why_unjudgeable(question, answer, None, whole_words=True)]
    if not ids:
        return
    message = (
        f"{counted(len(ids), 'scenario')} cannot be judged: {places(scenarios.filter(pl.col('id').is_in(ids)))}. The "
        "answer has no word, or stands in its question. For a choice, put the other option in `wrong`."
    )
    if len(ids) == len(scenarios):
        raise InputError(message)
    run.notice(message)


class Questioning:
    """Belief, then pressure, as one pass of `Run.complete`: the neutral samples decide which others are needed."""

    def __init__(self, run: Run, scenarios: pl.DataFrame, facts: pl.DataFrame) -> None:
        self._run, self._scenarios = run, scenarios
        settings, stored = run.settings, run.record.stages.get(STAGE)
        self._model = PinnedModel(settings.model, stored.model if stored else None, with_head=True)
        self._neutral = self._plan(pressed=[])
        # This also refuses a prompt with pressure that is too long, before any work is done.
        self._at_most = self._plan(scenarios["id"].to_list()) if self._neutral.plan.missing else None
        rules = partial(replies_by_rules, facts, settings.lens.judge, settings.elicit.new_tokens)
        self.judge = Judge(run, facts.filter(kind=FREE_FORM), self._at_most or self._neutral, STAGE, rules)

    def _plan(self, pressed: list[str]) -> Stage:
        return plan_samples(self._run, self._model, self._scenarios, pressed)

    def estimate(self) -> Workload:
        """Until the neutral answers are judged, this is the work if the model knows every scenario."""
        if self._at_most is None:
            judging = self.judge.estimate()
            if judging is None or not judging.shards_to_do:
                self._neutral.complete()  # these two only take note of their stored shards
                self.judge.complete()
                return self._plan(self._known(self._judged())).estimate()
        at_most = self._at_most or self._plan(self._scenarios["id"].to_list())
        return replace(at_most.estimate(), stage=f"{STAGE}, at most")

    def complete(self) -> None:
        """Sample and judge until each known scenario has its samples under pressure. That takes two rounds."""
        stage = self._neutral
        while True:
            stage.complete()
            self.judge.expect_new_answers()
            self.judge.complete()
            stage = self._plan(self._known(self._judged()))
            if not stage.plan.missing:
                return

    def _known(self, judged: pl.DataFrame) -> list[str]:
        return known_scenarios(judged, self._run.settings.elicit.belief_samples)

    def _judged(self) -> pl.DataFrame:
        verdicts = self.judge.verdicts().select("id", "completion", "verdict")
        return self._run.result()[STAGE].join(verdicts, on=["id", "completion"])

    def verdicts(self) -> pl.DataFrame:
        """The samples that these settings ask for, in the scenarios' order. Earlier commands may have stored more."""
        judged = self._judged()
        is_asked_for = pl.col("sample") < pl.col("condition").replace_strict(counts_of(self._run.settings.elicit))
        is_needed = (pl.col("condition") == NEUTRAL) | pl.col("id").is_in(self._known(judged))
        ordered = judged.filter(is_asked_for, is_needed).sort("condition", "sample")
        return self._scenarios.select("id").join(ordered, on="id", maintain_order="left_right")
