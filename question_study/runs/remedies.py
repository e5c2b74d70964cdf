"""What to tell a user whose saved model is damaged or out of date."""

import shlex
from pathlib import Path

from lib import storage

MADE_BY = {"tagger": ("questions", "04"), "matcher": ("pairs", "05"), "detector": ("pairs", "10")}


def making_again(model: Path) -> str:
    """The command that made this folder of a run, as a sentence."""
    run, name = storage.read_json(model.parent / "run.json"), model.parent.name
    if not (run and model.name in MADE_BY):
        return "It belongs to no run here, so copy it again from where it was made."
    source, notebook = MADE_BY[model.name]
    if not (path := run["sources"].get(source, {}).get("path")):
        return f"It was imported, and `question-study cache import FILE --name {name}` brings it back."
    if run["origin"] != "own" or (model.parent / "notebooks").is_dir():
        return f"`question-study run --name {name} --only {notebook}` writes it again."
    quick = " --quick" * (run["settings"].get("best_recipe") == "frozen")
    return f"`question-study learn --{source} {shlex.quote(path)} --name {name}{quick}` writes it again."
