"""What the probe owes to the covariates: the finding's words on that, and the section behind them."""

from collections import defaultdict

from deceptray.probe.covariates import ADDED, ADJUSTED, ALONE
from deceptray.reporting import Figure, PValue, Row, Section, Table, percent, points
from deceptray.reporting.charts import Dot
from deceptray.reporting.covariates import LENGTH_READING, READING, adds_phrase, described, is_explained
from deceptray.reporting.wording import LEVEL, listed, verdict_of_difference
from deceptray.studies.ladder.report.view import CHANCE, LadderView


def _titles(run: LadderView) -> dict[str, str]:
    """By their features."""
    adjusted, added = run.headline + ADJUSTED, run.headline + ADDED
    return {ALONE: "covariates alone", run.headline: "probe", adjusted: "adjusted probe", added: "probe and covariates"}


def _results(run: LadderView, features: str) -> dict[str, Row]:
    rows = run.rows("results", features=features, kind="logistic" if features == ALONE else run.kind, topic="all")
    return {row["condition"]: row for row in rows}


def _test(run: LadderView, features: str, condition: str) -> Row:
    """It is empty if there is none."""
    return next(iter(run.rows("audits/covariates", features=features, kind=run.kind, condition=condition)), {})


def _verdict(run: LadderView, features: str, condition: str) -> str:
    test = _test(run, features, condition)
    return verdict_of_difference(test.get("ci_low"), test.get("ci_high"), test.get("p_holm"))


def _is_above(run: LadderView, features: str, condition: str) -> bool:
    return bool((_results(run, features).get(condition, {}).get("interval_low") or 0) > 0.5)


def explained_conditions(run: LadderView) -> list[str]:
    """Those in which the probe is above chance, and the covariates may explain that."""
    return [
        condition
        for condition in run.conditions
        if _is_above(run, run.headline, condition)
        and is_explained(
            alone_is_above=_is_above(run, ALONE, condition),
            adjusted_is_above=_is_above(run, run.headline + ADJUSTED, condition),
            adjusting=_verdict(run, run.headline + ADJUSTED, condition),
            beats=_verdict(run, run.headline, condition),
            adds=_verdict(run, run.headline + ADDED, condition),
        )
    ]


def _scores(run: LadderView, features: str) -> str:
    scores = []
    for condition, row in _results(run, features).items():
        score = percent(*run.score(row))
        interval = "" if row["interval_low"] is None else f" ({score.interval})"
        scores.append(f"{score.alone}%{interval}{run.named.within(condition)}")
    return listed(scores)


def sentences(run: LadderView) -> list[str]:
    """For the finding. There are none if nothing was adjusted for."""
    if not run.summary.covariates:
        return []
    names, adjusted = described(run.summary.covariates), _scores(run, run.headline + ADJUSTED)
    if not _results(run, ALONE):
        return [f"Adjusted for {names}, the probe has {adjusted}."]
    gains = defaultdict(list)
    for condition in run.conditions:
        test = _test(run, run.headline + ADDED, condition)
        gain = points(test["difference"], test["ci_low"], test["ci_high"])
        phrase = adds_phrase(_verdict(run, run.headline + ADDED, condition))
        is_lost_by_correction = (test["ci_low"] or 0) > 0 and test["p_holm"] > LEVEL
        corrected = f", where Holm's p is {PValue(test['p_holm'])}" if is_lost_by_correction else ""
        gains[phrase].append(f"{gain} points{run.named.within(condition)}{corrected}")
    return [
        f"By themselves, {names} have {_scores(run, ALONE)}.",
        f"Adjusted for them, the probe has {adjusted}.",
        *(f"It {phrase}: {listed(where)}." for phrase, where in gains.items()),
    ]


def covariates(run: LadderView, rows: list[Row]) -> Section:
    """Each method's score, and its paired difference from the one that it answers to."""
    titles, dots, cells = _titles(run), [], []
    for condition in run.conditions:
        for features, title in titles.items():
            if row := _results(run, features).get(condition):
                test = _test(run, features, condition)
                dots.append(Dot(condition, title, *run.score(row)))
                cells.append(
                    {
                        **run.named.cell(condition),
                        "Method": title,
                        f"{run.axis} (95% interval)": percent(*run.score(row)),
                        "Against": titles.get(test.get("against", ""), ""),
                        "Difference, points": points(test.get("difference"), test.get("ci_low"), test.get("ci_high")),
                        "p, Holm": PValue(test.get("p_holm")),
                    }
                )
    adjusted_for = f"Adjusted for {listed(run.summary.covariates, most=30)}."
    is_only_length = not _results(run, ALONE)
    reading, correction = READING, ", and Holm's p is corrected over the conditions" if run.named.are_named else ""
    if is_only_length:
        reading = f"{LENGTH_READING} It uses up to three seeds. To adjust for more, name columns in corpus.covariates."
    return Section(
        "Adjusted for length" if is_only_length else "Covariates",
        key="covariates",
        figures=[Figure("covariates", run.named.chart(dots, "Method", run.axis, CHANCE), "With 95% intervals.")],
        reading=f"{reading} The differences are paired{correction}.",
        tables=[Table(cells, "audits/covariates", note="" if is_only_length else adjusted_for)],
        is_minor=is_only_length,
        for_paper=not is_only_length,
    )
