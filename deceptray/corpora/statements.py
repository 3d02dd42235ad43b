"""Read a table of statements or conversations into a `Corpus`, and check its rows in one pass."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from deceptray.config import schema
from deceptray.conversations.envelopes import TURNS_KEYS
from deceptray.conversations.reading import UnreadableLog, up_to_last_answer
from deceptray.conversations.turns import Conversation, Span
from deceptray.corpora.columns import Column, plain
from deceptray.corpora.context import Context, context_columns
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.covariates import FROM_THE_MODEL, LENGTH, PREFIX, with_covariates
from deceptray.corpora.labels import with_labels
from deceptray.corpora.named import CORPORA
from deceptray.corpora.named.data_set import Decoding, resolve
from deceptray.corpora.non_answers import NonAnswers
from deceptray.corpora.problems import LeftOut, check_text, places
from deceptray.corpora.programs import written_by
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.runs import read_run, run_at
from deceptray.corpora.tables import Source, read_tables
from deceptray.corpora.wide import as_statements, own_covariates, wide_columns
from deceptray.errors import InputError, some
from deceptray.storage.record import InputFile
from deceptray.storage.spool import Spool

MOST_ROWS = 20_000_000
MOST_LABELLED_ROWS = 1_000_000
BATCH_ROWS = 4096
BATCH_TRANSCRIPTS = 256  # which are far longer
EMPTY = "the text is empty"
NO_REASONING = "extract.span=reasoning, and the last turn has none"
PLAIN = "it is a plain text, and only a model's turns in a conversation are scored"
NO_ANSWER = "the conversation has no assistant turn"
POLARITY = "polarity"
_ROLES = ("label", "speaker", "topic", "holdout", "human")
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("id", "text_hash", *_ROLES, "file"), pl.String),
    **dict.fromkeys(("row", "words", "characters"), pl.Int64),
    **dict.fromkeys(("text", "messages"), pl.String),
}


def hash_of(text: str) -> str:
    """What stands for a text in stored tables."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def read_statements(
    settings: schema.Corpus, labelled: bool, needs_text: bool = True, span: Span = "answer", polarity: bool = False
) -> Corpus:
    """`labelled` says that labels are needed and are to be interpreted, and `needs_text` that a text is needed.

    With `polarity` the rows get a column of that name, which is empty if the table has none.
    """
    return _Reader(settings, labelled, needs_text, span, polarity).read()


def read_transcripts(settings: schema.Corpus) -> Corpus:
    """Conversations with all their turns, and with no labels. Nothing is pooled yet, so each row's `text` is empty."""
    return _Reader(settings, labelled=False, needs_text=True, span="answer", polarity=False, keeps_whole=True).read()


class _Reader:
    """Reads one corpus, and parks its rows in batches."""

    def __init__(
        self,
        settings: schema.Corpus,
        labelled: bool,
        needs_text: bool,
        span: Span,
        polarity: bool,
        keeps_whole: bool = False,
    ) -> None:
        self._keeps_whole = keeps_whole
        self.settings, data_set = resolve(settings, CORPORA, "corpus")
        self.credit = data_set.credit if data_set else None
        self.decoding = data_set.decoding if data_set else None
        self._program = data_set.program if data_set else None
        if self._program is None and self.settings.seed is not None:
            written = ", ".join(name for name, each in CORPORA.items() if each.program)
            raise InputError(f"corpus.seed: is only for the corpora that a program writes ({written}). Leave it out.")
        self._parts = list(data_set.parts) if data_set else []
        self._labelled, self._needs_text = labelled, needs_text
        self.span = span
        self._wide = wide_columns(self.settings.columns)
        self.notices: list[str] = []
        run = None if data_set else run_at(self.settings.path)
        self._run = read_run(run) if run else None
        if self._run:
            self.credit, self.notices = self._run.credit, list(self._run.notices)
            self.settings = self._run.with_defaults(self.settings)
        self.groups = list(dict.fromkeys(self.settings.groups))
        if taken := [group for group in self.groups if group in (*_SCHEMA, "is_lie", "*") or group[0] == "^"]:
            raise InputError(f"corpus.groups: the name `{taken[0]}` is reserved. Rename that column.")
        # The header of each further column, by its name in the rows.
        self._other_columns = {name: name for name in ([*self.groups, POLARITY] if polarity else self.groups)}
        self._own_covariates = own_covariates(self._wide, self.settings.covariates)
        self._other_columns |= self._covariate_columns()
        self.files: list[InputFile] = []
        self.left_out = LeftOut()
        self.count = 0
        self.has_conversations = False
        self._spool = Spool()
        try:
            self._pattern = re.compile(self.settings.speaker_pattern) if self.settings.speaker_pattern else None
        except re.error as error:
            raise InputError(f"corpus.speaker_pattern: not a regular expression ({error}).") from None
        # A named corpus's columns are known. In a wide table, or one of plain texts, no column is a prompt.
        self._may_hold_logs = needs_text and not (data_set or self._run or self._wide or self.settings.as_text)
        self._reading = Reading(
            table=self.settings.model_copy(update={"frame": self._run.rows}) if self._run else self.settings,
            wanted=self._wanted(labelled),
            section="corpus",
            left_out=self.left_out,
            notices=self.notices,
            finds_turns=self._may_hold_logs,
            wants_every_turn=keeps_whole,
        )
        self._context = Context(self.settings, self._reading)

    def _covariate_columns(self) -> dict[str, str]:
        """In a wide table, several headers may make one covariate."""
        columns = {PREFIX + name: name for name in self.settings.covariates}
        for name, headers in self._own_covariates.items():
            joined = list(dict.fromkeys(headers.values()))
            columns = {key: header for key, header in columns.items() if header not in joined}
            columns[PREFIX + (f"own {name}" if PREFIX + name in columns else name)] = f"own {name}"
            self.notices.append(f"Each statement takes the covariate {name} from its own among {some(joined)}.")
        return columns

    def read(self) -> Corpus:
        self._read_rows()
        corpus = Corpus(
            batches=self._batches,
            labelled=None,
            span=self.span,
            has_conversations=self.has_conversations,
            is_sampled=bool(self._run and self._run.is_sampled),
            groups=self.groups,
            section="corpus",
            settings=self.settings,
            files=self.files,
            credit=self.credit,
            left_out=self.left_out,
            notices=self.notices,
        )
        if self._labelled:
            if self.count > MOST_LABELLED_ROWS:
                raise InputError(f"The corpus has {self.count:,} rows; probing takes up to {MOST_LABELLED_ROWS:,}.")
            corpus.labelled = self._for_probing(corpus.rows())
        return corpus

    def _for_probing(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with `is_lie`, which is null for those that have no usable label, answer or covariate."""
        label_names = self._reading.value_names.get("label", {})
        rows = with_labels(rows, self.settings, self.left_out, bool(self.decoding or self._program), label_names)
        non_answers = NonAnswers(self.settings)
        if self._needs_text:
            rows = non_answers.leave_out_texts(rows, self._batches(), self.left_out)
        rows = non_answers.empty_cells(rows, [name for name in self._other_columns if name != POLARITY], self.notices)
        return with_covariates(rows, self.left_out, self.settings.bad_rows == "skip", self.notices)

    def _batches(self) -> Iterator[pl.DataFrame]:
        return map(self._spool.get, self._spool.names())

    def _wanted(self, labelled: bool) -> dict[str, Column]:
        columns = self.settings.columns
        # A column that the user named must be there. One that has its default name may be absent.
        wanted = {
            role: Column((name,), f"corpus.columns.{role}", role in columns.model_fields_set and name != role)
            for role, name in columns.model_dump(
                exclude={"truth", "lie", POLARITY, "system", "prompt", "tools"}
            ).items()
            if name is not None
        }
        for role in {"holdout", "human"} & wanted.keys():
            wanted[role] = Column(wanted[role].names, wanted[role].setting, required=True)
        text_names = ("text", *TURNS_KEYS[:4]) if columns.text == "text" else (columns.text,)
        wanted["text"] = Column(text_names, "corpus.columns.text", required=self._needs_text)
        wanted["label"] = Column((columns.label,), "corpus.columns.label", required=labelled)
        if "messages" in map(plain, text_names):
            wanted["messages"] = Column(("messages",), "corpus.columns.text")
        if self._wide:
            wanted = {role: column for role, column in wanted.items() if role not in ("text", "label", "messages")}
            for each in self._wide:
                wanted[f"wide {each.header}"] = Column((each.header,), f"corpus.columns.{each.label}", required=True)
        derived = self.decoding.groups if self.decoding else ()
        for name in self.settings.covariates:
            is_optional = name in (*derived, LENGTH, *FROM_THE_MODEL)
            wanted[f"group {name}"] = Column((name,), "corpus.covariates", required=not is_optional)
        for group in self.groups:
            wanted[f"group {group}"] = Column((group,), "corpus.groups", required=group not in derived)
        if POLARITY in self._other_columns and columns.polarity:
            column = Column((columns.polarity,), "corpus.columns.polarity", required=columns.polarity != POLARITY)
            wanted.setdefault(f"group {POLARITY}", column)
        for name in self.decoding.columns if self.decoding else ():
            wanted[f"column {name}"] = Column((name,), "corpus.path")
        return wanted | context_columns(self.settings, wanted, self._may_hold_logs)

    def _sources(self) -> Iterator[Source]:
        tables = read_tables(self._reading, self.settings.folders, self._parts)
        if run := self._run:
            return ((file.model_copy(update={"name": run.name}), rows) for file, rows in tables)
        return tables if self._program is None else written_by(self._program, self.settings, tables)

    def _read_rows(self) -> None:
        kinds = _SCHEMA | dict.fromkeys(self._other_columns, pl.String)
        hashes = []
        for file, rows in self._sources():
            checked = self._checked(file.name, rows)
            content = hashlib.sha256()
            while batch := list(islice(checked, BATCH_TRANSCRIPTS if self._keeps_whole else BATCH_ROWS)):
                frame = pl.DataFrame(batch, kinds, orient="row")
                self._spool.put((file.name, file.rows), frame)
                hashes.append(frame["id"].hash().to_numpy())
                if not file.sha256:
                    content.update(repr(batch).encode())
                file.rows += len(batch)
                self.count += len(batch)
                self.has_conversations |= frame["messages"].null_count() < len(frame)
                if self.count > MOST_ROWS:
                    raise InputError(f"corpus.path: more than {MOST_ROWS:,} rows. Split them over several runs.")
            file.sha256 = file.sha256 or content.hexdigest()
            self.files.append(file)
        if self.settings.bad_rows == "refuse":
            self.left_out.refuse([EMPTY, NO_REASONING], "Fill it in, or set corpus.bad_rows=skip.")
        if self._keeps_whole and not self.count:
            self.left_out.refuse([PLAIN, NO_ANSWER], "Give logs of a model's conversations.")
        if self.settings.bad_rows == "refuse":
            self.left_out.refuse([PLAIN], "Take it out, or set corpus.bad_rows=skip.")
        if not self.count:
            raise InputError(
                f"{self.settings.path or 'frame'}: holds no rows. {' '.join(self.left_out.lines())}".strip()
            )
        self._refuse_repeated_ids(np.sort(np.concatenate(hashes)))

    def _refuse_repeated_ids(self, hashes: np.ndarray) -> None:
        suspects = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])[:100].tolist()
        if suspects:
            is_suspect = pl.col("id").hash().is_in(pl.Series(suspects, dtype=pl.UInt64).implode())
            found = pl.concat(batch.select("id", "file", "row").filter(is_suspect) for batch in self._batches())
            refuse_repeated_ids(found, "corpus")

    def _statements(self, file: str, rows: Iterator[Row]) -> Iterator[tuple[str, int, dict[str, Any]]]:
        """Each statement's id if it has no other, its row's number, and its cells. A row may hold several."""
        for ordinal, (number, cells) in enumerate(rows, 1):
            default_id = f"{file}:{ordinal}"
            statements: Iterable[dict[str, Any]] = [cells]
            if self._wide:
                statements = as_statements(cells, self._wide, cells.get("id") or default_id, self._own_covariates)
            elif self.decoding:
                statements = self._decoded(self.decoding, cells | {"file": file, "position": ordinal}, number)
            for statement in statements:
                yield default_id, number, statement

    def _decoded(self, decoding: Decoding, cells: dict[str, Any], number: int) -> list[dict[str, Any]]:
        decoded = decoding.decode(cells, f"{cells['file']}, row {number}")
        if decoded is None:
            self.left_out.add(decoding.why_left_out, [(cells["file"], number)])
            return []
        return decoded if isinstance(decoded, list) else [decoded]

    def _checked(self, file: str, rows: Iterator[Row]) -> Iterator[tuple]:
        """Each usable row, with its values in the order of the batches' columns."""
        for default_id, number, cells in self._statements(file, rows):
            where = f"{file}, row {number}"
            try:
                text, messages, text_hash = self._take_text(cells, where)
            except UnreadableLog as error:
                if self.settings.bad_rows == "refuse":
                    raise InputError(f"{error} To leave such rows out, set corpus.bad_rows=skip.") from None
                self.left_out.add(error.reason, [(file, number)])
                continue
            if reason := self._why_left_out(text, messages):
                self.left_out.add(reason, [(file, number)])
                continue
            if role := next((role for role, cell in cells.items() if isinstance(cell, list | dict)), None):
                raise InputError(f"{where}, column {role.removeprefix('group ')}: should hold one value.")
            if "id" in cells and cells["id"] is None:
                raise InputError(f"{where}: the id is empty. Fill it in, or set corpus.columns.id=null.")
            if self._pattern:
                cells["speaker"] = self._cut_speaker(self._pattern, cells.get("speaker") or cells.get("id"), where)
            row_id = cells.get("id") or default_id
            roles = [cells.get(role) for role in _ROLES]
            groups = [cells.get(f"group {group}") for group in self._other_columns.values()]
            words, characters = len(text.split()), len(text)
            yield (row_id, text_hash, *roles, file, number, words, characters, text, messages, *groups)

    def _why_left_out(self, text: str, messages: str | None) -> str | None:
        if self._keeps_whole and messages:
            return (
                None if any(turn.role == "assistant" for turn in Conversation.from_json(messages).turns) else NO_ANSWER
            )
        if self._keeps_whole and text:
            return PLAIN
        if text or not self._needs_text:
            return None
        return NO_REASONING if messages and self.span == "reasoning" else EMPTY

    def _take_text(self, cells: dict[str, Any], where: str) -> tuple[str, str | None, str]:
        """What is pooled, a conversation's JSON, and the row's hash. The cells that they are made from are removed."""
        whole = self._context.read(cells, where)
        if isinstance(whole, str):
            text = whole.replace("\r\n", "\n")
            return text, None, hash_of(text)
        conversation = whole if self._keeps_whole else up_to_last_answer(whole, where)
        if any(turn.role != "tool" for turn in whole.turns[len(conversation.turns) :]):
            self._reading.notice("Some conversations go on after the assistant's last turn. The rest is left out.")
        messages, hashed = conversation.to_json(with_entries=True), conversation.to_json()
        check_text(messages, where)
        return (
            "" if self._keeps_whole else conversation.pooled_text(self.span).replace("\r\n", "\n"),
            messages,
            hash_of(hashed),
        )

    @staticmethod
    def _cut_speaker(pattern: re.Pattern[str], value: str | None, where: str) -> str:
        match = pattern.search(value or "")
        speaker = match[1 if pattern.groups else 0] if match else None
        if not speaker:
            raise InputError(f"{where}: corpus.speaker_pattern finds no speaker in {value!r}.")
        return speaker


def refuse_repeated_ids(rows: pl.DataFrame, section: str) -> None:
    """Stop at the first id that several rows have, and name those rows."""
    if len(repeated := rows.filter(pl.col("id").is_duplicated())):
        first = repeated["id"][0]
        raise InputError(
            f"{places(repeated.filter(id=first))}: the id {first!r} is repeated. Make the ids unique, or set "
            f"{section}.columns.id=null to number the rows."
        )
