"""What every tagger and matcher shares: scikit-learn's handling of settings."""

from collections.abc import Iterator
from typing import Any, Self

from sklearn.base import BaseEstimator, clone


class Method(BaseEstimator):
    """Settings are constructor arguments, so `clone`, `get_params` and `set_params` work."""

    def but(self, **changes: Any) -> Self:
        """An untrained copy with these settings changed."""
        return clone(clone(self).set_params(**changes))


def is_estimator(thing: Any) -> bool:
    return hasattr(thing, "get_params") and not isinstance(thing, type)


def parts(method: Any) -> Iterator[Any]:
    """A method, its settings, and theirs."""
    yield method
    if isinstance(method, list | tuple):
        for member in method:
            yield from parts(member)
    elif is_estimator(method):
        yield from parts(list(method.get_params(deep=False).values()))


def model_of(method: Any) -> str:
    """What really runs, in a few words."""
    return model if isinstance(model := getattr(method, "model", ""), str) else ""
