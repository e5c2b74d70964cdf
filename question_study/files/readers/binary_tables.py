"""Rows of a workbook or a Parquet file. Their libraries are slow to import, so they load on use."""

import json
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

from . import limits
from .archives import on_disk, open_bytes, refusing, seekable
from .columns import HEADER_WITHIN, find_columns, header_rank, header_score, named_width


def parquet_rows(path: Path) -> Iterator[Sequence[Any]]:
    """The header, then the rows. Only known columns are loaded."""
    import pyarrow.parquet

    with ExitStack() as stack, refusing(path, "Parquet file"):
        file = pyarrow.parquet.ParquetFile(seekable(stack.enter_context(open_bytes(path)), stack))
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        limits.check_unpacked(path, sum(g.total_byte_size for g in groups), on_disk(path).stat().st_size)
        header = file.schema_arrow.names
        used = [header[n] for places in find_columns(header).values() for n in places]
        tags = [header[n] for n in find_columns(header).get("tags", ())]
        classes = _class_names(file.schema_arrow.metadata, tags[0]) if len(tags) == 1 else None
        yield header
        for batch in file.iter_batches(batch_size=64, columns=used, use_threads=False):
            for record in batch.to_pylist():
                if classes:
                    record[tags[0]] = _named(record[tags[0]], classes)
                limits.check_fields(path, record.values())
                yield [record.get(name) for name in header]


def _class_names(metadata: dict | None, column: str) -> list[str] | None:
    """The hub stores a label as a number, and the names beside the schema."""
    features = json.loads((metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    match features.get(column):
        case {"names": names} | {"feature": {"names": names}} | [{"names": names}]:
            return names
    return None


def _named(label: Any, names: list[str]) -> list[str] | None:
    """-1 stands for a row that has not been labelled."""
    numbers = label if isinstance(label, list) else [label]
    return None if None in numbers or -1 in numbers else [names[number] for number in numbers]


def workbook_rows(path: Path) -> Iterator[Sequence[Any]]:
    """The header and rows of the sheet with the most known columns, and of any that continue it."""
    import openpyxl

    with ExitStack() as stack, refusing(path, "workbook"):
        file = seekable(stack.enter_context(open_bytes(path)), stack)
        size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
        limits.check_unpacked(path, size, on_disk(path).stat().st_size)
        limits.check_in_memory(path, size)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which are not read
            books = [openpyxl.load_workbook(file, read_only=True, data_only=only) for only in (True, False)]
        tables = [
            _from_header(_sheet_rows(path, values, formulas))
            for values, formulas in zip(books[0].worksheets, books[1].worksheets, strict=True)
            if values.sheet_state == "visible"
        ]
        best = max((header for header, _ in tables), key=header_score, default=[])
        yield best
        for header, rows in tables:
            if find_columns(header) == find_columns(best):
                yield from rows


def _sheet_rows(path: Path, values: Any, formulas: Any) -> Iterator[Sequence[Any]]:
    """A formula gives its saved result. With none saved, as when a script wrote `=1+1`, it is text."""
    from openpyxl.utils.escape import unescape

    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers declare too small a range
    for saved, typed in zip(values.values, formulas.values, strict=True):
        cells = [formula if value is None else value for value, formula in zip(saved, typed, strict=True)]
        limits.check_fields(path, cells)
        yield [unescape(cell) if isinstance(cell, str) else cell for cell in cells]


def _from_header(rows: Iterator[Sequence[Any]]) -> tuple[Sequence[Any], Iterator[Sequence[Any]]]:
    top = list(islice(rows, HEADER_WITHIN)) or [[]]
    header = max(top, key=lambda row: (header_rank(row, top[: top.index(row)]), any(row)))
    # Cells to the right of the header are notes: in a sheet, nothing can have shifted.
    width = named_width(header)
    return header[:width], (row[:width] for row in chain(top[top.index(header) + 1 :], rows))
