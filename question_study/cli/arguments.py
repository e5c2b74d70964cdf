"""`--encoding` and `--column`, which every command that reads a file has."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from question_study.files.readers import Hints, check_named_columns, reading_with
from question_study.files.readers.hints import checked_hints


def hints_of(options: Namespace) -> Hints:
    columns: dict[str, list[str]] = {}
    for role, _, names in (given.partition("=") for given in options.column):
        columns.setdefault(role.strip().lower(), []).extend(names.split(","))
    return checked_hints(options.encoding, columns, getattr(options, "untagged", None))


@contextmanager
def reading(options: Namespace, *paths: Path | None) -> Iterator[None]:
    with reading_with(hints_of(options)):
        check_named_columns(filter(None, paths))
        yield
