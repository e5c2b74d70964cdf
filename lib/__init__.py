"""question-study: how machines read questions.

What `__all__` lists is public and will last. The modules below it are the notebooks' workings.
"""

from typing import TYPE_CHECKING, Any

from lib.errors import StudyError, StudyWarning

if TYPE_CHECKING:
    from lib.asking import load_matcher, load_tagger
    from lib.opening import open_study

__version__ = "0.2.0"
__all__ = ["StudyError", "StudyWarning", "load_matcher", "load_tagger", "open_study"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and `inspect` don't wait for torch."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'lib' has no attribute {name!r}")
    return getattr(import_module("lib.opening" if name == "open_study" else "lib.asking"), name)
