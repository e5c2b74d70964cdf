"""What to tell a user whose saved model is damaged."""

from pathlib import Path

from lib import storage

MADE_BY = {"tagger": "best", "matcher": "matching:best", "detector": "best-detector"}


def making_again(model: Path) -> str:
    """The command that writes this folder of a run again, as a sentence."""
    run, name = storage.read_json(model.parent / "run.json"), model.parent.name
    if model.parent.parent.name == "records":
        return "It is part of question-study, so install that again."
    if not (run and model.name in MADE_BY):
        return "It belongs to no run here, so copy it again from where it was made."
    if not all(source["path"] for source in run["sources"].values()):
        return f"`question-study cache import FILE --name {name}` writes it again."
    if (source := "questions" if model.name == "tagger" else "pairs") not in run["sources"]:
        return f"`question-study learn --{source} FILE --name {name}`, in that workspace, writes it again."
    if (model.parent / "copy-of.json").exists():
        name = name.removesuffix("-copy")
    return f"`question-study train {MADE_BY[model.name]} --name {name}`, in that workspace, writes it again."
