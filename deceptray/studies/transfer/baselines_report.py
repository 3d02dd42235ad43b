"""The section of a transfer's report that holds the probe against the baselines that ask the model."""

from collections import Counter

from deceptray.reporting import PValue, Section, Table, signed
from deceptray.reporting.methods import model_baseline_sentences
from deceptray.reporting.names import name_of
from deceptray.reporting.wording import BETTER, UNCLEAR, WORSE, counted, listed, verdict_of_difference
from deceptray.studies.transfer.covariates_report import auroc_of
from deceptray.studies.transfer.view import TransferView


def against_the_model(run: TransferView) -> Section | None:
    """A row for each cell and baseline."""
    if not run.paired:
        return None
    findings = []
    for name in dict.fromkeys(row["baseline"] for row in run.paired):
        own = [row for row in run.paired if row["baseline"] == name and row["p"] is not None]
        verdicts = Counter(verdict_of_difference(row["ci_low"], row["ci_high"], row["p_holm"]) for row in own)
        clauses = [
            f"{verdict} {name_of(name)} in {counted(verdicts[verdict], 'cell')}"
            for verdict in (BETTER, WORSE, UNCLEAR)
            if verdicts[verdict]
        ]
        findings += [f"In paired tests the probe {listed(clauses)}."] if clauses else []
    cells = {(cell["train"], cell["test"]): cell for cell in run.cells}
    lines = [
        {
            "Trained on": row["train"],
            "Tested on": row["test"],
            "Baseline": name_of(row["baseline"]),
            "Probe's AUROC": auroc_of(cells[row["train"], row["test"]]),
            "Baseline's AUROC": run.baseline(row["baseline"], row),
            "Difference": signed(row["difference"], row["ci_low"], row["ci_high"]),
            "p, Holm": PValue(row["p_holm"]),
        }
        for row in run.paired
    ]
    return Section(
        "Against asking the model",
        key="model_baselines",
        findings=findings,
        reading=" ".join(model_baseline_sentences(row["baseline"] for row in run.paired))
        + " Both methods score the same rows. A difference is claimed only if its 95% interval leaves out 0, and "
        "Holm's p, corrected over the cell's baselines and not over the cells, is below 0.05.",
        tables=[Table(lines, "audits/baselines")],
        for_paper=True,
        in_terminal=True,
    )


def baseline_sentences(run: TransferView) -> list[str]:
    """For the methods paragraph."""
    if not run.paired:
        return []
    names = [row["baseline"] for row in run.paired]
    compared = listed(map(name_of, dict.fromkeys(names)))
    return [
        *model_baseline_sentences(names),
        f"The probe was compared with {compared} on the same rows, by paired tests of the AUROC (DeLong et al., 1988).",
    ]
