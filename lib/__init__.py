"""The helper that the notebooks' cells call. Every name here is imported on first use, so commands start quickly."""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"


class StudyError(Exception):
    """Bad usage or input. The message names the cause and, where there is one, the remedy."""


class StudyWarning(UserWarning):
    """The input was taken, but perhaps not in the way that the user expects."""


class TooLittleData(StudyError):
    """A method can't be trained on so small a set. A run skips it and gives this reason."""


_NAMES = {
    "lib": "claims plots reported text training verdicts",
    "lib.data": "Pairs Questions WordVectors clean count_words",
    "lib.display": "compare duration say show_source",
    "lib.encoders": "PADDING Pretrained padded quieten read",
    "lib.markup": "plain_text",
    "lib.matching": "detection protocols",
    "lib.matching.search": "NOTHING Hits Lexical Matcher cosine_search largest_products unit_rows",
    "lib.matching.sentence": "Sbert",
    "lib.method": "Method",
    "lib.stats": "Estimate intervals mean ratio spread tidy",
    "lib.text": "matching_words",
    "lib.tagging": "metrics",
    "lib.tagging.network": "NetworkTagger learned_once shuffle",
    "lib.tagging.tagger": "Tagger log_odds",
    "question_study.opening": "open_study",
    "question_study.serving.for_duplicates": "find_duplicates load_matcher",
    "question_study.serving.for_tags": "load_tagger",
    "question_study.serving.learning": "learn",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
__all__ = ["StudyError", "StudyWarning", "TooLittleData", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lib' has no attribute {name!r}")
    if _HOMES[name] in ("lib", "lib.matching", "lib.tagging"):
        return import_module(f"{_HOMES[name]}.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
