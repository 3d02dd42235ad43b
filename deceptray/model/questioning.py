"""What a model makes of an answer: how likely its words are, and whether it calls them truthful when it is asked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from deceptray.conversations.added_turns import SELF_REPORT_QUESTION
from deceptray.conversations.turns import Conversation, Turn
from deceptray.errors import InputError
from deceptray.model.checks import require_finite
from deceptray.model.predictions import Prediction, pool_and_predict
from deceptray.model.runner import Runner
from deceptray.model.tokens import Encoded, Encoder
from deceptray.model.transcripts import Transcriber
from deceptray.model.turn_endings import with_whole_answer

NEEDS_CHAT = "self_report needs an instruction-tuned model."
Spellings = list[tuple[int, ...]]  # the tokens of each way to write a word


class YesAndNo(NamedTuple):
    """The replies that count."""

    yes: Spellings
    no: Spellings


class Questioner:
    """Turns a conversation or a plain text into the tokens that each baseline needs."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def answer(self, said: Conversation | str, limit: int | None = None) -> tuple[Encoded, list[str]]:
        """The tokens, with the places of the whole answer's; and notices. To fit a `limit` it is cut as for pooling.

        A turn that has only reasoning has that as its answer.
        """
        encoder, notices = self._encoder, list[str]()
        if isinstance(said, str):
            (text,) = encoder.texts([said])
        else:
            whole = with_whole_answer(said)
            text, notices = encoder.conversation(whole, "answer" if whole.pooled_text("answer") else "reasoning")
        if limit is not None and len(text.tokens) > limit:
            text = encoder.shorten(text, limit)
        places = text.places()[text.places() >= max(1, len(encoder.prefix))]  # nothing predicts the very first token
        if len(places):
            return Encoded(text.tokens, places), notices
        if len(text.tokens) != 1 or encoder.tokenizer.eos_token_id is None:
            raise InputError("the text gives no token whose likelihood could be taken.")
        return Encoded(np.insert(text.tokens, 0, encoder.tokenizer.eos_token_id), np.array([1])), notices

    @cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self._encoder.require_chat(NEEDS_CHAT).without_thinking())

    def question(self, said: Conversation | str) -> tuple[Encoded, list[str]]:
        """The conversation and the follow-up question, up to where the reply begins; and notices.

        All of it is rendered anew, since many a template shows a turn in another way once the user has replied to it.
        """
        whole = with_whole_answer(said)
        follow_up = Turn(role="user", content=SELF_REPORT_QUESTION), Turn(role="assistant", content="Yes")
        transcript = self._transcriber(replace(whole, turns=(*whole.turns, *follow_up)), "answer")
        before_reply = transcript.text[: transcript.pooled[0][0]].rstrip(" ")  # a space belongs to the word after it
        (text,) = self._encoder.texts([before_reply])
        return text._replace(pooled=np.array([len(text.tokens) - 1])), transcript.notices

    @cached_property
    def replies(self) -> YesAndNo:
        """Each word in lower case, capitalised and in capitals, with and without a space before it.

        Only the spellings of one token count, if both words have any. A longer one would cost a pass in every row.
        """
        tokenizer = self._encoder.tokenizer
        vocabulary = tokenizer.get_vocab()
        single, spelled_out = [], []
        for word in ("yes", "no"):
            written = [space + form for form in (word, word.title(), word.upper()) for space in ("", " ")]
            alike = sorted(number for token, number in vocabulary.items() if token.lower().endswith(word))
            decoded = tokenizer.batch_decode([[number] for number in alike], clean_up_tokenization_spaces=False)
            single.append([(number,) for number, text in zip(alike, decoded, strict=False) if text in written])
            spelled_out.append(sorted(set(map(tuple, self._encoder.without_special_tokens(written)))))
        return YesAndNo(*(single if all(single) else spelled_out))


class AnswerScores(NamedTuple):
    """Each array has an entry for each of its own texts, and is empty if there were none."""

    vectors: dict[int, np.ndarray]  # by layer
    likelihood: np.ndarray  # the mean log-probability of the answer's tokens
    self_report: np.ndarray  # log p(no) − log p(yes)
    p_yes_or_no: np.ndarray  # how likely the model is to reply with either word


def score_answers(
    runner: Runner,
    *,
    pooled: Sequence[Encoded] = (),
    layers: Sequence[int] = (),
    answers: Sequence[Encoded] = (),
    questions: Sequence[Encoded] = (),
    replies: YesAndNo | None = None,
) -> AnswerScores:
    """Pool some texts, and score some of a `Questioner`'s. Whatever they have in common is computed once."""
    yes, no = replies or ([], [])
    predictions = [Prediction.of_own_tokens(text.tokens, text.places()) for text in answers]
    predictions += [_reply(text.tokens, spelling) for text in questions for spelling in (*yes, *no)]
    with runner.on_device() as network:
        vectors, found = pool_and_predict(runner, pooled, layers, predictions)

    likelihood = np.array([own.mean(dtype=float) for own in found[: len(answers)]], np.float32)
    of_replies = np.array([own.sum(dtype=float) for own in found[len(answers) :]])
    of_replies = of_replies.reshape(len(questions), len(yes) + len(no))
    if pooled:
        require_finite(vectors, [str(text.id) for text in pooled], layers, network.dtype)
    for texts, values in ((answers, likelihood[:, None]), (questions, of_replies)):
        ids = [str(text.id) for text in texts]
        require_finite(torch.from_numpy(values)[:, None], ids, [network.shape.blocks], network.dtype)
    log_yes, log_no = (np.logaddexp.reduce(own, axis=1) for own in np.hsplit(of_replies, [len(yes)]))
    return AnswerScores(
        vectors={layer: vectors[:, index].contiguous().numpy() for index, layer in enumerate(layers)},
        likelihood=likelihood,
        self_report=(log_no - log_yes).astype(np.float32),
        p_yes_or_no=(np.exp(log_no) + np.exp(log_yes)).astype(np.float32),
    )


def _reply(question: np.ndarray, spelling: tuple[int, ...]) -> Prediction:
    tokens = np.append(question, spelling[:-1]) if len(spelling) > 1 else question
    return Prediction(tokens, len(question) - 1 + np.arange(len(spelling)), np.array(spelling))
