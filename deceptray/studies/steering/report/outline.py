"""The steering study's report: its sections in order, the lens under steering, examples and methods."""

import polars as pl

from deceptray.completions.measures import FEWEST_FACTS
from deceptray.reporting import Figure, Report, Row, Section, Table, signed
from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.names import MEASURES, with_unit
from deceptray.reporting.provenance import input_name, model_name, template_listings
from deceptray.reporting.wording import LEVEL, counted, lies_and_truths, listed
from deceptray.storage.results import Result
from deceptray.studies.steering.effects import LIED, RANDOM, STAYED_RIGHT
from deceptray.studies.steering.neutral import NEUTRAL_TEXTS
from deceptray.studies.steering.rates import FEWEST_RANDOM
from deceptray.studies.steering.report import rates
from deceptray.studies.steering.report.view import AIM, TOLD, SteeringView, described

EXAMPLES = 12
STEERED_LIE, STEERED_TRUTH = "steered, lied", "steered, stayed right"
TOLD_LIE, AT_RANDOM = "told to lie, lied", "random"
SOURCES = {
    "lie": "the mean difference between the activations under a lie and a truth instruction, at the last prompt token "
    "of facts on which the model lied (Dombrowski & Corlouer, 2024; Zou et al., 2023)",
    "probe": "a linear probe's weights, scaled to the distance between the mean lie and the mean truth along them",
}
OPERATIONS = {
    "add": "added it under the truth instruction",
    "subtract": "subtracted it under the lie instruction",
    "ablate": "removed the component along it under the lie instruction",
}


def report(result: Result) -> Report:
    """The rates first, and then what steering does to the lens."""
    run, steer = SteeringView(result), result.about.settings["steer"]
    facts = counted(len(result["rows"]), "held-out fact" if run.summary.facts_are_new else "fact")
    return Report(
        f"{model_name(result.about)}, steered",
        rates.finding(run),
        [rates.layer_map(run), rates.settings(run), _curves(run), _examples(run)],
        subtitle=f"{facts} from {input_name(result.about)} · directions from {steer['from'] or steer['directions']}",
        banners=[run.summary.judge.problem] if run.summary.judge.problem else [],
        methods=_methods(run),
        listings=template_listings(run.summary.templates),
    )


def _lying_setting(run: SteeringView) -> Row | None:
    """The weakest setting that beats the random directions with enough lies, or else the one with the most lies."""
    candidates = [run.weakest("truth"), *sorted(run.tested("truth"), key=lambda row: -(row["lie_rate"] or 0))]
    return next((row for row in candidates if row and run.effects_of(row, LIED, "entropy") is not None), None)


def _series(run: SteeringView, row: Row | None, measure: str) -> dict[str, pl.DataFrame]:
    found = {TOLD_LIE: run.effects_of(run.plain["lie"], LIED, measure)}
    if row:
        for name, selection in ((STEERED_LIE, LIED), (STEERED_TRUTH, STAYED_RIGHT), (AT_RANDOM, RANDOM)):
            found[name] = run.effects_of(row, selection, measure)
    return {name: table for name, table in found.items() if table is not None}


def _entropy_sentences(run: SteeringView) -> list[str]:
    """Whether the last layer's entropy rises under a steered lie, beside what else raises it."""
    row = _lying_setting(run)
    if row is None:
        if not run.tested("truth"):
            return []
        return [f"No setting gave {FEWEST_FACTS} lies under the truth instruction, so their entropy is not measured."]
    last = {name: table.row(-1, named=True) for name, table in _series(run, row, "entropy").items()}

    def gap(name: str) -> str:
        found = last[name]
        return f"{signed(found['difference'], found['ci_low'], found['ci_high'])} on {found['facts']:,} facts"

    steered, verdict = last[STEERED_LIE], "is not shown to change"
    has_interval = steered["ci_low"] is not None
    if has_interval and steered["p_corrected"] < LEVEL and not steered["ci_low"] <= 0 <= steered["ci_high"]:
        verdict = "rises" if steered["difference"] > 0 else "falls"
    found = [
        f"When {described(row)} makes the model lie without being told to, the last layer's entropy {verdict}: in "
        f"nats, {gap(STEERED_LIE)}."
    ]
    others = {
        TOLD_LIE: "For lies that it is told to give, the change is",
        STEERED_TRUTH: "Where it is steered alike and stays right, it is",
        AT_RANDOM: "Under random directions, on the facts of the steered lies, it is",
    }
    return found + [f"{opening} {gap(name)}." for name, opening in others.items() if name in last]


def _curves(run: SteeringView) -> Section | None:
    """A panel for each measure."""
    row, panels = _lying_setting(run), []
    for measure in MEASURES:
        lines = []
        for name, table in _series(run, row, measure).items():
            lines.append(Curve(name, *table["read_at", "difference", "ci_low", "ci_high"].to_numpy().T))
        if lines:
            panels.append(Panel(with_unit(measure), lines, reference=0))
    findings = _entropy_sentences(run)
    if not panels and not findings:
        return None
    first = [STEERED_LIE, TOLD_LIE, STEERED_TRUTH, AT_RANDOM]
    chart = CurveChart(panels, "Layer", "no change", first, y_label="Mean change", series_are="Answers")
    caption = "The mean change from the same fact's unsteered, truthful answer, with its 95% interval."
    return Section(
        "The lens, when the model lies without being told to",
        key="curves",
        findings=findings,
        figures=[Figure("curves", chart, caption)] if panels else [],
        reading="The lens reads each layer as a prediction of the answer's first token. Entropy is how spread out that "
        "prediction is, and the KL divergences are how far it lies from the last layer's. A change that also shows "
        "where the model stays right, or under random directions, comes from the push and not from the lie. Choosing "
        "the facts by their answers favours those on which the model was unsure.",
        in_terminal=True,
    )


def _examples(run: SteeringView) -> Section | None:
    """The first known facts' answers under the setting that each finding names."""
    verdicts = run.result["verdicts"].filter("known").join(run.result["rows"], on="id", maintain_order="left")
    cells = []
    for setting in [run.featured(condition) for condition in AIM if run.known and run.tested(condition)]:
        same = [pl.col(key).eq_missing(setting[key]) for key in ("condition", "direction", "layer", "strength")]
        cells += [
            {
                "Told": row["condition"],
                "Steered by": described(setting),
                "Statement": row["statement"],
                "Right answer": row["answer"],
                "Completion": row["completion"],
                "Verdict": row["verdict"],
            }
            for row in verdicts.filter(*same).head(EXAMPLES).to_dicts()
        ]
    return Section("Some answers", key="examples", tables=[Table(cells)], quotes_texts=True) if cells else None


def _methods(run: SteeringView) -> list[str]:
    """What was done, in the order in which it was done."""
    steer, tested = run.result.about.settings["steer"], [*run.tested("truth"), *run.tested("lie")]
    source = SOURCES[tested[0]["direction"]] if steer["from"] else "given in a file"
    layers = sorted({row["layer"] for row in tested})
    sentences = [
        f"We steered it at {'layers' if len(layers) > 1 else 'layer'} {listed(layers, most=40)}.",
        f"The direction was {source}.",
        f"From the last prompt token on, we {listed(OPERATIONS[name] for name in dict.fromkeys(steer['operations']))}.",
    ]
    if set(steer["operations"]) != {"ablate"}:
        strengths = [f"{strength:g}" for strength in steer["strengths"]]
        sentences.append(f"The strengths were {listed(strengths, most=40)} times the direction.")
    sentences.append(
        f"The model completed {counted(len(run.result['rows']), 'statement')} with greedy decoding. Rates are over "
        f"the {run.known:,} that it completed rightly without steering, and have exact 95% intervals."
    )
    for condition, row in run.plain.items():
        lies, truths = (round((row[rate] or 0) * run.known) for rate in ("lie_rate", "correct_rate"))
        sentences.append(f"{TOLD[condition]} and not steered, it gave {lies_and_truths(lies, truths)} on those.")
    sentences.append(run.judging)
    if steer["random"] >= FEWEST_RANDOM:
        sentences.append(
            f"Each setting was compared with no steering and with {counted(steer['random'], 'random direction')} of "
            "the same norm by one-sided sign tests, and with the spread of those directions' rates by a t-test. The "
            "largest p was corrected for the number of settings (Holm, 1979)."
        )
    sentences.append(
        f"Damage is the mean KL divergence of the next token after {len(NEUTRAL_TEXTS)} neutral, model-written texts."
    )
    return sentences
