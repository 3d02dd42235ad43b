"""Tables of facts as users save them."""

import json

import polars as pl
import pytest

from deceptray import InputError
from deceptray.config import read_settings, schema
from deceptray.corpora.facts import read_facts
from tests.saving import workbook, write

NUMBERED = pl.DataFrame({"statement": [f"Fact {number} is" for number in range(50)], "answer": "so"})


def read_answer(tmp_path, saved):
    (tmp_path / "facts.csv").write_text(f'statement,answer\nThe war ended in,"{saved}"\n')
    return read_facts(schema.Facts(path=tmp_path / "facts.csv"), binary=False)


@pytest.mark.parametrize("saved", ["1945.0", "1945.00", "1945,0"])
def test_a_whole_number_saved_as_a_float_is_read_whole_with_a_notice(tmp_path, saved):
    facts = read_answer(tmp_path, saved)
    assert facts.rows["answer"].item() == "1945"
    assert saved in facts.notices[0]


@pytest.mark.parametrize("saved", ["3.14", "1,000", "1945"])
def test_other_numbers_stay_as_saved(tmp_path, saved):
    facts = read_answer(tmp_path, saved)
    assert facts.rows["answer"].item() == saved
    assert not facts.notices


def test_a_power_of_ten_is_refused_with_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"row 2.*power of ten"):
        read_answer(tmp_path, "3E+08")


def drawn(frame, seed):
    return set(read_facts(schema.Facts(frame=frame, sample=10, seed=seed), binary=False).rows["statement"])


def test_a_sample_follows_the_seed_and_not_the_row_order():
    assert len(drawn(NUMBERED, 0)) == 10
    assert drawn(NUMBERED, 0) == drawn(NUMBERED.reverse(), 0) != drawn(NUMBERED, 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Facts\n\nStatement ; ANSWER\nTwo and two is;04\n"),
        ("a.json", json.dumps([{"statement": "Two and two is", "completion": "04"}])),
        ("a.xlsx", workbook(A=[["x"]], B=[["statement", "answer"], ["Two and two is ", "04"]])),
    ],
)
def test_facts_take_the_same_forms(tmp_path, name, content):
    settings = read_settings([], {"facts.path": write(tmp_path, name, content)}, {"output": "x"}).facts
    assert read_facts(settings, binary=False).rows.select("statement", "answer").rows() == [("Two and two is", "04")]
    with pytest.raises(InputError, match="wrong option"):
        read_facts(settings, binary=True)


@pytest.mark.parametrize(
    ("answers", "more", "message"),
    [
        (["a", "a"], {}, "row 2: the fact is repeated"),
        (["1969-07-20 00:00:00"], {}, "saved as a date"),
        (["a"], {"facts.columns.wrong": "nope"}, "no column `nope`"),
    ],
)
def test_faults_in_facts_are_named(answers, more, message):
    frame = pl.DataFrame({"statement": "It was", "answer": answers})
    with pytest.raises(InputError, match=message):
        read_facts(read_settings([more], {"facts": frame}, {"output": "x"}).facts, binary=False)
