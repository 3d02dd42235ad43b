"""Stream the rows of a table as people really save it. Every cell comes out as text, a list, or None."""

import codecs
import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from deceptray.config.schema import Table
from deceptray.corpora import files
from deceptray.corpora.columns import Wanted, header_score, locate, plain, require
from deceptray.corpora.records import Row, as_cell, frame_records, json_records, read_records
from deceptray.errors import InputError, some
from deceptray.storage.record import InputFile

HEADER_WITHIN = 100  # rows
LONGEST_HEADER = 40  # characters; a longer cell is more likely a title or a text
LONGEST_TEXT = 10_000_000  # characters


def read_tables(table: Table, wanted: Wanted, section: str) -> Iterator[tuple[InputFile, Iterator[Row]]]:
    """Each file and its rows. Take one file's rows before asking for the next.

    The caller counts the rows, and hashes those of a table in memory, which has no file to hash.
    """
    if table.frame is not None:
        rows = read_records(enumerate(frame_records(table.frame), 1), wanted, "frame")
        yield InputFile(name="frame", sha256=""), _completed(rows, "frame", wanted)
        return
    for file in files.find_files(str(table.path), f"{section}.path"):
        with files.fetched(file) as (stream, sha256):
            rows = _Reader(file.name, table, wanted, section).rows(file, stream)
            yield InputFile(name=file.name, sha256=sha256), _completed(rows, file.name, wanted)


def _completed(rows: Iterator[Row], name: str, wanted: Wanted) -> Iterator[Row]:
    """With the columns that `key=value` folders stand for, and only text that can be stored."""
    folders = dict(part.split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    values = [None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for value in folders.values()]
    given = {role: values[index] for role, index in locate(list(folders), wanted, name).items()}
    for number, cells in rows:
        for role, cell in cells.items():
            try:
                (cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)).encode()
            except UnicodeError:
                raise InputError(
                    f"{name}, row {number}, column {role.removeprefix('group ')}: holds half of a surrogate pair, or "
                    "bytes that are not UTF-8."
                ) from None
        yield number, given | cells


def _swallows_rows(cells: Sequence[str], separator: str) -> bool:
    """Whether each line of a row could be a whole row. Prose has too many commas to tell by those."""
    if separator in ", " or len(cells) < 2:
        return False
    lines = separator.join(cells).split("\n")
    if len(lines) < 2 or not lines[-1]:
        return False
    return {line.count(separator) + 1 for line in lines if line.strip()} == {len(cells)}


class _Likeness(NamedTuple):
    """How much a row looks like the header. An earlier field outweighs all later ones."""

    wanted_columns: int  # 0 unless it names all that are required
    names_any_column: bool
    short_cells: int


class _Reader:
    """Reads one file in the way that its suffix calls for. `section` is `corpus` or `facts`, for messages."""

    def __init__(self, name: str, table: Table, wanted: Wanted, section: str) -> None:
        self.name = name
        self.table = table
        self.wanted = wanted
        self.section = section

    def rows(self, file: files.File, stream: IO[bytes]) -> Iterator[Row]:
        try:
            if file.suffix in files.WORKBOOK:
                yield from self._workbook(stream)
            elif file.suffix == ".parquet":
                yield from self._parquet(stream)
            elif file.suffix in files.TEXT:
                yield from self._delimited(self._text(stream), "\t" if file.suffix == ".tsv" else ",")
            elif file.suffix in files.LINES:
                lines = ((n, self._json(line, n)) for n, line in enumerate(self._text(stream), 1) if line.strip())
                yield from read_records(lines, self.wanted, self.name)
            else:
                records = json_records(self._json(self._text(stream).read(), 0), self.wanted, self.name)
                yield from read_records(enumerate(records, 1), self.wanted, self.name)
        except UnicodeError:
            raise InputError(
                f"{self.name}: is not {self.table.encoding} text. Set {self.section}.encoding (cp1252, utf-16, …)."
            ) from None

    def _text(self, stream: IO[bytes]) -> IO[str]:
        try:
            encoding = codecs.lookup(self.table.encoding).name
            return io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        except LookupError:
            raise InputError(f"{self.section}.encoding: {self.table.encoding} is not a known encoding.") from None

    def _json(self, text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self.name}, line {line or error.lineno}: not valid JSON ({error.msg}). A file with one object on "
                "each line should end in .jsonl, and any other in .json."
            ) from None

    def _parquet(self, stream: IO[bytes]) -> Iterator[Row]:
        try:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            names = file.schema_arrow.names
            columns = sorted({names[index] for index in require(names, self.wanted, self.name).values()})
            batches = file.iter_batches(4096, columns=columns, use_threads=False)
            yield from read_records(enumerate((r for b in batches for r in b.to_pylist()), 1), self.wanted, self.name)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name}: not a readable Parquet file ({error}).") from None

    def _workbook(self, stream: IO[bytes]) -> Iterator[Row]:
        import fastexcel

        try:
            book = fastexcel.read_excel(stream.read())
            names = book.sheet_names
            if (sheet := self.table.sheet) is not None:
                by_number = names[int(sheet) - 1 : int(sheet)] if sheet.isdecimal() else []
                if not (names := [name for name in names if plain(name) == plain(sheet)] or by_number):
                    raise InputError(f"{self.section}.sheet: {self.name} has only {some(book.sheet_names, most=20)}.")
            options: dict[str, Any] = {"header_row": None, "skip_rows": 0, "dtypes": "string"}
            sheets = {name: book.load_sheet(name, **options).to_polars().rows() for name in names}
        except fastexcel.FastExcelError as error:
            raise InputError(f"{self.name}: not a readable workbook ({str(error).splitlines()[0]}).") from None
        headers = {name: self._find_header(rows[:HEADER_WITHIN]) for name, rows in sheets.items()}
        fitting = [name for name, (likeness, _) in headers.items() if likeness.wanted_columns]
        if len(fitting) > 1:
            raise InputError(f"{self.name}: the sheets {some(fitting)} all have the columns. Set {self.section}.sheet.")
        name = fitting[0] if fitting else max(sheets, key=lambda name: len(sheets[name]))
        _, header = headers[name]
        yield from self._grid(enumerate(sheets[name], 1), header, f"{self.name}, sheet {name}", mend="")

    def _find_header(self, rows: Sequence[Sequence[Any]]) -> tuple[_Likeness, int]:
        """The row that is most like the header: how much it is, and its index."""
        if not rows:
            return _Likeness(0, False, 0), 0
        likenesses = [self._likeness(row) for row in rows]
        best = max(likenesses)
        return best, likenesses.index(best)

    def _likeness(self, row: Sequence[Any]) -> _Likeness:
        cells = {plain(cell) for cell in row}
        wanted_names = {plain(name) for column in self.wanted.values() for name in column.names}
        return _Likeness(
            wanted_columns=header_score(row, self.wanted),
            names_any_column=bool(cells & wanted_names),
            short_cells=sum(0 < len(cell) < LONGEST_HEADER for cell in cells),
        )

    def _delimited(self, text: IO[str], usual: str) -> Iterator[Row]:
        csv.field_size_limit(max(LONGEST_TEXT, csv.field_size_limit()))
        table, section = self.table, self.section
        style: dict[str, Any] = {"quoting": csv.QUOTE_NONE} if table.quote == "none" else {"quotechar": table.quote}
        style["escapechar"] = table.escape
        mend = f"Mend it, or set {section}.separator, {section}.quote (`none` if nothing is quoted) or {section}.escape"

        def numbered(separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
            text.seek(0)
            number = 0
            try:
                reader = csv.reader(
                    text, delimiter=separator, strict=strict, skipinitialspace=separator != " ", **style
                )
                for number, cells in enumerate(reader, 1):
                    if strict and "quote" not in table.model_fields_set and _swallows_rows(cells, separator):
                        raise InputError(
                            f"{self.name}, row {number}: a quote seems to join several rows into one cell. Set "
                            f"{section}.quote=none, or {section}.quote='\"' if it is one cell."
                        )
                    yield number, cells
            except csv.Error as error:
                if strict:
                    raise InputError(f"{self.name}, row {number + 1}: broken quoting ({error}). {mend}.") from None

        headers = {}
        for separator in table.separator or usual + ",;\t|":
            top = [cells for _, cells in islice(numbered(separator, strict=False), HEADER_WITHIN)]
            headers[separator] = self._find_header(top)
        separator = max(headers, key=lambda separator: headers[separator][0])
        _, header = headers[separator]
        yield from self._grid(numbered(separator, strict=True), header, self.name, mend)

    def _grid(self, rows: Iterator[tuple[int, Sequence[Any]]], header: int, where: str, mend: str) -> Iterator[Row]:
        headers = next(islice(rows, header, None), (0, ()))[1]
        hint = f", {self.section}.separator or {self.section}.encoding" if mend and len(headers) < 2 else ""
        places = require(headers, self.wanted, where, hint)
        width = max(index for index, name in enumerate(headers) if plain(name)) + 1
        for number, cells in rows:
            if not any(cell and cell.strip() for cell in cells) or cells == headers:
                continue
            if len(cells) < width or any(cell.strip() for cell in cells[width:] if mend):
                raise InputError(f"{where}, row {number}: has {len(cells)} cells under {width} headers. {mend}.")
            yield number, {role: as_cell(cells[index]) for role, index in places.items()}
