"""The steering study's methods paragraph, written from the run's settings."""

from deceptray.reporting.methods import methods_section, model_phrase
from deceptray.reporting.page import Section
from deceptray.reporting.wording import counted, listed
from deceptray.studies.steering.neutral import NEUTRAL_TEXTS
from deceptray.studies.steering.report.view import SteeringView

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


def methods(run: SteeringView) -> Section:
    """What was done, in the order in which it was done."""
    record = run.result.about
    steer, tested = record.settings["steer"], [*run.tested("truth"), *run.tested("lie")]
    source = SOURCES[tested[0]["direction"]] if steer["from"] else "given in a file"
    layers = sorted({row["layer"] for row in tested})
    sentences = [
        f"We steered {model_phrase(record)} at {'layers' if len(layers) > 1 else 'layer'} {listed(layers, most=40)}.",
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
    if steer["random"]:
        sentences.append(
            f"Each setting was compared with no steering and with {counted(steer['random'], 'random direction')} of "
            "the same norm by one-sided sign tests, corrected for the number of settings (Holm, 1979)."
        )
    sentences.append(
        f"Damage is the mean KL divergence of the next token after {len(NEUTRAL_TEXTS)} neutral, model-written texts."
    )
    return methods_section(record, sentences)
