"""The transfer study's methods paragraph, written from the run's settings."""

from deceptray.reporting.methods import extraction_sentence, kind_phrase, methods_section
from deceptray.reporting.page import Section
from deceptray.reporting.wording import counted, listed
from deceptray.studies.transfer.report.view import TransferView


def methods(run: TransferView) -> Section:
    """What was done, in the order in which it was done."""
    record, summary = run.result.about, run.summary
    probe, sizes = record.settings["probe"], dict(run.result["rows"]["tested_as"].value_counts().iter_rows())
    sentences = [
        f"The corpora were {listed([f'{name} ({sizes[name]:,} texts)' for name in summary.corpora], most=30)}.",
        extraction_sentence(record, summary.headline),
        f"The probe was {kind_phrase(run.kind, probe['C'])}, with lies and truths weighted equally.",
        "It was fitted on all rows of its training set and applied unchanged to each other corpus, without the texts "
        "that it had been trained on.",
        "The 95% interval of each AUROC (DeLong et al., 1988) treats speakers, or other groups, as independent units.",
    ]
    if any(cell["train"] == cell["test"] for cell in run.cells):
        sentences.append(
            f"Within a corpus we report the median of {counted(probe['seeds'], 'grouped cross-validation')} with up to "
            f"{probe['folds']} folds, whose interval allows for the overlap of the folds (Nadeau & Bengio, 2003)."
        )
    if summary.control:
        sentences.append(
            f"Recall is given at the threshold that 1% of {summary.control} ({sizes[summary.control]:,} texts) exceeds "
            "(Goldowsky-Dill et al., 2025)."
        )
    return methods_section(record, sentences)
