"""Saying how one form of a method differs from another."""

import dataclasses
import re
from typing import Any

from lib import StudyError, code
from lib.keys import Data, Unhashable, fingerprint
from lib.method import is_estimator
from lib.records import Listing, Record

ORIGINAL = " (original)"  # after a name, this asks for the original even if the method has been edited


def name_in(label: str) -> str:
    return re.sub(r" \((variant: .*|original)\)$", "", label, flags=re.S)


def listing(method: Any, **more: Any) -> Listing:
    settings = method.get_params() if is_estimator(method) else {}
    for name, value in list(settings.items()):
        if _is_plain_settings(value):
            for field in dataclasses.fields(value):
                settings[f"{name}__{field.name}"] = getattr(value, field.name)
    every = {"class": type(method)} | settings | more
    return {name: [_short(value), _hash(value)] for name, value in every.items()}


def by_label(original: Record, variants: list[Record]) -> dict[str, Record]:
    """The original under its name, and each variant under a label such as `lstm (variant: width=8)`."""
    labelled = {original.name: original}
    for variant in variants:
        changes = _changes(original, variant) or ["other code or data"]
        label = f"{original.name} (variant: {', '.join(changes)}"
        is_clear = f"{label})" not in labelled and changes != ["other code or data"]
        labelled[f"{label})" if is_clear else f"{label}, {variant.id[-4:]})"] = variant
    return labelled


def differing(listings: list[Listing]) -> list[str]:
    """For each listing, its values of the settings in which any two differ."""
    names = dict.fromkeys(name for each in listings for name in each)
    varied = [name for name in names if any(each.get(name) != listings[0].get(name) for each in listings)]

    def shown(name: str, text: str, digest: str) -> str:
        is_edited = any(each[name][1] != digest for each in listings if each.get(name, [None])[0] == text)
        return f"{name}={text} {digest[:4]}" if is_edited else f"{name}={text}"

    return [", ".join(shown(name, *each[name]) for name in varied if name in each) for each in listings]


def _changes(original: Record, variant: Record) -> list[str]:
    """Edited code is named with the start of its hash, to tell edits apart."""
    changes = [
        f"{setting}={text}"
        if original.settings.get(setting, [None])[0] != text
        else f"{text} edited, {digest[:4]}"
        for setting, (text, digest) in variant.settings.items()
        if original.settings.get(setting) != [text, digest]
    ]
    changes += [f"no {setting}" for setting in original.settings if setting not in variant.settings]
    edited = [
        f"{package.removeprefix('question_study.')} edited, {digest[:4]}"
        for package, digest in variant.code.items()
        if not code.are_equal(package, digest, original.code.get(package, digest))
    ]
    return changes + edited[:1]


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
    except (Unhashable, StudyError):
        return "unknown"
