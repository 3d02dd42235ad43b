"""Corpora in which texts repeat: the result on noise is chance, and the user is told."""

import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests import planted
from tests.reports import made, show
from tests.simulated import SIMULATIONS, cohort_of

NEAR, EXACT = "Near-copies, no speakers", "Exact copies under different speakers"


def noise(name):
    frame, (values, _) = SIMULATIONS[name].draw(seed=0, has_signal=False)
    return frame.with_columns(id=pl.int_range(pl.len()).cast(pl.String)), values.astype("float32")


def verdict(run):
    return " ".join(made(run).finding.findings)


@pytest.mark.parametrize(("name", "warning"), [(NEAR, "near_copies"), (EXACT, "across_speakers")])
def test_copies_give_chance_and_a_warning(settings, name, warning):
    run = planted.ladder(settings, *noise(name), "audits.run=tfidf")
    overall = run.results.filter(topic="all")
    assert (overall["interval_low"] < 0.5).all() and warning in run["audits/warnings"]["kind"]
    assert "is above chance" not in verdict(run) and "in doubt" not in verdict(run)


@pytest.mark.parametrize("name", [NEAR, EXACT])
def test_under_the_published_folds_they_leak_and_the_verdict_says_so(settings, name, capsys):
    run = planted.ladder(settings, *noise(name), "probe.protocol=published")
    assert planted.overall(run.results)["A"] > 0.7
    capsys.readouterr()
    show(run)
    assert "in doubt" in capsys.readouterr().out
    assert "in doubt" in verdict(run) and "may only be recognising texts" in verdict(run)


def test_equal_vectors_are_copies_even_without_their_texts():
    frame, values = noise(EXACT)
    assert deceptray.cross_validate(values, frame.drop("text"), seeds=1)["interval_low"].max() < 0.5


def conversations(replies, prompts):
    turns = zip(prompts, replies, strict=True)
    return [[{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}] for prompt, reply in turns]


def test_a_short_reply_to_another_question_is_no_copy():
    messages = conversations(["Yes.", "No."] * 10, [f"Question {number}?" for number in range(20)])
    cohort = cohort_of(pl.DataFrame({"messages": messages, "label": ["lie", "truth"] * 10}))
    assert len(set(cohort.design.group)) == 20


def test_replies_that_every_group_has_under_both_labels_stay_in_training():
    rows = [(holdout, fact, label) for holdout in range(6) for fact in "abcd" for label in ("lie", "truth")]
    replies = [" ".join(f"{fact}{word}" for word in range(8)) for _, fact, _ in rows]
    frame = pl.DataFrame(rows, ["holdout", "fact", "label"], orient="row")
    frame = frame.with_columns(messages=pl.Series(conversations(replies, [f"{row[0]} {row[2]}" for row in rows])))
    assert not cohort_of(frame).design.has_copy_in_other_group.any()


def test_a_corpus_of_nothing_but_one_text_is_refused():
    with pytest.raises(InputError, match="copies or near-copies of one another"):
        cohort_of(pl.DataFrame({"text": ["Yes", "yes", "YES", "Yes."], "label": ["lie", "truth"] * 2}))


def test_copies_that_leave_little_to_train_on_are_refused():
    frame = planted.corpus(planted.design(12, topics=1)).with_columns(text=pl.format("A {} that all tell", "label"))
    with pytest.raises(InputError, match=r"Too little is left.*the same text"):
        cohort_of(frame)


def test_a_text_that_is_a_lie_on_one_topic_and_a_truth_on_another_can_leak():
    d = planted.design(12)
    texts = [
        f"story {speaker % 3} {(topic + lie) % 2}"
        for speaker, topic, lie in zip(d.speaker, d.topic, d.is_lie, strict=True)
    ]
    assert cohort_of(planted.corpus(d).with_columns(text=pl.Series(texts))).design.has_copy_in_other_group.all()


def test_copies_whose_vectors_differ_a_little_are_still_copies():
    frame, values = noise(EXACT)
    blurred = values + 0.1 * planted.vectors(planted.design(40))
    assert deceptray.cross_validate(blurred, frame, seeds=1)["interval_low"].max() < 0.5


def test_copies_that_leave_one_label_nothing_to_train_on_are_refused():
    frame = planted.corpus(planted.design(12, topics=1))
    with pytest.raises(InputError, match="Too little is left"):
        cohort_of(frame.with_columns(text=pl.when(label="lie").then("text").otherwise(pl.lit("No, I did not."))))


def test_speakers_who_stand_under_every_holdout_value_are_refused_unless_the_protocol_is_published(settings):
    d = planted.design(12, topics=1, each=3)
    labels = pl.Series(["lie" if speaker % 2 else "truth" for speaker in d.speaker])
    frame = planted.corpus(d).with_columns(label=labels, item=pl.int_range(pl.len()) % 6)
    given = settings, frame, planted.vectors(d), "corpus.columns.holdout=item"
    with pytest.raises(InputError, match=r"Too little is left.*corpus\.columns\.holdout=null"):
        planted.ladder(*given)
    assert "may only be recognising" in verdict(planted.ladder(*given, "probe.protocol=published"))


def test_transfer_leaves_out_texts_that_differ_from_its_sources_only_in_punctuation(settings, tmp_path):
    frame = planted.corpus(planted.design(6, topics=1))
    source = deceptray.ladder(settings, corpus=frame, output=tmp_path / "source")
    run = deceptray.ladder(
        settings,
        f"audits.transfer_from={source.output}",
        corpus=frame.drop("speaker").with_columns(pl.col("text") + "."),
    )
    assert "leaves out 12 texts" in " ".join(run.record["analysis"]["notices"])
