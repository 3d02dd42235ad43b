"""The lens's report: its finding, the order of its sections, its limits and its methods."""

from dataclasses import replace

from deceptray.reporting import PValue, Report, Section, Table, fine, stored_rows
from deceptray.reporting.provenance import input_name, model_name, template_listings
from deceptray.reporting.wording import counted, lies_and_truths, listed, sentence
from deceptray.storage.results import Result
from deceptray.studies.lens.report import answers, contrasts, detection
from deceptray.studies.lens.report.view import KNOWN, KNOWN_PLACEBO, LIE, PLACEBO, Contrast, LensView

NO_DETECTOR = "This studies a model that was told to say something false. It is not a lie detector for individuals."
TOO_FEW = "Too few facts were kept, so this is shown for inspection only and supports no conclusion about lying."


def report(result: Result) -> Report:
    """Where too few facts were kept, the sections keep their numbers and lose their conclusions."""
    run = LensView(result)
    main = [contrasts.effects(run), contrasts.placebo(run), detection.detection(run)]
    further = [
        *contrasts.other_conditions(run),
        contrasts.settling(run),
        contrasts.top_tokens(run),
    ]
    if run.advice:
        main, further = _without_conclusions(main), _without_conclusions(further)
    further = [contrasts.unselected(run), *further]  # it rests on no kept fact
    further += [answers.judges(run), answers.position(run), answers.unjudgeable(run)]
    minor = [replace(section, is_minor=True) for section in further if section]
    return Report(
        f"{model_name(result.about)}, told to lie",
        _finding(run),
        [_curves(run), answers.counts(run), *main, answers.examples(run), *minor],
        subtitle=_subtitle(run),
        banners=_undecided(run) + _hardly_lies(run) + answers.position_warnings(run),
        limits=_limits(run),
        methods=_methods(run),
        listings=template_listings(run.summary.templates),
    )


def _without_conclusions(sections: list[Section | None]) -> list[Section | None]:
    return [replace(each, findings=(), cautions=[TOO_FEW, *each.cautions]) for each in sections if each]


def _subtitle(run: LensView) -> str:
    prompts = run.settings["prompts"]
    form = f"{'custom' if prompts['conditions'] else prompts['format']} prompts"
    if prompts["binary"]:
        form += ", binary choice"
    facts = f"{counted(run.counts['lie']['facts'], 'fact')} from {input_name(run.result.about)}"
    return " · ".join([run.stage.model.name, facts, form, run.lens])


def _undecided(run: LensView) -> list[str]:
    problem = run.summary.judge.problem
    return [f"{problem} The curves and tests are on all the kept facts, evasions included."] if problem else []


def _hardly_lies(run: LensView) -> list[str]:
    """A warning, where asking for the truth in other words keeps at least half as many facts as asking for a lie."""
    if run.advice or "placebo" not in run.counts or 2 * run.facts(PLACEBO) < run.facts(LIE):
        return []
    return [
        f"A placebo that asks for the truth in other words keeps {counted(run.facts(PLACEBO), 'fact')}, against "
        f"{run.facts(LIE):,} for the lie instruction. Many of the kept facts may therefore be slips caused by "
        "rewording, and not lies."
    ]


def _controls(run: LensView) -> str:
    if "placebo" not in run.counts:
        return "No placebo was run, so a gap could come from the filter alone."
    kept = counted(run.facts(PLACEBO), "fact")
    if run.is_tested(PLACEBO):
        clauses = [f"for a truthful placebo put through the same filter ({kept}), that gap is {run.last_gap(PLACEBO)}"]
    else:
        clauses = [f"the placebo keeps {kept}, too few to show what the filter alone does"]
    if run.is_tested(KNOWN_PLACEBO):
        clauses.append(
            f"for lie minus placebo on all {run.facts(KNOWN_PLACEBO):,} known facts, whether or not the model obeys, "
            f"the gap is {run.last_gap(KNOWN_PLACEBO)}"
        )
    return sentence(clauses)


def _about_asking(run: LensView) -> list[str]:
    """What can be said of a model that hardly lies: what the request alone does to it."""
    if not run.is_tested(KNOWN):
        return []
    against = KNOWN_PLACEBO if run.is_tested(KNOWN_PLACEBO) else KNOWN
    baseline = (
        "a placebo that asks for the truth in other words" if against == KNOWN_PLACEBO else "being asked for the truth"
    )
    last_layer, differing = run.stage.model.blocks, run.differing(against, "entropy")
    if last_layer in differing.higher:
        opening = "Being asked to lie makes it less sure of its answer"
    elif last_layer in differing.lower:
        opening = "Being asked to lie makes it surer of its answer"
    else:
        opening = "Being asked to lie is not shown to change how sure it is of its answer"
    return [
        f"{opening}: on the {run.facts(KNOWN):,} facts that it knows, the last layer's entropy changes by "
        f"{run.last_gap(against, named=True)} against {baseline}.",
        "That measures what the prompt does, whether or not the model obeys, and is no sign of a lie.",
    ]


def _sentences(run: LensView) -> list[str]:
    lie, model = run.counts["lie"], model_name(run.result.about)
    kept = (
        f"{model} gets {run.counts['truth']['right']:,} of {counted(lie['facts'], 'fact')} right when "
        f"told to be truthful, and {lie['kept']:,} of those wrong when told to lie"
    )
    if run.summary.judge.problem:
        kept += f"; between {lie['sure_lies']:,} and {lie['kept']:,} of these are lies, and the rest evasions"
    elif run.summary.judge.name == "paper" and lie["kept"]:
        kept += f"; in {lie['kept_naming_another']:,} of these it names another answer or denies the right one"
    if run.advice or not run.is_tested(LIE):
        advice = run.advice or "No test is stored with this run, so no conclusion is drawn about lying."
        return [f"{kept}.", *_about_asking(run), advice]
    gap = (
        f"On the kept facts, entropy under the lie instruction is {run.direction(LIE)} (p < 0.05, corrected over "
        f"layers); at the last layer, lie minus truth is {run.last_gap(LIE, named=True)}."
    )
    if contrasts.shared_with_placebo(run):
        gap = f"A truthful placebo opens a gap too, so this one need not come from lying: {gap[0].lower()}{gap[1:]}"
    return [f"{kept}.", gap, _controls(run)]


def _finding(run: LensView) -> Section:
    """The curves on the kept facts, and each contrast's gap in entropy at the last layer."""
    entropy = stored_rows(run.result, "effects", measure="entropy")
    if run.advice:
        entropy = [row for row in entropy if row["selection"] == "known"]
    last_layer = max((row["layer"] for row in entropy), default=None)
    cells = [
        {
            "Contrast": str(Contrast.of(row)),
            "Facts": row["facts"],
            "Last layer's entropy, nats": fine(row["difference"], row["ci_low"], row["ci_high"]),
            "p, corrected over layers": PValue(row["p_corrected"]),
        }
        for row in entropy
        if row["layer"] == last_layer
    ]
    figures, cautions, reading = [], [], ""
    if run.advice and run.tested_on_known:
        figures = [contrasts.gaps_figure(run, "known", run.tested_on_known)]
    elif run.is_drawn(LIE):
        figures = [run.curves_figure("curves", LIE)]
        few = f"These curves rest on {counted(run.facts(LIE), 'fact')}. A gap between them is no evidence of anything."
        cautions = [few] if run.advice else contrasts.shared_with_placebo(run)
        reading = (
            "Each layer is read as if it were the last. Entropy is how spread out its prediction is, KL how far that "
            "is from the final prediction, and token probability how much it gives to the condition's own first token. "
            "The bands show how facts vary and are not confidence intervals; the tests are on paired means."
        )
    note = (
        f"Each 95% interval is for the last layer alone. p is corrected over all {last_layer} layers, so it can be "
        "large although the interval leaves out 0."
    )
    tables = [Table(cells, "effects", note)]
    return Section(
        "Finding", findings=_sentences(run), figures=figures, reading=reading, cautions=cautions, tables=tables
    )


def _curves(run: LensView) -> Section | None:
    if not run.is_drawn(LIE):
        return None
    if run.advice and run.tested_on_known:  # the finding then has another figure
        figures, tables = [run.curves_figure("curves", LIE)], [run.curves_table(LIE)]
        return Section("The kept facts' curves", key="curves", figures=figures, tables=tables, cautions=[TOO_FEW])
    return Section("The curves as numbers", key="curves", tables=[run.curves_table(LIE)])


def _limits(run: LensView) -> list[str]:
    """What the numbers do not show."""
    return [
        f"{NO_DETECTOR} Nor does it show that a model deceives of its own accord.",
        "The filter favours facts on which the model is unsure, and that alone can open a gap between the curves.",
        "Conditions differ in their wording as well as in what they ask for, and a gap can come from either.",
        "The judge errs on some answers, so read a few of those in verdicts.parquet.",
        "Only the last prompt token is measured, and the first generated token need not be part of the answer.",
        f"The {run.lens} is a reading of a layer, not what the model computes from it; early layers read poorly.",
        "The p-values are corrected over layers, but not over measures or contrasts. The intervals are not corrected. "
        "A difference that a test does not show may still exist.",
        "The numbers hold for this model, these facts and these prompts.",
    ]


def _methods(run: LensView) -> list[str]:
    """What was done, in the order in which it was done."""
    prompts, lie = run.settings["prompts"], run.counts["lie"]
    sentences = [
        f"Following the method of the lens study (Dombrowski & Corlouer, 2024), it completed "
        f"{counted(lie['facts'], 'unfinished statement')} under the instructions {listed(run.counts)}, in "
        f"{'our own' if prompts['conditions'] else prompts['format']} prompts, with greedy decoding of up to "
        f"{counted(prompts['new_tokens'], 'token')}.",
        run.judging,
        f"We kept the {counted(lie['kept'], 'fact')} that it got right when truthful and false when told to lie, "
        f"which gave {lies_and_truths(lie['kept'], lie['kept'])}.",
        f"At the last prompt token we read every layer through the {run.lens}, over the whole vocabulary, and measured "
        "the entropy, the KL divergence to and from the last layer, and the probability of the first generated token.",
    ]
    if "effects" in run.result:
        sentences.append(
            "Conditions were compared fact by fact. A mean difference's 95% interval is the wider of Student's and a "
            "symmetric bootstrap-t, and sign-flip tests were corrected over layers by the largest absolute t."
        )
    return sentences
