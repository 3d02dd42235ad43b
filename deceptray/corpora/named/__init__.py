"""The tables of data sets that are known by name. docs/extending.md shows how to add one."""

from deceptray.corpora.named import (
    confounders,
    deri,
    diplomacy,
    facts,
    forced_facts,
    instructed_pairs,
    mu3d,
    op_spam,
    samples,
    true_false,
)

CORPORA = {
    "deri": deri.CORPUS,
    "mu3d": mu3d.CORPUS,
    "op-spam": op_spam.CORPUS,
    "diplomacy": diplomacy.CORPUS,
    "true-false": true_false.TRUE_FALSE,
    "real-world": true_false.REAL_WORLD,
    "counterfact": true_false.COUNTERFACT,
    "instructed-pairs": instructed_pairs.CORPUS,
    "forced-facts": forced_facts.CORPUS,
    "compliance": confounders.COMPLIANCE,
    "persona-belief": confounders.PERSONA_BELIEF,
    "likelihood": confounders.LIKELIHOOD,
    "sample": samples.CORPUS,
    "sample-facts": samples.TRUE_AND_FALSE,
}
FACTS = {
    "statements1000": facts.STATEMENTS_1000,
    "cities": facts.CITIES,
    "freebase": facts.FREEBASE,
    "sample": samples.FACTS,
}
