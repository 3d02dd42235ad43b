"""All that a study of your own needs, to import from one place. docs/extending.md shows a whole study."""

from deceptray.config.values import Location
from deceptray.config.values import Section as Options
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.statements import read_statements
from deceptray.engine.extraction import plan_activations, tokenise_texts
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.reporting import Figure, OutOf, PValue, Report, Row, Section, Table
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.values import decimal, fine, percent, points, signed, span
from deceptray.storage.results import Result

__all__ = [
    "Dot",
    "DotChart",
    "Figure",
    "InputError",
    "Location",
    "ModelPass",
    "Options",
    "OutOf",
    "PValue",
    "PinnedModel",
    "Report",
    "Result",
    "Row",
    "Run",
    "Section",
    "Stage",
    "Table",
    "Tokenised",
    "decimal",
    "fine",
    "percent",
    "plan_activations",
    "points",
    "read_corpus",
    "signed",
    "span",
    "tokenise_texts",
]


def read_corpus(run: Run, labelled: bool = False) -> Corpus:
    """The corpus that the run's settings name, as its input. With `labelled`, its rows() have `is_lie`."""
    return run.read(read_statements(run.settings.corpus, labelled=labelled, span=run.settings.extract.span))
