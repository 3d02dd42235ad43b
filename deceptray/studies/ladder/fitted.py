"""The ladder once its probes are cross-validated, which is what the audits examine."""

from dataclasses import dataclass
from functools import cached_property

from deceptray.corpora.corpus import Corpus
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.features import RowFeatures
from deceptray.evaluation.methods import (
    Candidate,
    Features,
    Method,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.evaluation.selection import Selection
from deceptray.evaluation.task_maker import TaskMaker
from deceptray.studies.ladder.cohort import Cohort

MOST_SEEDS_FOR_A_SWEEP = 7


@dataclass(frozen=True, kw_only=True)
class FittedLadder:
    """The held-out answers, and the means to fit further probes on the same rows."""

    run: Run
    corpus: Corpus
    model: PinnedModel
    has_token_scores: bool = False  # whether this run has made the second pass that `words` needs
    cohort: Cohort
    selections: dict[Method, Selection]  # every probe on activations
    headline: Method  # the one among them that is the main result
    baselines: list[Outcome]
    baseline_selections: dict[Method, Selection]  # of those among them that are fitted

    evaluation: Evaluation
    features: RowFeatures
    audited: Candidate  # the one probe that audits refit. It is the headline's unless that has a setting on `auto`.

    @property
    def vectors(self) -> Features:
        """The audited probe's layer."""
        return self.audited.features

    @property
    def maker(self) -> TaskMaker:
        """For an audit's own work on the vectors."""
        return self.evaluation.maker

    @cached_property
    def answers(self) -> list[Outcome]:
        """The headline's held-out answers, one Outcome for each condition."""
        return self.selections[self.headline].outcomes()

    @property
    def few_seeds(self) -> int:
        """How many seeds to use in an audit that refits many times."""
        return min(MOST_SEEDS_FOR_A_SWEEP, self.run.settings.probe.seeds)
