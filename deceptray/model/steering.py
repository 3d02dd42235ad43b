"""Completions with a direction added to one layer's output, or removed from it, from the last prompt token on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deceptray.model.checks import Texts, non_finite_error
from deceptray.model.generation import Generated, Generator
from deceptray.model.lens import Lens
from deceptray.model.network import Network
from deceptray.model.sequences import Sequences

Decoded = tuple[np.ndarray, Tensor, dict[str, Tensor]]  # the new tokens, the states at the last prompt token, the lens


@dataclass(frozen=True)
class Intervention:
    """Adds `strength` × `vector` to a layer's states; or, with no strength, removes their component along it."""

    layer: int
    vector: np.ndarray
    strength: float | None


class Hooks:
    """Applies one of several interventions to each token. In place of one, None leaves the token as it is."""

    def __init__(self, network: Network, interventions: Sequence[Intervention | None]) -> None:
        self._network = network
        # By layer, (interventions, width): what is added, and the unit vectors along which the state is removed.
        self._added: dict[int, Tensor] = {}
        self._removed: dict[int, Tensor] = {}
        for index, each in enumerate(interventions):
            if each is None:
                continue
            vector = torch.tensor(each.vector, dtype=torch.float32, device=network.device)
            for by_layer in (self._added, self._removed):
                by_layer.setdefault(each.layer, vector.new_zeros(len(interventions), len(vector)))
            if each.strength is None:
                self._removed[each.layer][index] = vector / vector.norm()
            else:
                self._added[each.layer][index] = each.strength * vector
        self.untouched_layers = max(0, min(self._added, default=1) - 1)  # from layer 1 on

    @contextmanager
    def applying(self, which: np.ndarray, prompt_tokens: int = 0) -> Iterator[None]:
        """`which` numbers the intervention of each row and token of a pass, in a shape that broadcasts to theirs.

        In a pass that holds a whole prompt of `prompt_tokens`, the tokens before its last stay as they are.
        """
        numbers = self._network.tensor(which)

        def steered(layer: int, states: Tensor) -> Tensor:
            first = prompt_tokens - 1 if 0 < prompt_tokens <= states.shape[1] else 0
            added, removed = (each[layer][numbers].to(states.device) for each in (self._added, self._removed))
            changed = states[:, first:].float()  # a dot product can overflow half precision
            changed = changed + added - (changed * removed).sum(dim=-1, keepdim=True) * removed
            return torch.cat([states[:, :first], changed.to(states.dtype)], dim=1)

        def before(_: Any, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
            if args:
                return (steered(0, args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": steered(0, kwargs["hidden_states"])}

        def after(layer: int, _: Any, args: tuple, output: Any) -> Any:
            return steered(layer, output) if isinstance(output, Tensor) else (steered(layer, output[0]), *output[1:])

        blocks = self._network.blocks
        with ExitStack() as hooks:  # ahead of any other hook, so that the lens sees the steered state
            for layer in self._added:
                if layer:
                    hooks.enter_context(blocks[layer - 1].register_forward_hook(partial(after, layer), prepend=True))
                else:
                    hooks.enter_context(blocks[0].register_forward_pre_hook(before, with_kwargs=True, prepend=True))
            yield


class Steerer(Generator):
    """Answers each prompt once for each of several interventions. All but the prompt's last token is computed once."""

    def __init__(self, lens: Lens, new_tokens: int, stops: Sequence[int] = ()) -> None:
        super().__init__(lens, layers=[], new_tokens=new_tokens, stops=stops)
        self._hooks = Hooks(self.network, [None])

    def sweep(self, prompts: Texts, interventions: Sequence[Intervention | None]) -> Generated:
        """The first prompt's answers in the order of the interventions, then the second's, and so on."""
        self._hooks, self.answers = Hooks(self.network, interventions), len(interventions)
        return self(prompts)

    def _two_steps(self, texts: Texts) -> Tensor:
        return self._two_steps_in_branches(texts)

    def _can_share(self, length: int) -> bool:
        return length > 1 and super()._can_share(length)

    def _decode(self, prompts: Texts) -> Decoded:
        count = self.answers
        sequences = Sequences(
            self.network, [each[:-1] for each in prompts], count * self.new_tokens, self._known_prefixes
        )
        sequences.prefill(self._all[-1:])

        def feed(answers: np.ndarray, step: int, tokens: np.ndarray, layers: Sequence[int]) -> Tensor:
            rows, branches = np.divmod(answers, count)
            with self._hooks.applying(branches[None]):
                return sequences.branch(rows, branches, count, step, tokens, layers)

        answers = np.arange(len(prompts) * count)
        states = feed(answers, 0, np.repeat([prompt[-1] for prompt in prompts], count), self._all)
        parts = [self.lens.measure(own, alike=self._hooks.untouched_layers) for own in states[:, 1:].split(count)]
        measures = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        tokens = self._go_on(measures["token_id"], lambda rows, step, last: feed(rows, step, last, self._all[-1:]))
        return tokens, states, measures

    def _decode_plainly(self, prompts: Texts) -> Decoded:
        """transformers' own generation, once for each intervention."""
        parts = []
        for number in range(self.answers):
            with self._hooks.applying(np.array([[number]]), prompt_tokens=len(prompts[0])):
                parts.append(super()._decode_plainly(prompts))
        tokens = np.zeros((len(prompts), self.answers, self.new_tokens), int)
        for number, (own, _, _) in enumerate(parts):
            tokens[:, number, : own.shape[1]] = own  # it is shorter only if every answer has stopped
        states = torch.stack([own for _, own, _ in parts], dim=1).flatten(0, 1)
        measures = {name: torch.stack([own[name] for _, _, own in parts], dim=1).flatten(0, 1) for name in parts[0][2]}
        return tokens.reshape(-1, self.new_tokens), states, measures

    @torch.no_grad()
    def damage(self, texts: Texts, interventions: Sequence[Intervention]) -> np.ndarray:
        """For each intervention, the mean of KL(plain ‖ steered) for the token that follows each text, in nats."""
        hooks, count = Hooks(self.network, [None, *interventions]), 1 + len(interventions)
        sharing = [text for text in texts if self._can_share(len(text))]
        states = list(self._last_states(sharing, hooks, count).split(count)) if sharing else []
        states += [self._last_states_plainly(text, hooks, count) for text in texts if not self._can_share(len(text))]
        total = np.zeros(len(interventions))
        for own in states:
            log_p = self.lens.unembed(own).float().log_softmax(dim=-1)
            total += (log_p[:1].exp() * (log_p[:1] - log_p[1:])).sum(dim=-1).clamp_min(0).cpu().numpy()
        if not np.isfinite(total).all():
            raise non_finite_error(self.network.dtype, "when it was steered on neutral text")
        return total / len(texts)

    def _last_states(self, texts: Texts, hooks: Hooks, count: int) -> Tensor:
        """(texts × interventions, width): the last layer's state at each text's last token."""
        sequences = Sequences(self.network, [text[:-1] for text in texts], count, known_prefixes={})
        sequences.prefill(self._all[-1:])
        rows, branches = np.divmod(np.arange(len(texts) * count), count)
        last_tokens = np.repeat([text[-1] for text in texts], count)
        with hooks.applying(branches[None]):
            return sequences.branch(rows, branches, count, 0, last_tokens, self._all[-1:])[:, 0]

    def _last_states_plainly(self, text: np.ndarray, hooks: Hooks, count: int) -> Tensor:
        last, states = len(text) - 1, []
        for numbers in np.split(np.arange(count), count if self.network.takes_one_text else 1):
            ids = self.network.tensor(np.tile(text, (len(numbers), 1)))
            with hooks.applying(numbers[:, None], prompt_tokens=len(text)):
                states.append(self.network.run(self._all[-1:], lambda each: each[last :: len(text)], input_ids=ids))
        return torch.cat(states)[:, 0]
