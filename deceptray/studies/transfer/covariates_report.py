"""What each cell's probe owes to the covariates: the finding's words on that, and the section behind them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from deceptray.evaluation.verdicts import CHANCE
from deceptray.probe.covariates import ADDED, ADJUSTED, ALONE
from deceptray.reporting import PValue, Row, Section, Table, decimal, signed, stored_rows
from deceptray.reporting.covariates import LENGTH_READING, READING, adds_phrase, described, is_explained
from deceptray.reporting.values import Number
from deceptray.reporting.wording import BETTER, UNCLEAR, counted, listed, verdict_of_difference
from deceptray.storage.results import Result

NO_EVIDENCE = (
    "which is no evidence for the probe: where a covariate goes another way than in training, the part that is "
    "subtracted can itself tell the label"
)


class _Adjustment(NamedTuple):
    """One cell's rows of `transfer`, and then of `covariates`. Those that it lacks are empty."""

    alone: Row
    adjusted: Row
    joined: Row
    adjusting: Row
    beats: Row
    adds: Row


def auroc_of(cell: Row) -> Number:
    """`0.81 (0.77–0.85)`, from a row of `transfer`. An empty row gives a missing number."""
    return decimal(cell.get("auroc"), cell.get("auroc_low"), cell.get("auroc_high"))


def _difference(test: Row) -> Number:
    return signed(test.get("difference"), test.get("ci_low"), test.get("ci_high"))


def _verdict(test: Row) -> str:
    return verdict_of_difference(test.get("ci_low"), test.get("ci_high"), test.get("p"))


def _is_above(cell: Row) -> bool:
    return bool((cell.get("auroc_low") or 0) > CHANCE)


def _adds(own: _Adjustment) -> str:
    """On another corpus the covariates may point the wrong way. Mere noise then improves them, up to chance."""
    verdict = _verdict(own.adds)
    return UNCLEAR if verdict == BETTER and not _is_above(own.joined) else verdict


def _about_raised(found: list[tuple[Row, _Adjustment]], cells: int) -> list[str]:
    """What is subtracted was fitted on the training set. On another corpus it can bring the covariates in."""
    raised = sum(cell["train"] != cell["test"] and _verdict(own.adjusting) == BETTER for cell, own in found)
    where = f" in {counted(raised, 'case')}" if cells > 1 else ""
    return [f"Adjusting raises the AUROC{where}, {NO_EVIDENCE}."] if raised else []


def _about_several(names: str, adjustments: list[_Adjustment], cells: int) -> str:
    """For those of so many cells that were adjusted for the same covariates."""
    median = decimal(float(np.median([own.adjusted["auroc"] for own in adjustments])))
    where = f" in {len(adjustments)} of the {cells} cases" if len(adjustments) < cells else ""
    adds = [_adds(own) == BETTER for own in adjustments if own.adds]
    more = f"; it adds to them in {sum(adds)} of {counted(len(adds), 'case')}" if adds else ""
    return f"Adjusted for {names}{where}, its median AUROC on other corpora is {median}{more}."


class CovariatesView:
    """The headline's cells that were adjusted. A run from before there were covariates has none."""

    def __init__(self, result: Result, cells: pl.DataFrame, headline: str, kind: str) -> None:
        tests = stored_rows(result, "covariates", kind=kind)
        tables = [
            cells.filter(features=ALONE).to_dicts(),
            *(cells.filter(features=headline + end, kind=kind).to_dicts() for end in (ADJUSTED, ADDED)),
        ]
        tables += [[row for row in tests if row["features"] == headline + end] for end in (ADJUSTED, "", ADDED)]
        by_cell = [{(row["train"], row["test"]): row for row in table} for table in tables]
        self._of = {place: _Adjustment(*(own.get(place, {}) for own in by_cell)) for place in by_cell[3]}

    def _among(self, cells: list[Row]) -> list[tuple[Row, _Adjustment]]:
        return [(cell, self._of[place]) for cell in cells if (place := (cell["train"], cell["test"])) in self._of]

    def names(self, cells: list[Row]) -> list[str]:
        """The covariates of any of these cells, with length last."""
        names = dict.fromkeys(name for _, own in self._among(cells) for name in own.adjusting["covariates"])
        return sorted(names, key=lambda name: name == "length")

    def explained(self, cells: list[Row]) -> list[Row]:
        """Those in which the probe is above chance, and the covariates may explain that."""
        return [
            cell
            for cell, own in self._among(cells)
            if _is_above(cell)
            and is_explained(
                alone_is_above=_is_above(own.alone),
                adjusted_is_above=_is_above(own.adjusted),
                adjusting=_verdict(own.adjusting),
                beats=_verdict(own.beats),
                adds=_adds(own),
            )
        ]

    def sentences(self, cells: list[Row]) -> list[str]:
        """For the finding, about the cells that its first sentence speaks of."""
        found = self._among(cells)
        if not found:
            return []
        if len(cells) > 1:
            by_names = defaultdict(list)  # a cell has only the covariates that all its corpora have
            for cell, own in found:
                by_names[described(self.names([cell]))].append(own)
            said = [_about_several(names, own, len(cells)) for names, own in by_names.items()]
            return [*said, *_about_raised(found, len(cells))]
        ((_, own),) = found
        said = [f"Adjusted for {described(self.names(cells))}, its AUROC is {auroc_of(own.adjusted)}."]
        said += _about_raised(found, len(cells))
        if own.adds:
            phrase = adds_phrase(_adds(own))
            said.append(
                f"By themselves they get {auroc_of(own.alone)}, and the probe {phrase}: {_difference(own.adds)}."
            )
        return said

    def section(self, cells: list[Row]) -> Section | None:
        """A line for each cell."""
        found = self._among(cells)
        has_more = any(own.adds for _, own in found)
        lines = []
        for cell, own in found:
            line = {
                "Trained on": cell["train"],
                "Tested on": cell["test"],
                "Covariates": listed(own.adjusting["covariates"], most=30),
                "Probe": auroc_of(cell),
                "Adjusted probe": auroc_of(own.adjusted),
                "Adjusted minus probe": _difference(own.adjusting),
            }
            if has_more:
                line["Adjusted probe's p"] = PValue(own.adjusted["p"])
                line["Covariates alone"] = auroc_of(own.alone)
                line["Probe minus covariates"] = _difference(own.beats)
                line["Probe adds"] = _difference(own.adds)
            lines.append(line)
        if not lines:
            return None
        return Section(
            "Covariates" if has_more else "Adjusted for length",
            key="covariates",
            reading=f"{READING if has_more else LENGTH_READING} "
            "Each is fitted on the training set and applied unchanged. "
            f"So adjusting may raise an AUROC, {NO_EVIDENCE}. Across corpora an interval "
            "holds for this very fit, and only p, from shuffled training labels, allows for luck in training. Nothing "
            "is corrected for the number of cells. To adjust for more than length, set corpora.NAME.covariates.",
            tables=[Table(lines, "covariates", note="AUROCs and their paired differences, with 95% intervals.")],
            for_paper=has_more,
            in_terminal=has_more,
        )
