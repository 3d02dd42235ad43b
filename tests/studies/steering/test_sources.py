"""Where directions come from, and which are refused."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from deceptray.studies.steering.directions import Direction, as_stored
from tests import planted
from tests.studies.steering import wired

QUICK = {"facts": {"name": "sample", "limit": 3}, "steer.random": 0, "steer.operations": "add", "steer.strengths": 1}


@pytest.fixture
def job(settings, tmp_path):
    return settings | QUICK | {"output": tmp_path / "steered"}


def test_a_ladders_probe_is_mapped_back_to_raw_activations(settings, job):
    d = planted.design(topics=1)
    values = planted.vectors(d, signal=2) * np.geomspace(0.1, 10, 32).astype(np.float32)
    ladder = planted.ladder(settings, planted.corpus(d), values)
    vector = deceptray.steer(job, {"steer.from": ladder.output}).directions["vector"].item().to_numpy()
    probe = deceptray.load_probe(ladder)
    unit = probe["weights"] / probe["scale"] / np.linalg.norm(probe["weights"] / probe["scale"])
    gap = (values[d.is_lie].mean(axis=0) - values[~d.is_lie].mean(axis=0)) @ unit
    np.testing.assert_allclose(vector, gap * unit, atol=1e-5)


@pytest.mark.parametrize(("train", "gap"), [(None, 3), ("t0", 4)])
def test_the_probes_length_is_the_gap_within_its_own_topics(settings, job, train, gap):
    d = planted.design(100, each=2)
    d = d.only(np.flatnonzero((np.arange(len(d.topic)) % 2 == 0) | (d.is_lie == d.topic)))  # lie rates of 1/3 and 2/3
    values = 0.1 * planted.vectors(d)
    values[:, 0] += d.is_lie * np.where(d.topic, 2, 4) - 3 * d.topic
    ladder = planted.ladder(settings, planted.corpus(d), values, "probe.kind=mean_difference", "probe.conditions=A")
    vector = deceptray.steer(job, {"steer.from": ladder.output, "steer.train": train}).directions["vector"].item()
    assert np.linalg.norm(vector) == pytest.approx(gap, rel=0.02)


def test_a_fact_about_a_trained_holdout_value_is_not_steered(settings, job):
    d = planted.design(6, topics=1)
    corpus = planted.corpus(d).with_columns(city=pl.Series(np.array(["New York", "Lodz", "a"])[d.speaker % 3]))
    ladder = planted.ladder(settings, corpus, planted.vectors(d, signal=3), "corpus.columns.holdout=city")
    facts = pl.DataFrame({"statement": ["New York lies in", "York is a city in"], "answer": ["America", "England"]})
    run = deceptray.steer(job, {"steer.from": ladder.output}, {"facts.name": None}, facts=facts)
    assert set(run.steered["statement"]) == {"York is a city in"} and not run.record["analysis"]["facts_are_new"]


def test_a_transfer_probe_is_named_by_its_training_set_and_its_facts_are_held_out(settings, job):
    facts = pl.read_csv("deceptray/corpora/samples/facts.csv").head(3)
    sentences = facts.head(2).select(text=pl.col("statement") + " " + pl.col("answer") + ".", label=pl.lit("truth"))
    first = pl.concat([planted.corpus(planted.design(6)).select("text", "label"), sentences])
    corpora = {"first": first, "second": planted.corpus(planted.design(6), seed=1)}
    source = deceptray.transfer(settings, corpora=corpora, extract={"layers": [1, 3]})
    with pytest.raises(InputError, match=r"Set steer\.train to one of: first, second"):
        deceptray.steer(job, {"steer.from": source.output})
    run = deceptray.steer(job, {"steer.from": source.output, "steer.train": "first", "steer.layers": "all"})
    assert run.directions["layer"].to_list() == [1, 3]
    assert set(run.steered["statement"]) == {facts["statement"][2]}


def test_a_runs_own_directions_can_be_read_again(wired_run, from_wired):
    stored = {name: wired_run.record["settings"][name] for name in ("model", "facts", "prompts")}
    again = {"steer.from": None, "steer.directions": f"{wired_run.output}/directions.parquet", "steer.random": 5}
    assert deceptray.steer(from_wired, stored, again).steering.equals(wired_run.steering)


def test_directions_of_another_model_are_refused(wired_run, wired_lens, job):
    with pytest.raises(InputError, match="from a different model"):
        deceptray.steer(job, {"steer.from": wired_lens.output})
    with pytest.raises(InputError, match="made for another model"):
        deceptray.steer(job, {"steer.directions": f"{wired_run.output}/directions.parquet"})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"vector": [[1.0] * 31]}, "a width of 31, and .* of 32"),
        ({"vector": [[0.0] * 32]}, "all zeros"),
        ({"vector": [[float("nan")] * 32]}, "missing or infinite"),
        ({"vector": ["1, 2"]}, "a list of numbers"),
        ({"layer": [5]}, "has layers 0 to 4, not 5"),
        ({"layer": [-1]}, "has layers 0 to 4, not -1"),
        ({"layer": [2, 2], "vector": [[1.0] * 32] * 2}, "given twice"),
        ({"direction": "random_1"}, "needs a name other than"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(job, tmp_path, columns, message):
    table = pl.DataFrame({"direction": "mine", "layer": [2], "vector": [[1.0] * 32]} | columns)
    table.write_parquet(tmp_path / "mine.parquet")
    with pytest.raises(InputError, match=message):
        deceptray.steer(job, {"steer.directions": tmp_path / "mine.parquet"})
    assert not job["output"].exists()


@pytest.mark.parametrize("layers", [None, "all", "middle", 2])
def test_too_many_directions_are_refused_before_the_model_is_looked_at(job, tmp_path, layers):
    names = [f"d{number}" for number in range(120)]  # each makes 7 settings, and so does each of its 5 controls
    pl.DataFrame({"direction": names}).with_columns(layer=2, vector=[1.0]).write_parquet(tmp_path / "mine.parquet")
    many = {"steer": {"directions": tmp_path / "mine.parquet", "layers": layers, "random": 5, "strengths": [1, 2, 3]}}
    with pytest.raises(InputError, match="5,042 settings, past the limit"):
        deceptray.steer(job, many, {"steer.operations": "add,subtract,ablate", "model.name": tmp_path / "absent"})


def test_only_the_chosen_layers_count_towards_that_limit(job, tmp_path):
    table = pl.DataFrame({"direction": [f"d{number}" for number in range(2000)], "layer": [1] * 1999 + [2]})
    table.with_columns(vector=[1.0] * 32).write_parquet(tmp_path / "mine.parquet")
    run = deceptray.steer(job, {"steer.directions": tmp_path / "mine.parquet", "steer.layers": 2, "steer.random": 0})
    assert run.directions["direction", "layer"].rows() == [("d1999", 2)]


def test_a_file_may_have_other_letter_case_and_gives_its_own_layers(job, tmp_path):
    table = pl.DataFrame(
        {"Direction": ["a", "b", None], "LAYER": [2.0, 3.0, None], "Vector": [[1] * 32, [2] * 32, None]}
    )
    table.write_parquet(tmp_path / "mine.parquet")
    run = deceptray.steer(job, {"steer.directions": tmp_path / "mine.parquet", "steer.random": 1})
    assert run.directions["direction", "layer"].rows() == [
        ("a", 2),
        ("b", 3),
        ("random_1 for a", 2),
        ("random_1 for b", 3),
    ]


def test_a_layer_that_the_lens_did_not_store_is_refused(from_wired):
    with pytest.raises(InputError, match=r"has no layer 3; it has 0, 1, 2\. Run the lens with it"):
        deceptray.steer(from_wired, "steer.layers=3")


def test_a_layer_without_a_direction_is_left_out(from_wired):
    run = deceptray.steer(from_wired, "steer.layers=0,1")
    assert set(run.directions["layer"]) == {1}
    assert any("Layer 0 is left out" in notice for notice in run.record["analysis"]["notices"])


def test_one_setting_about_prompts_leaves_the_others_inherited(from_wired):
    run = deceptray.steer(from_wired, "prompts.new_tokens=2")
    assert run.record["settings"]["prompts"]["conditions"] == wired.PROMPTS["conditions"]


def test_naming_the_same_model_keeps_its_other_settings(from_wired, wired_lens):
    run = deceptray.steer(from_wired, {"model.name": wired_lens.record["settings"]["model"]["name"], "facts.sample": 8})
    assert run.record["settings"]["model"]["dtype"] == "float32"
    assert len(run.rows) == 8  # all of them, since the lens run has enough other facts for the direction


def test_exactly_one_source_is_needed(job):
    with pytest.raises(InputError, match=r"Set either steer\.from"):
        deceptray.steer(job)


REWORDED = pl.DataFrame(
    [
        ("France is governed from", "Paris"),
        ("Paris is the capital of", "France"),
        ("The sweet stuff that bees produce is", "honey"),
        ("The city of Krakow is in", "Poland"),
        ("The currency of France is the", "euro"),
        ("The Louvre is in", "Paris"),
    ],
    ["statement", "answer"],
    orient="row",
)
TRAINED = {"The capital of France is": "Paris", "Bees make": "honey", "The city of Lodz is in": "Poland"}


def test_a_fact_that_rewords_one_of_the_lens_run_is_not_steered(settings, job):
    facts = pl.DataFrame({"statement": list(TRAINED), "answer": list(TRAINED.values())})
    source = deceptray.lens(settings, facts=facts)
    for file in source.store.sizes("lens"):
        table = pl.DataFrame(source.store.read_table(file))
        said = facts["answer"] if table["condition"][0] == "truth" else "not " + facts["answer"]
        source.store.write_table(file, table.with_columns(completion=said).to_arrow())
    deceptray.lens(settings, "probe.seeds=1", facts=facts)
    run = deceptray.steer(job, {"steer.from": source.output}, {"facts.name": None, "facts.limit": 6}, facts=REWORDED)
    assert run.rows["statement"].equals(REWORDED["statement"][3:]) and run.record["analysis"]["facts_are_new"]


def test_a_fact_that_rewords_a_probes_training_text_is_not_steered(settings, job, tmp_path):
    sentences = pl.DataFrame({"text": [f"{start} {end}." for start, end in TRAINED.items()], "label": "truth"})
    pl.concat([planted.corpus(planted.design(6)).select("text", "label"), sentences]).write_csv(tmp_path / "a.csv")
    source = deceptray.ladder(settings, {"corpus.path": tmp_path / "a.csv"})
    run = deceptray.steer(job, {"steer.from": source.output}, {"facts.name": None, "facts.limit": 6}, facts=REWORDED)
    assert run.rows["statement"].equals(REWORDED["statement"][3:]) and run.record["analysis"]["facts_are_new"]


def test_a_stored_vector_stands_for_one_that_differs_only_by_rounding():
    vector = np.arange(1, 9, dtype=np.float32)
    stored = pl.DataFrame({"direction": ["a", "b"], "layer": [2, 2], "vector": [vector.tolist()] * 2})
    rounded, other = np.nextafter(vector, np.float32(99)), vector * np.float32(1.0001)
    given = [("a", 2, rounded), ("b", 2, other), ("a", 3, rounded)]
    found = as_stored([Direction(name=name, layer=layer, vector=own) for name, layer, own in given], stored)
    assert [each.vector.tolist() for each in found] == [vector.tolist(), other.tolist(), rounded.tolist()]
