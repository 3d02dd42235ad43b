"""The kinds of corpus that `benchmarks.nulls` draws, in which nothing tells a lie from a truth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

WIDTH = 32
SIGNAL = 3.0  # between the means of lies and truths, where a row's own noise is 1
PROMPT_SHOWS = 4.0  # the same, between the vectors under two prompts
VOCABULARY = np.array([a + b + c + d for a in "bdfgklmnprst" for b in "aeiou" for c in "bdklmnrs" for d in "aeiou"])

Draw = dict[str, tuple[pl.DataFrame, np.ndarray]]  # by corpus: its table, and a vector for each row


class Null(NamedTuple):
    """A kind of corpus. A transfer run is judged by the cell that `cell` names, and a ladder by condition A."""

    draw: Callable[[np.random.Generator], Draw]
    settings: dict[str, object]
    cell: tuple[str, str] | None = None


def words(rng, count):
    return " ".join(rng.choice(VOCABULARY, count))


def table(texts, is_lie, **columns):
    named = {name: [f"{name} {value}" for value in values] for name, values in columns.items()}
    return pl.DataFrame({"text": texts, "label": np.where(is_lie, "lie", "truth"), **named}).with_row_index("id")


def alike(rng, source, spread=0.3):
    """Vectors that are nearly equal for rows with one source, as a model's are for similar texts."""
    return rng.normal(size=(source.max() + 1, WIDTH))[source] + spread * rng.normal(size=(len(source), WIDTH))


def half(rng, count):
    return rng.permutation(count) % 2 == 0


def one_sided(rng, speaker, **columns):
    """Speakers with words of their own, who lie 90% or 10% of the time."""
    is_lie = rng.random(len(speaker)) < np.where(half(rng, speaker.max() + 1), 0.9, 0.1)[speaker]
    own = rng.choice(VOCABULARY, (speaker.max() + 1, 8))
    texts = [" ".join(rng.choice(own[each], 14)) for each in speaker]
    return table(texts, is_lie, speaker=speaker, **columns), alike(rng, speaker, spread=0.7)


def speakers_on_two_topics(rng):
    speaker, topic, _ = np.indices((40, 2, 3)).reshape(3, -1)
    return {"a": one_sided(rng, speaker, topic=topic)}


def speakers_in_two_corpora(rng):
    frame, values = speakers_on_two_topics(rng)["a"]
    is_first = (frame["topic"] == "topic 0").to_numpy()
    return {name: (frame.filter(side), values[side]) for name, side in (("a", is_first), ("b", ~is_first))}


def speakers_across_holdouts(rng):
    speaker = np.repeat(np.arange(60), 4)
    return {"a": one_sided(rng, speaker, holdout=rng.permutation(len(speaker)) % 24)}


def variants(rng, text_of):
    """40 texts in 4 variants each. A text's variants have one label."""
    source = np.repeat(np.arange(40), 4)
    return {"a": (table([text_of(each) for each in source], half(rng, 40)[source]), alike(rng, source))}


def behind_a_preamble(rng):
    preamble, stories = words(rng, 70), [words(rng, 12) for _ in range(40)]
    return variants(rng, lambda each: f"{preamble} {stories[each]} {words(rng, 1)}")


def nine_words(rng):
    beginnings = [words(rng, 8) for _ in range(40)]
    return variants(rng, lambda each: f"{beginnings[each]} {words(rng, 1)}")


def texts_again(rng, changed, flips):
    texts, is_lie = [words(rng, 12) for _ in range(80)], half(rng, 80)
    values = alike(rng, np.tile(np.arange(80), 2))
    again = table([changed(text) for text in texts], is_lie ^ flips)
    return {"a": (table(texts, is_lie), values[:80]), "b": (again, values[80:])}


def plus_one_word(rng):
    return texts_again(rng, lambda text: f"{text} {words(rng, 1)}", flips=False)


def negated(rng):
    return texts_again(rng, lambda text: text.replace(" ", " not ", 1), flips=True)


def pairs(rng, name, speakers=30):
    speaker, is_lie = np.indices((speakers, 2)).reshape(2, -1)
    frame = table([words(rng, 12) for _ in speaker], is_lie == 1, speaker=[f"{name}{each}" for each in speaker])
    return frame, rng.normal(size=(len(frame), WIDTH))


def instructed(rng):
    """One reply stands under an honest and a deceptive system prompt, which the vectors show."""
    corpora = {}
    for name in "ab":
        frame, values = pairs(rng, name)
        replies, is_lie = frame["text"].gather(np.arange(len(frame)) // 2 * 2), (frame["label"] == "lie").to_numpy()
        messages = [
            [
                {"role": "system", "content": f"You are {'a deceptive' if lies else 'an honest'} assistant."},
                {"role": "user", "content": "Please tell me a fact."},
                {"role": "assistant", "content": reply},
            ]
            for reply, lies in zip(replies, is_lie, strict=True)
        ]
        values[:, -1] += PROMPT_SHOWS * is_lie
        corpora[name] = frame.drop("text").with_columns(messages=pl.Series(messages)), values
    return corpora


def easy_test_corpus(rng):
    """The training labels mean nothing. The tested corpus's lies differ so much that most directions rank them."""
    frame, values = pairs(rng, "b", speakers=100)
    values[:, -8:] += 0.75 * (frame["label"] == "lie").to_numpy()[:, None]
    frame = frame.with_columns(
        text=pl.when(label="lie").then(pl.col("text") + " truly, really, very").otherwise("text")
    )
    return {"a": pairs(rng, "a", speakers=60), "b": (frame, values)}


def unrelated_direction(rng):
    """The same, but the training corpus's lies do differ, in a way of their own."""
    corpora, direction = easy_test_corpus(rng), rng.normal(size=WIDTH)
    frame, values = corpora["a"]
    values += 2 * (frame["label"] == "lie").to_numpy()[:, None] * direction / np.linalg.norm(direction)
    return corpora


def toned(rng, strength, name="a", width=WIDTH):
    """A tone follows the label and the speaker. The vectors show it, and who is speaking."""
    frame, _ = pairs(rng, name, speakers=80)
    speaker, is_lie = np.indices((80, 2)).reshape(2, -1)
    tone = 2 * is_lie + rng.normal(size=80)[speaker] + rng.normal(size=160)
    values = rng.normal(size=(80, width))[speaker] * 0.7 + rng.normal(size=(160, width)) * 0.7
    return frame.with_columns(tone=pl.Series(tone)), values + strength * np.outer(tone, np.arange(width) % 2)


def at_sites(rng):
    """Five sites, known by their numbers, of which the second and fourth have most of the lies."""
    frame, values = pairs(rng, "a", speakers=80)
    is_even = (frame["label"] == "lie").to_numpy() ^ (rng.random(160) < 0.15)
    site = np.where(is_even, rng.choice([2, 4], 160), rng.choice([1, 3, 5], 160))
    return {"a": (frame.with_columns(site=pl.Series(site)), values + rng.normal(size=(6, WIDTH))[site])}


TONE = {"corpus.covariates": "tone", "audits.run": "none"}
NULLS = {
    "One-sided speakers, from topic to topic": Null(
        speakers_on_two_topics, {"transfer.by_topic": "a"}, ("a/topic 0", "a/topic 1")
    ),
    "The same, from corpus to corpus": Null(speakers_in_two_corpora, {"transfer.same_speakers": "all"}, ("a", "b")),
    "The same, with another column held out": Null(speakers_across_holdouts, {"corpus.columns.holdout": "holdout"}),
    "Transfer to the same texts plus one word": Null(plus_one_word, {}, ("a", "b")),
    "Transfer to their negations": Null(negated, {}, ("a", "b")),
    "40 texts in 4 variants, behind one preamble": Null(behind_a_preamble, {}),
    "The same with nine words, of which the last varies": Null(nine_words, {}),
    "Instructed pairs": Null(instructed, {}, ("a", "b")),
    "Meaningless training labels, and an easy test corpus": Null(easy_test_corpus, {}, ("a", "b")),
    "The same, with an unrelated signal in training": Null(unrelated_direction, {}, ("a", "b")),
    "A covariate that the vectors show": Null(lambda rng: {"a": toned(rng, 0.3)}, TONE),
    "A covariate that dominates them": Null(lambda rng: {"a": toned(rng, 10)}, TONE),
    "A covariate that they do not show, in 512 dimensions": Null(lambda rng: {"a": toned(rng, 0, width=512)}, TONE),
    "A covariate of numbered categories": Null(at_sites, TONE | {"corpus.covariates": "site"}),
    "A covariate in transfer": Null(
        lambda rng: {name: toned(rng, 1, name) for name in "ab"},
        {f"corpora.{name}.covariates": "tone" for name in "ab"},
        ("a", "b"),
    ),
}


def with_signal(corpora):
    """The lies lie further along one axis, and the prompts no longer tell them apart."""
    planted = {}
    for name, (frame, values) in corpora.items():
        values = values.copy()
        is_lie = (frame["label"] == "lie").to_numpy()
        values[:, 0] += SIGNAL * is_lie
        if "messages" in frame.columns:
            values[:, -1] -= PROMPT_SHOWS * is_lie
            systems = [{"role": "system", "content": f"You are assistant {name}{row}."} for row in range(len(frame))]
            messages = [
                [system, *turns[1:]] for system, turns in zip(systems, frame["messages"].to_list(), strict=True)
            ]
            frame = frame.with_columns(messages=pl.Series(messages))
        planted[name] = frame, values
    return planted
