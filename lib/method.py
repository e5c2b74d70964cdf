"""What every tagger and matcher shares: scikit-learn's handling of settings, and saying how an edit changed them."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from lib.keys import Data, Unhashable, fingerprint

Listing = dict[str, list[str]]  # for each setting: how it reads, and a hash that also sees into its code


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


def listing(method: Any, **more: Any) -> Listing:
    settings = method.get_params() if is_estimator(method) else {}
    for name, value in list(settings.items()):
        if _is_plain_settings(value):
            settings |= {
                f"{name}__{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)
            }
    return {
        name: [_short(value), _hash(value)]
        for name, value in ({"class": type(method)} | settings | more).items()
    }


def variant_label(name: str, original: Listing, edited: Listing, key: str) -> str:
    """As in `lstm (variant: width=8)`. Edited code is named with the start of its hash, to tell edits apart."""
    changes = [
        f"{setting}={text}" if original.get(setting, [None])[0] != text else f"{text} edited, {digest[:4]}"
        for setting, (text, digest) in edited.items()
        if original.get(setting) != [text, digest]
    ]
    changes += [f"no {setting}" for setting in original if setting not in edited]
    return f"{name} (variant: {', '.join(changes) or f'other code, {key[:4]}'})"


def _is_plain_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) and not (is_estimator(value) or isinstance(value, Data))


def _short(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(getattr(item, 'model', None) or _short(item) for item in value)})"
    if value is None or isinstance(value, str | int | float):
        return str(value)
    return getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__


def _hash(value: Any) -> str:
    has_own_rows = is_estimator(value) or _is_plain_settings(value)
    try:
        return fingerprint(type(value) if has_own_rows else value)[0][:16]
    except Unhashable:
        return "unknown"
