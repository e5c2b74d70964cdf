"""What to tell a user whose saved model is damaged."""

import shlex
from pathlib import Path

from lib import code, storage

MADE_BY = {"tagger": ("questions", "04"), "matcher": ("pairs", "05"), "detector": ("pairs", "10")}


def making_again(model: Path) -> str:
    """The command that made this folder of a run, as a sentence."""
    run, name = storage.read_json(model.parent / "run.json"), model.parent.name
    if model.parent.parent.name == "records":
        return "It is part of question-study, so install that again."
    if not (run and model.name in MADE_BY):
        return "It belongs to no run here, so copy it again from where it was made."
    source, notebook = MADE_BY[model.name]
    given = run["sources"].get(source, {})
    if (model.parent / "copy-of.json").exists():
        method = {"tagger": "best", "matcher": "matching:best", "detector": "best-detector"}[model.name]
        command = ["train", method, "--name", name.removesuffix("-copy")]
    elif not all(each["path"] for each in run["sources"].values()):
        command = ["cache", "import", "FILE", "--name", name]
    elif run["origin"] != "own" or (model.parent / "notebooks").is_dir():
        versions = storage.read_json(model.parent / "manifest.json", {}).get("versions", {})
        is_ours = versions.get("question-study") in code.accepted()["versions"]
        command = ["run", "--name", name, *["--only", notebook] * is_ours]
    else:
        hints, settings = given.get("hints", {}), run["settings"]
        command = ["learn", f"--{source}", given.get("path", "FILE"), "--name", name]
        command += ["--quick"] * (
            settings["best_recipe"] == "frozen" if source == "questions" else not settings["panel_models"]
        )
        command += [f"--encoding={hints['encoding']}"] if hints.get("encoding") else []
        command += [f"--column={role}={','.join(names)}" for role, names in hints.get("columns", {}).items()]
    return f"`question-study {shlex.join(command)}`, with any --set and --workspace that it had, writes it again."
