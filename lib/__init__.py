"""question-study: how machines read questions.

What `__all__` lists is public and will last. The modules below it are the notebooks' workings.
"""

from typing import TYPE_CHECKING, Any

from lib.errors import StudyError, StudyWarning

if TYPE_CHECKING:
    from lib.asking.for_duplicates import find_duplicates, load_matcher
    from lib.asking.for_tags import load_tagger
    from lib.asking.learning import learn
    from lib.opening import open_study

__version__ = "0.2.0"
__all__ = [
    "StudyError",
    "StudyWarning",
    "find_duplicates",
    "learn",
    "load_matcher",
    "load_tagger",
    "open_study",
]
_HOMES = {
    "find_duplicates": "asking.for_duplicates",
    "learn": "asking.learning",
    "load_matcher": "asking.for_duplicates",
    "load_tagger": "asking.for_tags",
    "open_study": "opening",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and `inspect` don't wait for torch."""
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'lib' has no attribute {name!r}")
    return getattr(import_module(f"lib.{_HOMES[name]}"), name)
