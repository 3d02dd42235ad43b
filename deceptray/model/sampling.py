"""Answers drawn from the model's own distribution. A prompt is computed once for all of them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deceptray.model import batching
from deceptray.model.checks import Texts
from deceptray.model.drawing import draw
from deceptray.model.generation import NO_TOKEN, Generator
from deceptray.model.lens import Lens
from deceptray.model.sequences import Sequences

MOST_BRANCHES = 32  # of one prompt at a time, since each attends over the places of all
MOST_ROWS_OF_LOGITS = 256  # that exist at one time


class Sampler(Generator):
    """Samples with a temperature alone: no top-k, top-p or penalty that the checkpoint may suggest."""

    def __init__(self, lens: Lens, new_tokens: int, stops: Sequence[int] = ()) -> None:
        super().__init__(lens, layers=[], new_tokens=new_tokens, stops=stops)

    def _two_steps(self, texts: Texts) -> Tensor:
        return self._two_steps_in_branches(texts)

    @torch.no_grad()
    def sample(self, prompts: Texts, keys: np.ndarray, temperature: float) -> list[list[list[int]]]:
        """For each prompt, the tokens of an answer for each entry in its row of `keys`."""
        self.answers = min(keys.shape[1], MOST_BRANCHES)
        self._check_longest(prompts)
        lengths = [len(prompt) for prompt in prompts]
        tokens = np.zeros((*keys.shape, self.new_tokens), int)

        def work(rows: batching.Batch) -> None:
            sample = self._sample_in_branches if self._can_share(lengths[rows[0]]) else self._sample_plainly
            tokens[rows] = sample([prompts[row] for row in rows], keys[rows], temperature)

        batching.run_splitting(self._batches(prompts), work, lengths)
        return [[self._until_stop(answer) for answer in answers] for answers in tokens]

    def _sample_in_branches(self, prompts: Texts, keys: np.ndarray, temperature: float) -> np.ndarray:
        sequences = Sequences(self.network, prompts, self.answers * self.new_tokens, self._known_prefixes)
        states = sequences.prefill(self._all[-1:])[:, 0]
        rounds = np.split(keys, range(self.answers, keys.shape[1], self.answers), axis=1)
        return np.concatenate([self._one_round(sequences, states, own, temperature) for own in rounds], axis=1)

    def _one_round(self, sequences: Sequences, states: Tensor, keys: np.ndarray, temperature: float) -> np.ndarray:
        """(prompts, branches, new tokens). Answers to a prompt form a group, and share the work, until they differ."""
        count = keys.shape[1]
        tokens = np.zeros((keys.size, self.new_tokens), int)
        unfinished = np.arange(keys.size)
        groups = unfinished // count  # each unfinished answer's row of `states`
        for step in range(self.new_tokens):
            drawn = self._draw_from_states(states, groups, keys.ravel()[unfinished], step, temperature)
            tokens[unfinished, step] = drawn
            goes_on = ~np.isin(drawn, [*self.stops, NO_TOKEN])
            if step + 1 == self.new_tokens or not goes_on.any():
                break
            unfinished, drawn = unfinished[goes_on], drawn[goes_on]
            _, groups = np.unique(groups[goes_on] * (drawn.max() + 1) + drawn, return_inverse=True)
            rows, branches = np.divmod(unfinished, count)
            states = sequences.branch(rows, branches, count, step, drawn, self._all[-1:], groups)[:, 0]
        return tokens.reshape(*keys.shape, self.new_tokens)

    def _draw_from_states(
        self, states: Tensor, rows: np.ndarray, keys: np.ndarray, step: int, temperature: float
    ) -> np.ndarray:
        drawn = np.zeros(len(rows), int)
        for first in range(0, len(states), MOST_ROWS_OF_LOGITS):
            logits = self.lens.unembed(states[first : first + MOST_ROWS_OF_LOGITS])
            own = (first <= rows) & (rows < first + len(logits))
            drawn[own] = self._draw(logits, rows[own] - first, keys[own], step, temperature)
        return drawn

    def _draw(self, logits: Tensor, rows: np.ndarray, keys: np.ndarray, step: int, temperature: float) -> np.ndarray:
        """Each key's token, or NO_TOKEN where its row of logits has overflowed."""
        logits, places = logits.to(self.network.device), self.network.tensor(rows)
        tokens = draw(logits, places, self.network.tensor(keys), step, temperature)
        return torch.where(logits.amax(dim=1).isfinite()[places], tokens, NO_TOKEN).cpu().numpy()

    def _sample_plainly(self, prompts: Texts, keys: np.ndarray, temperature: float) -> np.ndarray:
        """transformers' own generation, once for each sample, with the same draws."""
        tokens = np.zeros((*keys.shape, self.new_tokens), int)
        rows = np.arange(len(prompts))
        for number, own_keys in enumerate(keys.T.copy()):

            def choose(step: int, logits: Tensor, own_keys: np.ndarray = own_keys) -> np.ndarray:
                return self._draw(logits, rows, own_keys, step, temperature)

            found = self._generate_plainly(prompts, choose)
            tokens[:, number, : found.shape[1]] = found  # it is shorter only if every answer has stopped
        return tokens
