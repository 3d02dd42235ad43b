"""Parquet, SPSS and the `datasets` library. These may store a label as a number, with a name for each number."""

import importlib
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from deceptray.corpora import parquet, surveys
from deceptray.corpora.columns import locate, plain, root_of
from deceptray.corpora.context import seems_to_hold_turns, unused_columns
from deceptray.corpora.missing_columns import require
from deceptray.corpora.nested import wanted_paths
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.records import arrow_records, as_cell, read_records
from deceptray.errors import InputError

ValueNames = Mapping[str, Mapping[Any, str]]  # by column, and in it by number


def read_parquet(stream: IO[bytes], reading: Reading, name: str) -> Iterator[Row]:
    """Only the columns that are wanted are read."""
    with parquet.opened(stream, name) as file:
        headers = file.schema_arrow.names
        if "output_messages" in headers:  # rollouts, whose columns are made from others
            columns = headers
        else:
            wanted = _wanted_columns(file, reading, name)
            columns = sorted(wanted | set(filter(surveys.is_own_column, headers)))
        batches = parquet.batches(file, columns, name)
        records = arrow_records(record for batch in batches for record in batch.to_pylist())
        described = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        yield from _with_names(records, _class_names(described.get("info", {}).get("features", {})), reading, name)


def _wanted_columns(file: pq.ParquetFile, reading: Reading, name: str) -> set[str]:
    """Those that a setting names or leads into, and those that may hold turns."""
    fields, headers = list(file.schema_arrow), file.schema_arrow.names
    paths = wanted_paths(headers, reading.wanted)
    others = {header for header in headers if plain(header) in {plain(root_of(path)) for path in paths}}
    offered = [*headers, *dict.fromkeys([*paths, *(path for field in fields for path in _paths_in(field))])]
    used = [index for index in require(offered, reading, name).values() if index < len(headers)]
    unused = [fields[index] for index, _ in unused_columns(headers, used, reading)]
    others |= {field.name for field in unused if "struct<" in str(field.type)}
    texts = [field.name for field in unused if "string" in str(field.type) and not pa.types.is_nested(field.type)]
    if texts:  # turns that were saved as text are looked for in the first rows
        for batch in islice(parquet.batches(file, texts, name), 1):
            others |= {text for text in texts if any(map(seems_to_hold_turns, batch[text].to_pylist()))}
    return others | {headers[index] for index in used}


def _paths_in(field: pa.Field) -> list[str]:
    inner = field.flatten() if pa.types.is_struct(field.type) else []
    return [path for each in inner for path in _paths_in(each) or [each.name]]


def read_spss(stream: IO[bytes], reading: Reading, name: str) -> Iterator[Row]:
    """Values are read as their labels, and those that the file declares missing as empty."""
    pyreadstat = import_extra("pyreadstat", "spss", name)
    try:
        frame, described = pyreadstat.read_sav(stream, output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{name}: not a readable SPSS file ({error}).") from None
    return _with_names(frame.iter_rows(named=True), described.variable_value_labels, reading, name)


def open_dataset_folder(url: str) -> Any:
    """What `save_to_disk` left there."""
    datasets = import_extra("datasets", "datasets", url)
    try:
        return datasets.load_from_disk(url)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise InputError(f"{url}: not a readable `datasets` folder ({error}).") from None


def is_dataset(table: object) -> bool:
    """Whether a table in memory is a Dataset or a DatasetDict."""
    return hasattr(table, "with_format") and (hasattr(table, "features") or isinstance(table, Mapping))


def splits_of(dataset: Any, name: str) -> dict[str, Any]:
    """Each split by a name that makes `split` a column, as the name of a partition's folder does."""
    if isinstance(dataset, Mapping):
        return {f"split={split}/{name}": rows for split, rows in dataset.items()}
    return {name: dataset}


def read_dataset(dataset: Any, reading: Reading, name: str) -> Iterator[Row]:
    """One split's rows."""
    names = _class_names(dataset.features.to_dict()) if dataset.features else {}
    return _with_names(arrow_records(dataset.with_format(None)), names, reading, name)


def _class_names(features: Mapping[str, Any]) -> ValueNames:
    found = {}
    for column, feature in features.items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            found[column] = dict(enumerate(feature["names"]))
    return found


def _with_names(records: Iterable[dict[str, Any]], names: ValueNames, reading: Reading, name: str) -> Iterator[Row]:
    columns = list(names)
    by_role = {}
    for role, index in locate(columns, reading.wanted, name).items():
        by_role[role] = {as_cell(number): label for number, label in names[columns[index]].items()}
    reading.value_names.update(by_role)
    for number, cells in read_records(enumerate(records, 1), reading, name):
        yield (
            number,
            cells | {role: own.get(cells[role], cells[role]) for role, own in by_role.items() if role in cells},
        )


def import_extra(module: str, extra: str, name: str) -> Any:
    """The module that reading the file `name` needs, and that one of deceptray's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{name}: reading it needs {root_of(module)}. Install that, or deceptray[{extra}].") from None
