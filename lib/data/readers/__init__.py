"""Files in, clean records out. Formats and limits are described in docs/formats.md."""

from .dump import is_dump
from .inspection import inspect_file, source_files
from .markup import plain_text
from .pairs import Pair, read_corpus, read_pairs
from .questions import Question, read_questions
from .vectors import read_vectors

__all__ = [
    "Pair",
    "Question",
    "inspect_file",
    "is_dump",
    "plain_text",
    "read_corpus",
    "read_pairs",
    "read_questions",
    "read_vectors",
    "source_files",
]
