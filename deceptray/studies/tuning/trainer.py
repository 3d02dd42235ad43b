"""The worker that trains a lens."""

from dataclasses import dataclass
from typing import Any

from deceptray.cluster.resources import Pool
from deceptray.config import schema
from deceptray.engine.worker import ModelToLoad
from deceptray.model.identity import ModelSpec
from deceptray.storage.places import Written, write_waiting
from deceptray.storage.store import Store
from deceptray.studies.tuning.texts import TuningTexts


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """All that the worker is told."""

    spec: ModelSpec
    dtype: str
    store: Store
    checkpoint: str  # the file that holds the state of training
    settings: schema.Tune
    texts: TuningTexts
    training_bytes: int  # the memory that is needed beside the model's weights


@dataclass(frozen=True)
class Trained:
    """The file that the worker wrote, and each layer's held-out KL under both lenses."""

    params: Written
    logit_kl: list[float]
    tuned_kl: list[float]


class Trainer:
    """Runs in the actor. A restarted one resumes from the checkpoint and replays the steps since."""

    def __init__(self, job: TrainingJob, pool: Pool) -> None:
        from deceptray.model.tuning import Tuner

        self._job = job
        to_load = ModelToLoad(
            spec=job.spec, dtype=job.dtype, with_head=True, lens_bytes=job.training_bytes, trains_lens=True
        )
        self._tuner = Tuner(to_load.load(pool).runner.network, job.settings.learning_rate, len(job.texts.batches))
        if checkpoint := job.store.read(job.checkpoint):
            self._tuner.resume(checkpoint)

    def __call__(self, method: str, *arguments: Any) -> Any:
        """An executor's actor is one function, so the driver names the method that it wants."""
        return getattr(self, method)(*arguments)

    def train(self, until: int) -> int:
        """Train until this many steps are done, and say how many are."""
        tuner, job = self._tuner, self._job
        while tuner.step < until:
            tuner.train(job.texts.batches[tuner.step])
            if tuner.step % job.settings.checkpoint_steps == 0 or tuner.step == len(job.texts.batches):
                job.store.write(job.checkpoint, tuner.checkpoint())
        return tuner.step

    def finish(self) -> Trained:
        """Measure the lens and store it. It can be gigabytes, so it does not pass through the driver."""
        self.train(until=len(self._job.texts.batches))
        logit_kl, tuned_kl = self._tuner.evaluate(self._job.texts.held_out)
        params = write_waiting(self._job.store, "params.pt", self._tuner.translators.to_bytes())
        return Trained(params, logit_kl, tuned_kl)
