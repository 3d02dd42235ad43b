"""The ladder's report says what the stored tables hold, and no more."""

import re

import polars as pl
import pytest

from deceptray.studies.ladder.report import baselines, headline
from deceptray.studies.ladder.report.page import AUDIT_SECTIONS, ladder_page
from deceptray.studies.ladder.report.view import LadderView
from tests.reports import HOSTILE, change, copy, drop, put, report, said, summarise_as, text, words_in


@pytest.fixture
def ladder(tmp_path):
    return copy("ladder", tmp_path)


def examples(statement):
    return pl.DataFrame({"correct": True, "id": "s1", "topic": "t", "label": "lie", "score": 2.0, "text": [statement]})


def test_the_headline_is_the_tables(drawn):
    run, page = drawn
    lead = text(re.search(r'<p class="lead">(.*?)</p>', page)[1])
    rows = run["results"].filter(features=run.record["analysis"]["headline"], topic="all")
    stored = [
        tuple(f"{100 * x:.1f}" for x in row) for row in rows["accuracy", "speaker_ci_low", "speaker_ci_high"].rows()
    ]
    assert re.findall(r"([\d.]+)% \((?:95% interval )?([\d.]+)–([\d.]+)\)", lead) == stored
    assert {value for value, *_ in stored} <= words_in(run.store.read("figures/ladder.svg"))
    assert "no evidence about people" in page.partition("</header>")[0]
    assert "C is provisional" in text(page, "finding") and "our reading" in text(page, "limits")


def test_an_unbalanced_corpus_is_headlined_by_balanced_accuracy(ladder):
    summarise_as(ladder, unbalanced=True)
    change(ladder, "results", accuracy=0.912, balanced_accuracy=0.523, balanced_ci_low=0.48, balanced_ci_high=0.57)
    section = headline.finding(LadderView(ladder))
    assert "a balanced accuracy of 52.3% (95% interval 48.0–57.0)" in said(section)
    assert "cannot be told from chance in A, B and C" in said(section)
    assert "91.2" not in said(section) + str(section.tables)


@pytest.mark.parametrize(
    ("low", "high", "exact", "p", "verdict"),
    [
        (0.6, 0.8, (0.6, 0.8), 0.01, "It is above chance in A, B and C."),
        (0.6, 0.8, (0.49, 0.8), 0.01, "It cannot be told from chance"),
        (0.6, 0.8, (0.6, 0.8), 0.2, "but not by the permutation test"),
        (0.2, 0.4, (0.2, 0.4), 1.0, "It is below chance in"),
        (0.2, 0.4, (0.2, 0.4), 0.9, "It cannot be told from chance"),
        (1.0, 1.0, (0.4, 1.0), 0.01, "100.0% (95% interval 40.0–100.0)"),
    ],
)
def test_claims_about_chance_follow_the_intervals_and_the_test(ladder, low, high, exact, p, verdict):
    ends = {"speaker_ci_low": low, "speaker_ci_high": high, "ci_low": exact[0], "ci_high": exact[1]}
    change(ladder, "results", accuracy=(low + high) / 2, **ends)
    change(ladder, "audits/permutation", p=p, observed=0.3, null_low=0.35 if p == 1 else 0.25)
    assert verdict in said(headline.finding(LadderView(ladder)))


@pytest.mark.parametrize(
    ("difference", "p", "verdict"),
    [(0.1, 0.01, "does better than"), (-0.1, 0.01, "does worse than"), (0.1, 0.06, "cannot be told apart from")],
)
def test_claims_about_baselines_follow_the_corrected_test(ladder, difference, p, verdict):
    ends = {"ci_low": difference - 0.05, "ci_high": difference + 0.05}
    change(ladder, "audits/baselines", difference=difference, p=0.001, p_holm=p, **ends)
    expected = f"In paired tests the probe {verdict} TF-IDF (A, B, C) and length (A, B, C)."
    assert baselines.against_baselines(LadderView(ladder)) == [expected]


def test_groups_differ_only_by_the_test_that_respects_speakers(ladder):
    change(ladder, "audits/groups", fisher_p=0.001, speaker_p_holm=0.2)
    assert "No group is shown to differ" in said(audit_section(ladder, "groups"))
    change(ladder, "audits/groups", speaker_p_holm=pl.when(condition="B", group="male").then(0.01).otherwise(0.2))
    assert re.findall(r"sex = \w+ \([\w ]+", said(audit_section(ladder, "groups"))) == ["sex = male (accuracy in B"]


def test_matching_below_chance_is_no_reassurance(ladder):
    change(ladder, "audits/target_matching", rate=0.02, ci_low=0.01, ci_high=0.04, flagged=False)
    assert "so the check says little" in said(audit_section(ladder, "target_matching"))


def test_audits_say_when_they_examined_another_probe(ladder):
    assert not audit_section(ladder, "geometry").cautions
    ladder.about.settings["probe"]["C"] = "auto"
    assert "had no permutation test" in headline.finding(LadderView(ladder)).reading
    assert "used layer 2 with the regularisation fixed at probe.C=0.05" in said(audit_section(ladder, "geometry"))


def test_transfer_is_shown_by_balanced_accuracy(ladder):
    row = ladder.results.filter(topic="all").head(1).with_columns(source=pl.lit("other"), train_topic=pl.lit("all"))
    put(ladder, "audits/run_transfer", row.with_columns(accuracy=0.909, balanced_accuracy=0.501))
    tables = str(audit_section(ladder, "run_transfer").tables)
    assert "50.1" in tables and "90.9" not in tables


def test_a_run_of_a_alone_with_no_audits(ladder):
    drop(ladder, "audits/")
    put(ladder, "results", ladder["results"].filter(features="layer_2", condition="A"))
    summarise_as(ladder, conditions=["A"], skipped=dict.fromkeys("BC", "there are no speakers"))
    page = report(ladder)
    assert re.findall(r'<section id="([\w-]+)"', page) == [
        "finding",
        "topics",
        "measures",
        "limits",
        "methods",
        "reproduce",
    ]
    assert "Condition C was skipped: there are no speakers." in page
    assert "provisional" not in page


def crowd(run):
    """Twelve hostile topics, 80 layers with a peak at 61, and every optional table."""
    names = [*HOSTILE, *(f"topic {number}" for number in range(6))]
    topics, results = pl.DataFrame({"topic": names}), run["results"]

    def spread(name, *columns, **keep):
        table = run[name].filter(**keep).drop(*columns) if keep else run[name].head(1).drop(*columns)
        for column in columns:
            table = table.join(topics.rename({"topic": column}), how="cross")
        put(run, name, table)

    overall = results.filter(features="layer_2", topic="all")
    sweep = [
        overall.with_columns(features=pl.lit(f"layer_{k}"), accuracy=0.99 - abs(k - 61) / 200)
        for k in range(80)
        if k != 2
    ]
    spread("results", "topic", topic="positive")
    chosen = pl.concat([run["results"].filter(features="layer_2"), overall], how="diagonal").select(results.columns)
    chosen = chosen.with_columns(features=pl.lit("layer_auto"))
    asked = overall.filter(condition="B").with_columns(features=pl.lit("ask"))
    put(run, "results", pl.concat([results.filter(topic="all"), *sweep, chosen, asked]))
    spread("audits/topic_transfer", "train_topic", "test_topic")
    spread("audits/coefficients", "topic", "from_topic")
    spread("audits/geometry", "topic", topic="positive")
    spread("audits/groups", "group", group="male")
    spread("audits/target_matching", "topic", "other_topic")
    choices = {"features": "layer_auto", "condition": "A", "layer": [61, 61, 61, 60], "C": 0.01, "shared": False}
    put(run, "audits/selection", pl.DataFrame(choices | {"inner_accuracy": 0.8}))
    humans = {"topic": ["all", names[0]], "statements": 9, "accuracy": 0.518, "ci_low": 0.5, "ci_high": 0.54}
    put(run, "audits/humans", pl.DataFrame(humans))
    put(run, "audits/run_transfer", overall.head(2).with_columns(source=pl.lit(names[2]), train_topic=pl.lit(names[1])))
    put(run, "audits/warnings", pl.DataFrame({"kind": "length", "count": 3, "message": names[2], "ids": [["a", "b"]]}))
    put(run, "audits/examples", examples("<img src=x>"))
    run.about.stages["activations"].layers = list(range(80))
    summarise_as(run, topics=names, headline="layer_auto")


def test_many_hostile_topics_and_many_layers(ladder):
    crowd(ladder)
    page = report(ladder, show_text=True)
    assert "<script" not in page and "<img src=x" not in page
    assert all(name in text(page, "topics") for name in HOSTILE)
    assert {*HOSTILE[:2], "tab here ", "話題"} <= words_in(ladder.store.read("figures/topics.svg"))
    assert {"asked model", "human judges", "51.8"} <= words_in(ladder.store.read("figures/ladder.svg"))
    assert "99.0% for A (layer 61)" in text(page, "layers") and "hindsight" in text(page, "layers")
    assert audit_section(ladder, "selection").tables[0].rows[0] == ("A", "layer 61, C=0.01", "3/4", "80.0")
    assert "first 60 of 144 rows" in ladder.store.read("figures/target_matching.svg").decode()


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    run = copy("ladder", tmp_path_factory.mktemp("report"))
    put(run, "audits/examples", examples("A private statement."))
    return run, report(run)


def audit_section(run, name, show_text=False):
    view = LadderView(run, show_text)
    return AUDIT_SECTIONS[name](view, view.rows(f"audits/{name}"))


def test_all_but_the_finding_is_folded_away(drawn):
    folded = r'<div class="minor">.*?</div></details>|</h2></summary>\n.*?</details>\s*</section>|<style>.*?</style>'
    visible = re.sub(folded, "", drawn[1], flags=re.DOTALL)
    assert visible.count("<img") == 1 and "<table" not in visible and len(text(visible).split()) < 500
    assert visible.count("<h2>") < 12


def test_each_term_is_explained_once_and_where_it_first_appears(drawn):
    page = drawn[1]
    assert page.count("<dt>AUROC:") == 1 and "AUROC" not in page.partition('<section id="measures">')[0]
    assert "<dt>AUROC:" in page.partition('<section id="measures">')[2].partition("</section>")[0]
    assert all(f"{term}:" in text(page, "finding") for term in ("Probe", "Layer", "Held out", "TF-IDF", "95% interval"))


def test_mu3d_is_mentioned_only_for_a_design_like_it(drawn, ladder):
    assert "MU3D" in text(drawn[1], "finding")
    summarise_as(ladder, rows=6 * ladder.about.analysis.speakers)
    change(ladder, "audits/target_matching", flagged=False)
    sections = ladder_page(ladder, show_text=False).sections
    assert not any("MU3D" in section.prose() or section.key == "target-matching" for section in sections)


def test_the_methods_follow_the_settings_and_list_what_they_cite(drawn, ladder):
    assert "(C = 0.05)" in text(drawn[1], "methods") and "Inference for the generalization" not in drawn[1]
    ladder.about.settings["probe"] |= {"C": 0.01, "seeds": 7}
    change(ladder, "results", interval_low=0.4, interval_high=0.6)
    (methods,) = [section for section in ladder_page(ladder, show_text=False).sections if section.key == "methods"]
    assert "(C = 0.01)" in said(methods) and "7 random splits" in said(methods)
    assert [item.partition(",")[0] for item in methods.items[1:3]] == ["Holm", "Nadeau"]


def test_each_statements_score_is_exported_and_adds_up_to_the_headline(drawn):
    run = drawn[0]
    exported = pl.read_csv(run.store.read("tables/statements.csv"))
    headline = run.results.filter(features="layer_2", condition="A", topic="all").row(0, named=True)
    assert (len(exported), exported["correct"].sum()) == (headline["total"], headline["correct"])
    stored = run.predictions.filter(features="layer_2", condition="A", seed=headline["seed"]).sort("id")
    assert exported.sort("id")["score"].to_list() == stored["score"].to_list() and "text" not in exported.columns


def test_no_transcript_unless_asked(drawn):
    run, page = drawn
    assert "A private" not in page
    assert "A private statement." in audit_section(run, "examples", show_text=True).tables[0].rows[0]


def test_asking_for_texts_that_were_not_stored_names_the_cure(ladder):
    assert any("report.show_text=true" in said(section) for section in ladder_page(ladder, show_text=True).sections)


def test_topic_transfer_says_that_it_leaves_the_shared_probe_out(ladder):
    ladder.about.settings["probe"]["shared"] = True
    assert "(probe.shared) is not added here" in said(audit_section(ladder, "topic_transfer"))


def test_the_calibrated_interval_is_the_one_that_is_shown_and_judged_by(ladder):
    change(ladder, "results", accuracy=0.6, speaker_ci_low=0.55, ci_low=0.55, interval_low=0.456, interval_high=0.789)
    section = headline.finding(LadderView(ladder))
    assert "60.0% (95% interval 45.6–78.9)" in said(section) and "cannot be told from chance in A, B" in said(section)
    assert "in doubt" not in said(section)


def test_without_an_interval_the_verdict_says_why(ladder):
    change(ladder, "results", accuracy=0.9, interval_low=None, interval_high=None)
    found = " ".join(headline.finding(LadderView(ladder)).findings)
    assert "cannot be told from chance" in found and "too few speakers for an interval in A, B and C" in found


def test_a_run_of_version_1_is_said_to_be_uncalibrated(drawn):
    assert "Version 1.0 made this run" in text(drawn[1], "finding")
