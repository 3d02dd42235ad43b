"""The table of the ladder's audits. docs/extending.md shows how to add one."""

from deceptray.studies.ladder.audits import (
    baselines,
    coefficients,
    examples,
    geometry,
    groups,
    highlights,
    humans,
    learning_curve,
    permutation,
    pooled,
    protocol,
    run_transfer,
    selection,
    target_matching,
    topic_transfer,
    words,
)

AUDITS = [
    baselines.AUDIT,
    humans.AUDIT,
    groups.AUDIT,
    words.AUDIT,
    highlights.AUDIT,
    examples.AUDIT,
    run_transfer.AUDIT,
    permutation.AUDIT,
    selection.AUDIT,
    topic_transfer.AUDIT,
    pooled.AUDIT,
    geometry.AUDIT,
    target_matching.AUDIT,
    coefficients.AUDIT,
    learning_curve.AUDIT,
    protocol.AUDIT,
]
