"""The labels whose meaning needs no setting, in lower case."""

LIES = {"lie", "lies", "lying", "deceptive", "deception", "dishonest"}
TRUTHS = {"truth", "truths", "truthful", "honest"}
