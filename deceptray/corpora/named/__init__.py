"""The tables of data sets that are known by name. docs/extending.md shows how to add one."""

from deceptray.corpora.named import deri, facts, mu3d, op_spam, samples

CORPORA = {
    "deri": deri.CORPUS,
    "mu3d": mu3d.CORPUS,
    "op-spam": op_spam.CORPUS,
    "sample": samples.CORPUS,
}
FACTS = {
    "statements1000": facts.STATEMENTS_1000,
    "cities": facts.CITIES,
    "freebase": facts.FREEBASE,
    "sample": samples.FACTS,
}
