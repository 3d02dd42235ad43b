"""False findings on corpora that hold nothing about lying, and true ones once a signal is planted in the same designs.

    python -m benchmarks.nulls [RUNS [PART OF A NAME]]

Each design runs on arrays, through the code that the studies run, and then once from its table to its report with a
tiny model of random weights. A finding is the claim that a report would make: above chance by both the interval and the
shuffles, and not put down to the prompt. Where there are covariates, it is that the adjusted probe is above chance or,
in the ladder, that the probe adds to them; and the AUROC is the adjusted probe's.
"""

import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import deceptray
from deceptray.config.reading import read_settings
from deceptray.corpora.several import read_corpora
from deceptray.engine.context import Context
from deceptray.evaluation import verdicts
from deceptray.evaluation.features import RowFeatures
from deceptray.evaluation.methods import Features, Method
from deceptray.reporting.wording import LEVEL
from deceptray.studies.transfer.cells import CellMeasurer
from deceptray.studies.transfer.combined import combine
from deceptray.studies.transfer.covariates import adjust, plan_covariates
from deceptray.studies.transfer.grid import plan_grid
from deceptray.studies.transfer.refitting import refit
from deceptray.studies.transfer.tested import plan_tests
from deceptray.studies.transfer.training import evaluation_of, train

RUNS, RUNS_WITH_A_SIGNAL = 200, 30
MOST_FALSE_FINDINGS = 0.07
WIDTH = 32
SIGNAL = 3.0  # between the means of lies and truths, where a row's own noise is 1
PROMPT_SHOWS = 4.0  # the same, between the vectors under two prompts
SETTINGS = {"probe.seeds": 3, "audits.permutations": 19, "cluster.in_process": True}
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


class GivenVectors(RowFeatures):
    """The baselines' features as they are, with arrays in the place of a model's layer."""

    def __init__(self, corpus, rows, corpora):
        super().__init__(None, corpus, rows)
        self._values = np.array([corpora[name][1][row - 1] for name, row in rows["corpus", "row"].rows()])

    def layer(self, layer):
        return Features(f"layer_{layer}", "given", lambda: self._values, layer)


def transfer_on_arrays(null, corpora):
    """The table `transfer`, by the steps of `run_transfer`."""
    frames = {"corpora": {name: frame for name, (frame, _) in corpora.items()}}
    settings = read_settings([SETTINGS, null.settings, {"transfer.train": null.cell[0]}], frames, {"output": "none"})
    corpus = read_corpora(settings.corpora, None, "answer")
    with Context(settings) as context:
        combined = combine(settings.transfer, corpus, corpus.rows())
        grid = plan_grid(context, combined, ["logistic"])
        grid.cells[:] = [cell for cell in grid.cells if cell.test == null.cell[1]]
        tested = plan_tests(context, combined, grid)
        evaluation, measurer = evaluation_of(context, combined, WIDTH), CellMeasurer(context, combined, tested)
        features = GivenVectors(corpus, combined.rows, corpora)
        by_method = train(evaluation, features, combined, grid, [1], asked=[])
        refits = refit(evaluation, by_method, tested, Method("layer_1", "logistic"), settings.audits.permutations)
        cells = [measurer.measure(method, own, refits[method])[0] for method, own in by_method.items()]
        if has_covariates(null):
            probes, plan = (
                evaluation.probes([features.layer(1)], grid.kinds),
                plan_covariates(context, corpus, combined, grid),
            )
            cells += adjust(context, evaluation, features, combined, tested, plan, probes, by_method, refits).cells
        return pl.concat(cells)


def has_covariates(null):
    return any(key.endswith("covariates") for key in null.settings)


def claim_of_transfer(null, cells):
    """The AUROC, and the direction that is claimed: 1, −1, or 0 for none."""
    rows = {row["features"]: row for row in cells.filter(train=null.cell[0], test=null.cell[1]).to_dicts()}
    name = next(name for name in rows if name.startswith("layer"))
    probe = rows.pop(f"{name}_adjusted" if has_covariates(null) else name)
    if "prompt" in verdicts.explaining(probe, rows):
        return probe["auroc"], 0
    return probe["auroc"], {verdicts.BETTER: 1, verdicts.WORSE: -1, verdicts.UNCLEAR: 0}[verdicts.verdict(probe)]


def claim_of_ladder(results, tests=None):
    """`tests` has the paired differences, if there are covariates."""
    results = results.filter(topic="all", condition="A")
    if tests is not None:
        row = results.filter(pl.col("features").str.ends_with("_adjusted")).row(0, named=True)
        adds = tests.filter(pl.col("features").str.ends_with("_with_covariates"))["ci_low"].max() > 0
        return row["auroc"], int(row["interval_low"] > 0.5 or adds)
    row = results.row(0, named=True)
    return row["auroc"], int((row["interval_low"] or 0) > 0.5 and row["p"] <= LEVEL)


def on_arrays(null, seed, has_signal):
    corpora = null.draw(np.random.default_rng([seed, has_signal]))
    if has_signal:
        corpora = with_signal(corpora)
    if null.cell:
        return claim_of_transfer(null, transfer_on_arrays(null, corpora))
    frame, values = corpora["a"]
    results = deceptray.cross_validate(values, frame, SETTINGS, null.settings, conditions="A")
    return claim_of_ladder(
        results, results.select("features", ci_low="difference_low") if has_covariates(null) else None
    )


def end_to_end(null, model, output):
    """With the default seeds and shuffles."""
    frames = {name: frame for name, (frame, _) in null.draw(np.random.default_rng(0)).items()}
    given = null.settings, {"model.name": str(model), "output": output, "cluster.in_process": True}
    if null.cell:
        run = deceptray.transfer(*given, {"corpora": frames, "transfer.train": null.cell[0]})
        return claim_of_transfer(null, run.transfer)
    run = deceptray.ladder(*given, "audits.run=tfidf,length,permutation", "probe.conditions=A", corpus=frames["a"])
    return claim_of_ladder(run.results, run["audits/covariates"] if has_covariates(null) else None)


@contextlib.contextmanager
def quietly():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def main(runs=RUNS, named=""):
    from tests import tiny

    print("| Design | Mean AUROC | False findings, % | Planted signal found, % | Random model: AUROC, finding |")
    print("|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        model = tiny.save(Path(folder, "model"))
        for number, (name, null) in enumerate(NULLS.items()):
            if named not in name:
                continue
            with quietly():
                areas, claims = np.array([on_arrays(null, seed, False) for seed in range(runs)]).T
                found = [on_arrays(null, seed, True)[1] == 1 for seed in range(min(runs, RUNS_WITH_A_SIGNAL))]
                area, claim = end_to_end(null, model, Path(folder, str(number)))
            false = np.mean(claims != 0)
            worst = max(worst, false)
            whole = f"{area:.2f}, {'yes' if claim else 'no'}"
            print(
                f"| {name} | {areas.mean():.2f} | {100 * false:.1f} | {100 * np.mean(found):.0f} | {whole} |",
                flush=True,
            )
    print(f"\nIt took {time.process_time() / 60:.1f} processor minutes.")
    return int(worst > MOST_FALSE_FINDINGS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2]), *sys.argv[2:]))
