"""Stored results of `experiment` cells: sweeps, curves, and the methods of the `thorough` pieces.

They have no names of their own, and a key means nothing on another machine. So a record says which step of which
cells made it. Where those cells are unchanged, executing them once gives the key that the record `stands_for` here.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from IPython.utils.capture import capture_output

from lib import StudyError, definitions, keys, records
from lib.cache import Cache, Entry, asked_precision, read_entry
from lib.study import Study

Listed = dict[str, list[dict[str, Any]]]  # for each notebook, its steps in the order of their first use


class Unknown(BaseException):
    """A step has no result, so the cells can't go on. No cell's `except` is meant to catch it."""


def serving(cache: Cache, listed: Listed) -> Callable[..., Entry]:
    """The cache's `step`, but with a stored result wherever one stands for the key."""
    steps = [step for each in listed.values() for step in each if step.get("stands_for")]
    names, entries = {step["name"] for step in steps}, {step["stands_for"]: step["entry"] for step in steps}

    def step(name: str, work: Callable[..., Any], *inputs: Any, shared: bool = False) -> Entry:
        stored = entries.get(_key(cache, name, work, inputs)) if name in names else None
        entry = read_entry(cache.folder / stored) if stored else None
        if entry and asked_precision() in (None, entry.about.get("precision")):
            cache.on_use(entry)
            return entry
        return cache.step(name, work, *inputs, shared=shared)

    return step


def finished(study: Study, number: str) -> list[tuple[dict[str, Any], Entry]]:
    """A notebook's steps as far as the run has results for them. Nothing is computed."""
    listed, found = records.read(study.run.folder)["experiments"], []
    stored = {step.get("stands_for"): step["entry"] for each in listed.values() for step in each}

    def answer(step: dict[str, Any], key: str, work: Callable[..., Any], inputs: tuple) -> Entry | None:
        cache = study.cache
        own = sorted(cache.folder.glob(f"*-{cache.key(work, inputs)[:16]}"))
        entry = next(
            filter(None, map(read_entry, [cache.folder / stored[key]] if key in stored else own)), None
        )
        if entry:
            found.append((step | {"entry": entry.folder.name}, entry))
        return entry

    _execute(study, number, answer)
    return found


def tie(study: Study) -> None:
    """Find the key of each record that has none yet, if its cells are as they were."""
    for number, steps in records.read(study.run.folder)["experiments"].items():
        if any("stands_for" not in step and is_current(number, step) for step in steps):
            _tie(study, number, steps)
            with records.editing(study.run.folder) as content:
                content["experiments"][number] = steps


def _tie(study: Study, number: str, steps: list[dict[str, Any]]) -> None:
    waiting = iter(steps)

    def answer(asked: dict[str, Any], key: str, *_: Any) -> Entry | None:
        step = next(waiting, None)
        if not (
            step
            and step["name"] == asked["name"]
            and step["cells"] == asked["cells"]
            and is_current(number, step)
        ):
            return None
        step["stands_for"] = step.get("stands_for") or key
        return read_entry(study.cache.folder / step["entry"])

    _execute(study, number, answer)
    for step in steps:  # those that were not reached, as for lack of a file, are not tried again
        if is_current(number, step):
            step.setdefault("stands_for", None)


def is_current(number: str, step: dict[str, Any]) -> bool:
    return step["digest"] == definitions.cells_digest(number, step["cells"], step["uses"])


def _execute(study: Study, number: str, answer: Callable[..., Entry | None]) -> None:
    """Execute a notebook's `method` and `experiment` cells, until `answer` has no entry for a step."""
    met: dict[str, Entry | None] = {}

    def step(name: str, work: Callable[..., Any], *inputs: Any, shared: bool = False) -> Entry:
        if (key := _key(study.cache, name, work, inputs)) not in met:
            cells = definitions.DEFINING.get().cells  # type: ignore[union-attr]
            uses = sorted(
                {other for each in (fresh, fresh.untouched) for other, _ in each._definitions} - {number}
            )
            about = {
                "name": name,
                "cells": cells,
                "uses": uses,
                "digest": definitions.cells_digest(number, cells, uses),
            }
            met[key] = answer(about, key, work, inputs)
        if not (entry := met[key]):
            raise Unknown
        return entry

    fresh = Study(study.inputs.under(study.run.settings), _ReadOnly(**vars(study.cache)), step=step)
    with suppress(Unknown, StudyError), capture_output():
        definitions.execute(number, fresh, with_experiments=True)


class _ReadOnly(Cache):
    """A method that the cells use may have been edited, and must not be trained on the way."""

    def _build_once(self, name: str, *_: Any) -> Entry:  # type: ignore[override]
        raise Unknown


def _key(cache: Cache, name: str, work: Callable[..., Any], inputs: tuple) -> str:
    """Without the precision: a stored result serves on any processor, and says which precision made it."""
    return keys.key(name, work, inputs, sources=cache.sources)
