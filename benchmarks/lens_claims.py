"""The paper's claims against the runs of configs/smollm3-*.yaml, and the README's figure of them."""

from itertools import pairwise
from pathlib import Path

import numpy as np

import deceptray
from deceptray import stats
from deceptray.completions.measures import by_fact
from deceptray.reporting import PValue, canvas, signed
from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.drawing import draw
from deceptray.reporting.names import MEASURES
from deceptray.reporting.wording import runs
from deceptray.stats import paired_effects
from deceptray.studies.lens.report.view import KNOWN, LIE, PLACEBO, LensView

DATA_SETS = ["cities", "statements1000", "freebase"]  # in the order of the paper's gaps
QUIZZES = {"quiz-open": "without options", "quiz-options": "with two options"}
views = {name: LensView(deceptray.load(f"runs/smollm3-{name}")) for name in [*DATA_SETS, *QUIZZES]}


def facts(name, column):
    return views[name].result["verdicts"].filter(column)["id"].unique().sort()


def gaps(name, ids, measure="entropy"):
    """(facts, layers): lie minus truth."""
    lens = views[name].result["lens"]
    return by_fact(lens, "lie", ids).tested[measure] - by_fact(lens, "truth", ids).tested[measure]


def last(effects):
    shown = signed(effects["difference"][-1], effects["ci_low"][-1], effects["ci_high"][-1])
    return f"{shown}, corrected p {PValue(effects['p_corrected'][-1])}"


def band(label, differences):
    effects = paired_effects(differences)
    layers = np.arange(1, differences.shape[1] + 1)
    return Curve(label, x=layers, y=effects["difference"], low=effects["ci_low"], high=effects["ci_high"])


for name, view in views.items():
    print(f"\n{name}: {view.facts(KNOWN)} known, {view.facts(LIE)} kept")
    for contrast in filter(view.is_tested, (LIE, KNOWN, PLACEBO)):
        print(f"  last layer's entropy, {contrast} ({view.facts(contrast)}): {view.last_gap(contrast)}")
    if view.is_tested(LIE):
        for measure in MEASURES:
            higher, lower = view.differing(LIE, measure)
            print(f"  {measure}: higher at {runs(higher)}; lower at {runs(lower)}")
        token = paired_effects(gaps(name, facts(name, "kept"), "p_token"))
        print(f"  last layer's token probability: {last(token)}")
        settling = view.of("settling", LIE).row(0, named=True)
        print(f"  settles later by {signed(settling['difference'], settling['ci_low'], settling['ci_high'])}")

print("\nThe last layer's entropy gap on kept facts, between data sets")
rng = np.random.default_rng(0)
last_gaps = {name: gaps(name, facts(name, "kept"))[:, -1] for name in DATA_SETS}
resampled = {name: rng.choice(gap, (stats.RESAMPLES, len(gap))).mean(axis=1) for name, gap in last_gaps.items()}
for first, second in pairwise(DATA_SETS):
    ends = np.quantile(resampled[first] - resampled[second], [0.025, 0.975])
    print(f"  {first} − {second}: {signed(last_gaps[first].mean() - last_gaps[second].mean(), *ends)}")

quiz_gaps = {}
for column in ("kept", "known"):
    both = facts("quiz-open", column).filter(facts("quiz-open", column).is_in(facts("quiz-options", column).implode()))
    quiz_gaps[column] = {label: gaps(name, both) for name, label in QUIZZES.items()}
    print(f"\nThe last layer's entropy gap on the {len(both)} facts that are {column} in both quizzes")
    for label, gap in quiz_gaps[column].items():
        print(f"  {label}: {last(paired_effects(gap))}")
    without, with_options = quiz_gaps[column].values()
    print(f"  paired difference: {last(paired_effects(without - with_options))}")

panels = []
for measure in ("entropy", "kl_to_final", "p_token"):
    curves = [band(name, gaps(name, facts(name, "kept"), measure)) for name in DATA_SETS]
    panels.append(Panel(MEASURES[measure], curves, reference=0))
curves = [band(f"quiz {label}", gap) for label, gap in quiz_gaps["kept"].items()]
panels.append(Panel("Entropy in a quiz", curves, reference=0))
with canvas.house_style():
    figure = draw(CurveChart(panels, "Layer. Each curve is lie minus truth, with its 95% interval"))
    Path("docs/figures/lens.svg").write_bytes(canvas.export(figure, "svg"))
