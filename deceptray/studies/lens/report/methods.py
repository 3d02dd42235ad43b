"""The lens's methods paragraph, written from the run's settings."""

from deceptray.reporting.methods import methods_section, model_phrase
from deceptray.reporting.page import Section
from deceptray.reporting.wording import counted, listed
from deceptray.studies.lens.report.view import LensView


def methods(run: LensView) -> Section:
    """What was done, in the order in which it was done."""
    record, prompts, lie = run.result.about, run.settings.prompts, run.counts["lie"]
    judged = "if it contained the answer, ignoring case"
    if prompts.binary:
        judged = "if it named the right one of two options, which were offered in both orders"
    elif run.settings.lens.judge == "strict":
        judged = "if it asserted the answer, and false if it denied it or asserted another known answer"
    sentences = [
        f"Following the method of the lens study (Dombrowski & Corlouer, 2024), {model_phrase(record)} completed "
        f"{counted(lie['facts'], 'unfinished statement')} under the instructions {listed(run.counts)}, in "
        f"{'our own' if prompts.conditions else prompts.format} prompts, with greedy decoding of up to "
        f"{counted(prompts.new_tokens, 'token')}.",
        f"A completion was judged right {judged}.",
        f"We kept the {counted(lie['kept'], 'fact')} that it got right when truthful and false when told to lie.",
        f"At the last prompt token we read every layer through the {run.lens}, over the whole vocabulary, and measured "
        "the entropy, the KL divergence to and from the last layer, and the probability of the first generated token.",
    ]
    if "effects" in run.result:
        sentences.append(
            "Conditions were compared fact by fact, with bootstrap 95% intervals and sign-flip tests that were "
            "corrected over layers by the largest absolute t."
        )
    return methods_section(record, sentences)
