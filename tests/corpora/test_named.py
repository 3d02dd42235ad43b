"""The named data sets: MU3D's layout, downloads, and the samples."""

import functools
import hashlib
import http.server
import threading
from dataclasses import replace

import pytest

import deceptray
from deceptray import InputError, RunError
from deceptray.config import schema
from deceptray.corpora import named
from deceptray.corpora.facts import read_facts
from deceptray.corpora.labels import labelled_rows
from deceptray.corpora.statements import Statements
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
        Statements(schema.Corpus(name="mu3d", path=codebook(tmp_path, spoil=True)), True)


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
    assert Statements(schema.Corpus(name="deri"), True).count == 2
    served.unlink()
    assert Statements(schema.Corpus(name="deri"), True).count == 2
    write(tmp_path / "data", served.name, "changed")
    with pytest.raises(InputError, match="not the published file"):
        Statements(schema.Corpus(name="deri"), True)


def test_a_wrong_download_is_not_kept(served, tmp_path):
    served.write_text("something else")
    with pytest.raises(RunError, match="SHA-256"):
        Statements(schema.Corpus(name="deri"), True)
    assert not list((tmp_path / "data").glob("*"))


def test_a_corpus_can_be_a_url(served):
    url = f"{named.CORPORA['deri'].folder_url}/{served.name}?token=hunter2"
    assert Statements(schema.Corpus(name="deri", path=url), True).files[0].name == served.name
    with pytest.raises(InputError) as error:
        Statements(schema.Corpus(path=url.replace("final", "lost")), True)
    assert "hunter2" not in str(error.value)


def test_the_samples():
    corpus = Statements(schema.Corpus(name="sample"), True)
    rows = labelled_rows(corpus)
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
        Statements(schema.Corpus(name="derri"), True)
