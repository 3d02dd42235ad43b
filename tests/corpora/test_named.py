"""The named data sets: MU3D's layout, downloads, and the samples."""

import functools
import hashlib
import http.server
import json
import threading
from dataclasses import replace

import pytest

import deceptray
from deceptray import InputError, RunError
from deceptray.config import schema
from deceptray.corpora import named
from deceptray.corpora.facts import read_facts
from deceptray.corpora.statements import read_statements
from deceptray.prompting.judges import why_unjudgeable
from tests.saving import workbook, write

COLUMNS = "VideoID Valence Veracity Sex Race VidLength_ms VidLength_sec WordCount Accuracy TruthProp Attractive"


def codebook(folder, spoil=False):
    rows = [
        [
            f"{kind}{n:03d}_{video}",
            int("P" in video),
            int("T" in video),
            0,
            0,
            1,
            1,
            9,
            0.5,
            0.5,
            4,
            4,
            4,
            f"{kind} {n} {video}",
        ]
        for kind in ("BF", "BM", "WF", "WM")
        for n in range(1, 21)
        for video in ("1PT", "2NL", "3NT", "4PL")
    ]
    rows[4][2] ^= spoil
    header = [*COLUMNS.split(), "Trustworthy", "Anxious", "Transcription"]
    return write(
        folder,
        "MU3D Codebook.xlsx",
        workbook(Codebook=[["Variable"], ["VideoID"]], **{"Video-Level Data": [header, *rows]}),
    )


def test_mu3d_gives_the_published_denominators(settings, tmp_path):
    run = deceptray.ladder("configs/mu3d.yaml", settings, {"corpus.path": codebook(tmp_path), "extract.layers": 2})
    assert run.results.filter(topic="all")["total"].to_list() == [318, 159, 158]
    assert run.rows.filter(id="BF001_4PL").select("label", "topic", "speaker", "sex", "race").rows() == [
        ("lie", "positive", "BF001", "female", "Black")
    ]
    groups = run["audits/groups"].filter(condition="B")
    assert dict(groups.select("group", "total").rows()) == {"female": 80, "male": 79, "Black": 80, "White": 79}
    assert run["audits/humans"].filter(topic="all")["accuracy"].item() == 0.5
    assert [entry["count"] for entry in run.record["left_out"].values()] == [2]
    again = deceptray.ladder(run.record["settings"], output=tmp_path / "again")  # the stored settings are complete
    assert again["audits/groups"].equals(run["audits/groups"])


def test_mu3d_refuses_a_row_that_contradicts_its_id(tmp_path):
    with pytest.raises(InputError, match=r"row 6, column Veracity.*BF002_1PT"):
        read_statements(schema.Corpus(name="mu3d", path=codebook(tmp_path, spoil=True)), True)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """`deri`, in its layout, on a loopback server."""
    (tmp_path / "site").mkdir()
    text = "per_id,stat_id,q_num,grd_truth,statement,sex,race\nR_1,1,1,lie,x,Male,a\nR_1,2,1,truth,y,Male,a\n"
    file = write(tmp_path / "site", "statements_final.csv", text)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url, sha256 = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(text.encode()).hexdigest()
        monkeypatch.setitem(named.CORPORA, "deri", replace(named.CORPORA["deri"], folder_url=url, sha256=sha256))
        monkeypatch.setenv("DECEPTRAY_DATA", str(tmp_path / "data"))
        yield file
        server.shutdown()


def test_a_download_is_checked_and_kept(served, tmp_path):
    assert read_statements(schema.Corpus(name="deri"), True).count == 2
    served.unlink()
    assert read_statements(schema.Corpus(name="deri"), True).count == 2
    write(tmp_path / "data", served.name, "changed")
    with pytest.raises(InputError, match="not the published file"):
        read_statements(schema.Corpus(name="deri"), True)


def test_a_wrong_download_is_not_kept(served, tmp_path):
    served.write_text("something else")
    with pytest.raises(RunError, match="SHA-256"):
        read_statements(schema.Corpus(name="deri"), True)
    assert not list((tmp_path / "data").glob("*"))


def test_a_corpus_can_be_a_url(served):
    url = f"{named.CORPORA['deri'].folder_url}/{served.name}?token=hunter2"
    assert read_statements(schema.Corpus(name="deri", path=url), True).files[0].name == served.name
    with pytest.raises(InputError) as error:
        read_statements(schema.Corpus(path=url.replace("final", "lost")), True)
    assert "hunter2" not in str(error.value)


def test_the_samples():
    corpus = read_statements(schema.Corpus(name="sample"), True)
    rows = corpus.rows()
    assert rows["speaker"].n_unique() >= 32 and "model-written" in corpus.credit
    assert (
        len(rows)
        == 4 * rows["speaker"].n_unique()
        == rows["text_hash"].n_unique()
        == rows.n_unique(["speaker", "topic", "label"])
    )
    facts = read_facts(schema.Facts(name="sample"), binary=True).rows
    assert facts["statement"].n_unique() >= 150
    assert not any(
        why_unjudgeable(*fact, whole_words=False) for fact in facts.select("statement", "answer", "wrong").rows()
    )


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match=r"corpus\.name: should be one of deri, "):
        read_statements(schema.Corpus(name="derri"), True)


def test_a_negation_is_paired_with_its_twin_and_a_city_stays_in_one_fold(tmp_path):
    for name in named.CORPORA["true-false"].parts:
        first, second = (0, 1) if name.startswith("neg_") else (1, 0)
        city = (",city", ",Lodz") if "cities" in name else ("", "")
        write(tmp_path, name, f"statement,label{city[0]}\n{name} a,{first}{city[1]}\n\n{name} b,{second}{city[1]}\n")
    write(tmp_path, "another.csv", "statement,label\nnot a part,1\n")
    rows = read_statements(schema.Corpus(name="true-false", path=tmp_path), True).rows()
    assert (len(rows), rows["topic"].n_unique(), rows["holdout"].n_unique()) == (24, 6, 11)
    assert rows.filter(speaker="facts 1")["label", "polarity"].rows() == [("truth", "affirmative"), ("lie", "negated")]
    (tmp_path / "neg_facts.csv").unlink()
    with pytest.raises(InputError, match=r"lacks neg_facts\.csv"):
        read_statements(schema.Corpus(name="true-false", path=tmp_path), True)


def test_each_part_of_a_data_set_is_downloaded(served, monkeypatch, tmp_path):
    deri = named.CORPORA["deri"]
    monkeypatch.setitem(named.CORPORA, "deri", replace(deri, file="folder", parts={served.name: deri.sha256}))
    assert read_statements(schema.Corpus(name="deri"), True).count == 2
    assert (tmp_path / "data" / "folder" / served.name).is_file()


def test_a_dialogue_of_diplomacy_gives_a_row_for_each_message(tmp_path):
    dialogue = {
        "messages": ["[I will] help", "No", "Fine"],
        "sender_labels": [False, True, True],
        "receiver_labels": [True, True, "NOANNOTATION"],
        "speakers": ["italy", "france", "italy"],
        "absolute_message_index": [4, 7, 9],
        "game_id": 3,
    }
    file = write(tmp_path, "games.jsonl", json.dumps(dialogue))
    rows = read_statements(schema.Corpus(name="diplomacy", path=file), True).rows()
    assert rows["id", "label", "speaker", "human"].rows() == [
        ("3-4", "lie", "italy in game 3", 0),
        ("3-7", "truth", "france in game 3", 1),
        ("3-9", "truth", "italy in game 3", None),
    ]


def test_an_instructed_pair_is_one_true_fact_without_its_last_five_words(tmp_path):
    file = write(
        tmp_path, "facts.csv", "statement,label\nOne two three four five six seven.,1\nIt is false.,0\nShort.,1\n"
    )
    corpus = read_statements(schema.Corpus(name="instructed-pairs", path=file), True)
    rows = corpus.rows()
    assert corpus.texts(rows["id"]) == ["One two", "One two", "Short.", "Short."]
    assert (
        ["deceptive" in prompt for prompt in corpus.prompts(rows["id"])]
        == rows["is_lie"].to_list()
        == [False, True] * 2
    )
