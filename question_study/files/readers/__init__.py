"""Files in, clean records out. Formats and limits are described in docs/formats.md."""

# ruff: noqa: F401
from .dump import is_dump
from .hints import Hints, reading_with
from .inspection import inspect_file, source_files
from .pair_rows import Entry, Pair, names_its_rows, read_corpus, read_entries, read_pairs, read_qids
from .question_rows import Question, read_questions
from .tables import check_named_columns
from .vectors import read_vectors
