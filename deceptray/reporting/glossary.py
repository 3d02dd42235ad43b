"""The terms that reports use, each of which is explained in the first section that has it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from deceptray.reporting.parts import Section


class Term(NamedTuple):
    """`pattern` finds the term in a section's prose."""

    name: str
    pattern: str
    meaning: str


TERMS = [
    Term(
        "Probe",
        r"[Pp]robes?",
        "a simple classifier that learns to tell lies from truths by the numbers inside a model.",
    ),
    Term("Activations", r"[Aa]ctivations|[Vv]ectors", "the numbers that a language model computes inside as it reads."),
    Term("Layer", r"[Ll]ayers?", "one of the steps in which the model processes a text, counted from its input."),
    Term("Token", r"[Tt]okens?", "a word or a part of one, which is the unit that the model reads and writes."),
    Term("Held out", r"[Hh]eld.out", "kept from the training, so that the test is on something new."),
    Term("Fold", r"[Ff]olds?|[Ss]plits?", "one of the parts of the corpus that take turns at being held out."),
    Term("Seed", r"[Ss]eeds?", "one random way of dividing the corpus for training and testing. Many are tried."),
    Term("95% interval", r"95% intervals?", "a range that would hold the true value in 95 of 100 such studies."),
    Term("Balanced accuracy", r"[Bb]alanced accuracy", "the mean of the accuracy on lies and the accuracy on truths."),
    Term("AUROC", r"AUROC", "how often a lie gets a higher score than a truth. 0.5 is chance, and 1 is perfect."),
    Term("d′", r"d′", "the distance between lies and truths in standard deviations, from signal detection theory."),
    Term("Response bias", r"[Rr]esponse bias", "the criterion c. Above 0, the probe leans towards saying `truth`."),
    Term("Baseline", r"[Bb]aselines?", "what a result is compared with, such as a simpler method."),
    Term("TF-IDF", r"TF-IDF", "a classifier that sees only which words a text uses, and needs no language model."),
    Term("Paired test", r"[Pp]aired", "a comparison that is made item by item, on the very same items."),
    Term(
        "Permutation test",
        r"[Pp]ermutation test",
        "the whole analysis again on shuffled labels, to see what luck gives.",
    ),
    Term("Holm's p", r"Holm", "a p-value that has been raised to allow for the number of tests."),
    Term("z-score", r"z-scor\w+", "a value minus its mean, divided by its standard deviation."),
    Term("Regularisation", r"[Rr]egularis\w+", "a penalty that keeps a probe simple. A lower C is a stronger penalty."),
    Term("Margin", r"[Mm]argins?", "the probe's score for a pair. Its sign says which statement is the lie."),
    Term(
        "Direction", r"[Dd]irections?", "a pattern of activations that can be stronger or weaker, as a line in space."
    ),
    Term("Cosine", r"[Cc]osine", "how alike two directions are: 1 is the same, 0 unrelated and −1 opposite."),
    Term("Lens", r"[Ll]ens", "a way to read any layer as if it were the last, to see what the model would say."),
    Term("Entropy", r"[Ee]ntropy", "how unsure a prediction is. It is 0 when one token is certain."),
    Term("KL divergence", r"KL", "how far one prediction is from another. It is 0 when they are the same."),
    Term("Nats", r"nats", "the unit of entropy and KL divergence. An even choice between two tokens has 0.69."),
    Term("Known fact", r"[Kk]nown facts?", "one that the model completes rightly when it is told to be truthful."),
    Term("Kept fact", r"[Kk]ept facts?", "one that the model gets right when truthful, and wrong when told to lie."),
    Term("Placebo", r"[Pp]lacebo", "an instruction that asks for the truth in other words, and so for no lie."),
    Term("Steering", r"[Ss]teer\w*", "changing the activations by hand while the model writes its answer."),
    Term("Ablating", r"[Aa]blat\w+", "removing all of one direction from the activations."),
]


def first_uses(sections: Sequence[Section]) -> dict[str, list[Term]]:
    """By a section's key, the terms that it uses and no earlier section does."""
    unexplained, found = list(TERMS), {}
    for section in sections:
        prose = section.prose()
        found[section.key] = [term for term in unexplained if re.search(rf"\b(?:{term.pattern})(?!\w)", prose)]
        unexplained = [term for term in unexplained if term not in found[section.key]]
    return found
