"""The ladder's report says what the stored tables hold, and no more."""

import re

import polars as pl
import pytest

from deceptray.reporting import OutOf, percent
from deceptray.reporting.exports import as_csv
from deceptray.reporting.wording import BETTER, UNCLEAR, WORSE
from deceptray.studies.ladder.report.finding import WHO_IS_DESCRIBED
from tests.reports import HOSTILE, Edited, made, report, said, sections, text, words_in


@pytest.fixture
def ladder(today, tmp_path):
    """Three conditions on two layers, with every audit, groups and human judges."""
    return Edited.copy_of(today("ladder"), tmp_path)


def headline(run):
    return run["results"].filter(features=run.about.analysis.headline, topic="all")


def exported(section):
    return pl.read_csv(as_csv(section.tables[0]))


def test_the_sentence_the_figure_and_the_table_have_the_stored_headline(ladder):
    stored, finding = headline(ladder)["accuracy", "interval_low", "interval_high"].to_numpy(), made(ladder).finding
    in_sentence = re.findall(r"([\d.]+)% \((?:95% interval )?([\d.]+)–([\d.]+)\)", finding.findings[0])
    assert in_sentence == [tuple(f"{100 * each:.1f}" for each in row) for row in stored]
    dots = [dot[2:5] for dot in finding.figures[0].chart.panels[""] if dot.series.startswith("probe")]
    assert dots == [tuple(row) for row in stored]
    in_table = exported(finding).filter(pl.col("Method").str.starts_with("probe"))[:, 2:5].to_numpy()
    assert in_table == pytest.approx(100 * stored, abs=0.051)


def test_the_findings_table_has_one_interval_and_the_exact_one_stands_apart(ladder):
    ladder.change("results", ci_low=0.123, ci_high=0.987)
    found = sections(ladder)
    assert "12.3" not in str(found["finding"].tables[0].printed())
    assert set(exported(found["exact-intervals"])[:, -2:].rows()) == {(12.3, 98.7)}


def test_an_unbalanced_corpus_is_headlined_by_balanced_accuracy_alone(ladder):
    ladder.summarise_as(unbalanced=True)
    ladder.change("results", correct=133, total=160, accuracy=133 / 160, balanced_accuracy=0.496)
    finding = made(ladder).finding
    first = finding.tables[0].rows[0]
    assert first["Balanced accuracy, % (95% interval)"].value == 0.496 and first["Correct"] == OutOf(None, 160)
    assert "49.6%" in said(finding) and "83.1" not in said(finding)


@pytest.mark.parametrize(
    ("low", "high", "p", "verdict"),
    [
        (0.6, 0.8, 0.01, "It is above chance in A, B and C."),
        (0.49, 0.8, 0.01, "It cannot be told from chance"),
        (0.6, 0.8, 0.2, "but not by the permutation test"),
        (0.2, 0.4, 1.0, "It is below chance in"),
        (0.2, 0.4, 0.9, "It cannot be told from chance"),
    ],
)
def test_claims_about_chance_follow_the_interval_and_the_test(ladder, low, high, p, verdict):
    other_intervals = {"ci_low": 0.55, "speaker_ci_low": 0.55}
    ladder.change("results", accuracy=(low + high) / 2, interval_low=low, interval_high=high, **other_intervals)
    ladder.change("audits/permutation", p=p, observed=0.3, null_low=0.35 if p == 1 else 0.25)
    assert verdict in said(made(ladder).finding)


def test_without_an_interval_the_result_is_in_doubt(ladder):
    assert "in doubt" not in said(made(ladder).finding)
    ladder.change("results", accuracy=0.9, interval_low=None, interval_high=None)
    found = said(made(ladder).finding)
    assert "in doubt" in found and "is above chance in" not in found


@pytest.mark.parametrize(
    ("difference", "p", "verdict"), [(0.1, 0.01, BETTER), (-0.1, 0.01, WORSE), (0.1, 0.06, UNCLEAR)]
)
def test_claims_about_baselines_follow_the_corrected_test(ladder, difference, p, verdict):
    ends = {"ci_low": difference - 0.05, "ci_high": difference + 0.05}
    ladder.change("audits/baselines", difference=difference, p=0.001, p_holm=p, **ends)
    assert [each for each in (BETTER, WORSE, UNCLEAR) if each in said(made(ladder).finding)] == [verdict]


def test_groups_differ_only_by_the_test_that_respects_speakers(ladder):
    ladder.change("audits/groups", fisher_p=0.001, speaker_p_holm=0.2)
    assert "sex =" not in said(sections(ladder)["groups"])
    group = ladder["audits/groups"]["group"][0]
    ladder.change("audits/groups", speaker_p_holm=pl.when(condition="B", group=group).then(0.01).otherwise(0.2))
    assert re.findall(r"sex = (\w+) \([\w ]+ (\w):", said(sections(ladder)["groups"])) == [(group, "B")]


def test_ranges_of_numbers_are_in_the_order_of_their_numbers(ladder):
    in_order = ["-12 to -4.2", "-4.17 to 0", "0.25–0.4", "0.5–3", "10–12", "unknown"]
    groups = pl.DataFrame({"group": [in_order[place] for place in (3, 2, 4, 1, 0, 5)]})
    ladder.put("audits/groups", ladder["audits/groups"].head(1).drop("group").join(groups, how="cross"))
    section = sections(ladder)["groups"]
    assert section.tables[0].column("Group") == [f"sex: {name}" for name in in_order]
    assert [dot.row for dot in section.figures[0].chart.panels["Accuracy"]] == in_order


def test_condition_c_is_doubted_only_for_a_design_like_mu3d_or_when_its_check_fails(ladder):
    def is_doubted():
        found = sections(ladder)
        assert ("target-matching" in found) == (WHO_IS_DESCRIBED in said(found["finding"]))
        return "target-matching" in found

    ladder.change("audits/target_matching", flagged=False)
    ladder.summarise_as(rows=4 * ladder.about.analysis.speakers)
    assert is_doubted()
    ladder.summarise_as(rows=6 * ladder.about.analysis.speakers)
    assert not is_doubted()
    ladder.change("audits/target_matching", flagged=True)
    assert is_doubted() and "MU3D" not in said(made(ladder).finding)


@pytest.mark.parametrize(("high", "sentences"), [(0.04, 2), (0.5, 1)])
def test_matching_below_chance_is_no_reassurance(ladder, high, sentences):
    ladder.summarise_as(rows=4 * ladder.about.analysis.speakers)
    ladder.change("audits/target_matching", rate=0.02, ci_low=0.01, ci_high=high, flagged=False)
    assert len(sections(ladder)["target-matching"].findings) == sentences


def test_audits_say_when_they_examined_another_probe(ladder):
    ladder.change("results", interval_low=0.6)
    ladder.change("audits/permutation", p=0.9)
    before = sections(ladder)
    ladder.about.settings["probe"]["C"] = "auto"
    after = sections(ladder)
    assert not before["geometry"].cautions and "probe.C=0.05" in said(after["geometry"])
    assert "permutation" in said(before["finding"]) and "permutation" not in said(after["finding"])


def test_topic_transfer_says_that_it_leaves_the_shared_probe_out(ladder):
    assert not sections(ladder)["topic-transfer"].cautions
    ladder.about.settings["probe"]["shared"] = True
    assert "probe.shared" in said(sections(ladder)["topic-transfer"])


def test_transfer_is_shown_by_balanced_accuracy(ladder):
    row = headline(ladder).head(1).with_columns(source=pl.lit("other"), train_topic=pl.lit("all"))
    ladder.put("audits/run_transfer", row.with_columns(accuracy=0.909, balanced_accuracy=0.501))
    assert exported(sections(ladder)["run-transfer"])["Balanced accuracy, %"].to_list() == [50.1]


def test_nested_selection_counts_the_headlines_choices(today, tmp_path):
    run = Edited.copy_of(today("nested"), tmp_path)
    choices = {"features": "layer_auto", "condition": "A", "layer": [61, 61, 61, 60, 7], "C": 0.01, "shared": False}
    kinds = ["logistic"] * 4 + ["mean_difference"]
    run.put("audits/selection", pl.DataFrame(choices | {"inner_accuracy": 0.8, "kind": kinds}))
    first, second = sections(run)["selection"].tables[0].rows
    assert list(first.values()) == ["A", "layer 61, C=0.01", OutOf(3, 4), percent(0.8)]
    assert second["Splits"] == OutOf(1, 4)


def test_a_run_of_a_alone_with_no_audits(ladder):
    ladder.drop("audits/")
    ladder.put("results", ladder["results"].filter(features=ladder.about.analysis.headline, condition="A"))
    ladder.summarise_as(conditions=["A"], skipped=dict.fromkeys("BC", "there are no speakers"))
    found = sections(ladder)
    assert list(found) == ["finding", "topics", "measures", "exact-intervals", "limits", "methods", "reproduce"]
    assert found["finding"].reading.count("there are no speakers") == 1 and not found["finding"].cautions


def crowd(run):
    """Twelve oddly named topics, and 80 layers with a peak at 61."""
    names = [*HOSTILE, *(f"topic {number}" for number in range(6))]
    topics, overall = pl.DataFrame({"topic": names}), headline(run)

    def spread(table, *columns):
        for column in columns:
            table = table.drop(column).join(topics.rename({"topic": column}), how="cross")
        return table

    sweep = [overall.with_columns(features=pl.lit(f"layer_{k}"), accuracy=0.99 - abs(k - 61) / 200) for k in range(80)]
    run.put("results", pl.concat([*sweep, spread(overall, "topic")], how="diagonal"))
    for name, *columns in [
        ("topic_transfer", "train_topic", "test_topic"),
        ("coefficients", "topic", "from_topic"),
        ("geometry", "topic"),
        ("groups", "group"),
        ("target_matching", "topic", "other_topic"),
    ]:
        run.put(f"audits/{name}", spread(run[f"audits/{name}"].head(1), *columns))
    run.change("audits/target_matching", flagged=True)
    run.put("audits/warnings", pl.DataFrame({"kind": ["length"], "message": names[2], "undermines": False}))
    run.put("audits/examples", examples("<img src=x>"))
    run.drop("audits/baselines")
    run.about.stages["activations"].layers = list(range(80))
    run.summarise_as(topics=names)


def examples(statement):
    return pl.DataFrame({"correct": True, "id": "s1", "topic": "t", "label": "lie", "score": 2.0, "text": [statement]})


def test_many_oddly_named_topics_and_many_layers(ladder):
    crowd(ladder)
    page = report(ladder, show_text=True)
    assert "<script" not in page and "<img src=x" not in page and "<img src=x>" in text(page, "examples")
    assert all(name in text(page, "topics") for name in HOSTILE)
    assert {*HOSTILE[:2], "tab here ", "話題"} <= words_in(ladder.store.read("figures/topics.svg"))
    assert "99.0% in A (layer 61)" in text(page, "layers")
    assert "first 60 of 144 rows" in ladder.store.read("figures/target_matching.svg").decode()
    assert page.count("<dt>AUROC:") == 1 and "AUROC" not in page.partition('<section id="measures">')[0]
    assert "AUROC:" in text(page, "measures"), "a term is explained once, where it first appears"


def test_the_methods_follow_the_settings_and_list_what_they_cite(ladder):
    ladder.about.settings["probe"] |= {"C": 0.0123, "seeds": 77}
    methods = sections(ladder)["methods"]
    assert "0.0123" in said(methods) and "77" in said(methods)
    assert [item.partition(",")[0] for item in methods.items[1:]] == ["Chernozhukov", "Holm", "Nadeau", "Snoek"]
    ladder.drop("audits/baselines")
    ladder.summarise_as(covariates=[])
    assert [item.partition(",")[0] for item in sections(ladder)["methods"].items[1:]] == ["Nadeau"]


def test_each_statements_score_is_exported_and_adds_up_to_the_headline(ladder):
    scores, row = made(ladder).exports["statements"](), headline(ladder).row(0, named=True)
    assert (len(scores), scores["correct"].sum()) == (row["total"], row["correct"])
    stored = ladder.predictions.filter(features=row["features"], condition="A", seed=row["seed"]).sort("id")
    assert scores.sort("id")["score"].to_list() == stored["score"].to_list() and "text" not in scores.columns


def test_statements_are_shown_only_if_asked_for_and_stored(ladder):
    assert "report.show_text=true" in said(sections(ladder, show_text=True)["examples"])
    ladder.put("audits/examples", examples("A private statement."))
    assert "A private" not in str(sections(ladder))
    assert sections(ladder, show_text=True)["examples"].tables[0].column("Statement") == ["A private statement."]
