"""Saying how an edited method differs from the one that a run recorded."""

import dataclasses
from typing import Any

from lib.study.fingerprint import UnknownCode, fingerprint
from lib.training.method import is_estimator, parts

Listing = dict[str, list[str]]  # for each setting: how it reads, and a hash that also sees into its code


def listing(method: Any, **more: Any) -> Listing:
    settings = method.get_params() if is_estimator(method) else {}
    for name, value in list(settings.items()):
        if _is_plain_settings(value):
            settings |= {
                f"{name}__{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)
            }
    idle = {name for part in parts(method) for name in getattr(part, "not_in_key", ())}
    return {
        name: [_short(value), _hash(value)]
        for name, value in ({"class": type(method)} | settings | more).items()
        if name.rpartition("__")[2] not in idle
    }


def label(name: str, original: Listing, edited: Listing, key: str) -> str:
    """As in `lstm (variant: width=8)`. Edited code is named with the start of its hash, to tell edits apart."""
    changes = [
        f"{setting}={text}" if original.get(setting, [None])[0] != text else f"{text} edited, {digest[:4]}"
        for setting, (text, digest) in edited.items()
        if original.get(setting) != [text, digest]
    ]
    changes += [f"no {setting}" for setting in original if setting not in edited]
    return f"{name} (variant: {', '.join(changes) or f'other code, {key[:4]}'})"


def _is_plain_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) and not (is_estimator(value) or hasattr(value, "digest"))


def _short(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(getattr(item, 'model', None) or _short(item) for item in value)})"
    if value is None or isinstance(value, str | int | float):
        return str(value)
    return getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__


def _hash(value: Any) -> str:
    try:
        return fingerprint(type(value) if is_estimator(value) or _is_plain_settings(value) else value)[
            :16
        ]  # its settings are listed apart
    except UnknownCode:
        return "unknown"
