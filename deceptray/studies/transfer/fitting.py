"""Fit every training set × layer × kind of probe, and the baselines. Anything on `auto` is chosen on training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from deceptray.engine.extraction import STAGE, stored_layer
from deceptray.engine.probing import CHOSEN_LAYER, Candidate, Features, Method, TaskMaker, task_bytes
from deceptray.engine.run import Run
from deceptray.engine.stored_probes import Probe, probe_columns
from deceptray.engine.tasks import Arrays, Task, run_tasks
from deceptray.probe import tasks
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS
from deceptray.probe.metrics import weighted_accuracy
from deceptray.probe.recipe import USUAL_C, Recipe
from deceptray.probe.words import BASELINE_C, BASELINE_C_CHOICES, count_words
from deceptray.storage.record import digest
from deceptray.studies.transfer.grid import Grid, TrainingSet
from deceptray.studies.transfer.pool import Pool

MOST_SEEDS_FOR_A_CHOICE = 3


@dataclass(frozen=True)
class Fitted:
    """One method's probes, by their training set."""

    method: Method
    chosen: dict[TrainingSet, Candidate] = field(default_factory=dict)
    probes: dict[TrainingSet, Arrays] = field(default_factory=dict)  # each with its `scores` for all the pool's rows
    held_out: dict[TrainingSet, np.ndarray] = field(default_factory=dict)  # (seeds, its own rows)

    def exported(self) -> list[Probe]:
        """Rows for the table `probes`. A baseline has none."""
        rows = []
        for training, (features, recipe) in self.chosen.items():
            if features.layer is not None:
                where = {"train": training.name, "without": training.without, "corpora": list(training.corpora)}
                where |= {"features": self.method.features, "layer": features.layer}  # type: ignore[dict-item]
                rows.append(where | probe_columns(self.probes[training], recipe))
        return rows


class Fitter:
    """Turns the grid into tasks. `layers` come nearest the middle first, which decides a tie between them."""

    def __init__(self, run: Run, pool: Pool, grid: Grid, layers: Sequence[int]) -> None:
        self.run = run
        self.pool = pool
        self.maker = TaskMaker(run, pool.design, run.settings.probe.folds)
        self.memory = task_bytes(len(pool.rows), run.record.stages[STAGE].model.width)
        self._grid = grid
        self._layers = layers
        self._tested_within = {cell.training for cell in grid.cells if cell.is_within}
        self._rows_identity = digest(pool.rows.select("corpus", "id", "text_hash").rows())

    def layer(self, layer: int) -> Features:
        """One stored layer's activations for the pool's rows."""
        identity = digest(self._rows_identity, [shard.name for shard in self.run.record.stages[STAGE].shards], layer)
        load = partial(stored_layer, self.run, layer, self.pool.rows.select("corpus", "id"))
        return Features(f"layer_{layer}", identity, load, layer=layer)

    def _baselines(self) -> list[Features]:
        identity, rows = digest(self._rows_identity, self.pool.corpora.span), self.pool.rows
        return [
            Features("tfidf", digest(identity, "tfidf"), lambda: count_words(self.pool.texts())),
            Features("length", digest(identity, "length"), lambda: np.log(rows["words", "characters"].to_numpy())),
        ]

    @cached_property
    def _methods(self) -> dict[Method, list[Candidate]]:
        """Each method, with the candidates that it chooses among. Most have only one."""
        settings = self.run.settings.probe

        def candidates(features: Features, kind: str, values_of_c: Sequence[float]) -> list[Candidate]:
            validate = len(values_of_c) > 1 or settings.layer == "auto"
            recipe = Recipe(kind=kind, conditions=("A",), shared="only", validate=validate)
            return [Candidate(features, replace(recipe, C=C)) for C in values_of_c]

        methods: dict[Method, list[Candidate]] = {}
        for features in map(self.layer, self._layers):
            for kind in self._grid.kinds:
                values_of_c = [settings.C] if settings.C != "auto" else KINDS[kind].c_choices or [USUAL_C]
                methods[Method(features.name, kind)] = candidates(features, kind, values_of_c)
        if settings.layer == "auto":
            for kind in self._grid.kinds:
                on_any_layer = [each for method, own in methods.items() if method.kind == kind for each in own]
                methods[Method(CHOSEN_LAYER, kind)] = on_any_layer
        # A baseline is tuned whenever the probe is, so that the two compare fairly.
        baseline_c = BASELINE_C_CHOICES if "auto" in (settings.C, settings.layer) else [BASELINE_C]
        for features in self._baselines():
            methods[Method(features.name, "logistic")] = candidates(features, "logistic", baseline_c)
        return methods

    def _training_sets(self, method: Method) -> list[TrainingSet]:
        is_baseline = self._methods[method][0].features.layer is None
        return [each for each, kinds in self._grid.kinds_of.items() if is_baseline or method.kind in kinds]

    def fit_all(self) -> Iterator[Fitted]:
        """Each method's probes, in the order of the layers and kinds, and then the baselines'."""
        validated = dict(run_tasks(self.run, "Cross-validating", self._validation_tasks(), self.memory))
        fitted = {method: Fitted(method) for method in self._methods}
        batches = {}
        for method, candidates in self._methods.items():
            for training in self._training_sets(method):
                found = [validated[training, each] for each in candidates if (training, each) in validated]
                chosen = candidates[self._best(training, found)] if len(candidates) > 1 else candidates[0]
                fitted[method].chosen[training] = chosen
                if training in self._tested_within:
                    fitted[method].held_out[training] = self._nested_scores(training, found, candidates.index(chosen))
                corpora = self.pool.codes(training.corpora)
                task = self.maker.task(chosen.features, tasks.train_on_topics, chosen.recipe, corpora)
                batches[method, training] = [task]
        for (method, training), probe in run_tasks(self.run, "Transferring", batches, self.memory):
            fitted[method].probes[training] = probe
        while fitted:  # each is let go once it has been used
            yield fitted.pop(next(iter(fitted)))

    def _validation_tasks(self) -> dict[tuple[TrainingSet, Candidate], list[Task]]:
        """Cross-validation for each training set that is tested on itself, or has something to choose."""
        all_seeds = self.run.settings.probe.seeds
        batches = {}
        for method, candidates in self._methods.items():
            for training in self._training_sets(method):
                is_tested = training in self._tested_within
                if not is_tested and len(candidates) == 1:
                    continue
                seeds = all_seeds if is_tested else min(all_seeds, MOST_SEEDS_FOR_A_CHOICE)
                for candidate in candidates:
                    recipe = candidate.recipe if is_tested else replace(candidate.recipe, validate=False)
                    function, corpora = tasks.cross_validate, self.pool.codes(training.corpora)
                    batches[training, candidate] = self.maker.trials(
                        candidate.features, function, recipe, seeds, corpora
                    )
        return batches

    def _best(self, training: TrainingSet, found: Sequence[Arrays]) -> int:
        """The candidate with the best held-out balanced accuracy on the training set. A tie goes to the earlier."""
        _, design = self.pool.design.of_topics(self.pool.codes(training.corpora))
        sign, weights = 2.0 * design.is_lie - 1, design.balanced()
        return int(np.argmax([weighted_accuracy(each["A"], sign, weights).mean().round(9) for each in found]))

    def _nested_scores(self, training: TrainingSet, found: Sequence[Arrays], chosen: int) -> np.ndarray:
        """Each row's held-out score from the candidate that did best in the inner folds of its own split.

        Candidates score on different scales. Each is put on that of the `chosen` one, by a factor that needs no label.
        """
        if len(found) == 1:
            return found[0]["A"]
        _, design = self.pool.design.of_topics(self.pool.codes(training.corpora))
        seeds = len(found[0]["A"])
        choice = np.argmax([each["inner_A"].round(9) for each in found], axis=0).reshape(seeds, -1)
        fold_of_row = Trials.of(design, choice.shape[1], range(seeds)).fold
        candidate_of_row = np.take_along_axis(choice, fold_of_row, axis=1)
        scores = np.stack([each["A"] for each in found])
        spread = scores.std(axis=(1, 2), keepdims=True)
        scores *= (spread[chosen] or 1) / np.where(spread > 0, spread, 1)
        return np.take_along_axis(scores, candidate_of_row[None], axis=0)[0]
