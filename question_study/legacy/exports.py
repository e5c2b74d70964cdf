"""Exports of the formats 1 to 3."""

import hashlib
import re

from lib import storage
from lib.data import Pairs, Questions
from lib.encoders import NEEDED, Pretrained, required_files
from lib.keys import plain_digest
from lib.store import Entry
from lib.study import Study
from question_study.legacy.results import adopt, adopt_entries
from question_study.legacy.runs import INPUT
from question_study.runs.run import Run


def receive(run: Run, description: dict, entries: list[Entry]) -> None:
    """The entries are in the run's imported layer. Only its inputs stay there under their old names."""
    if description["format_version"] == 1:
        adopt_entries(run, entries)
    else:
        adopt(run, description["methods"], description.get("experiments", {}), entries)
    for entry in entries:
        if not INPUT.fullmatch(entry.metadata["step"]):
            storage.remove(entry.folder)


def lacking(description: dict, steps: set[str]) -> list[str]:
    """Before format 3, an export didn't list its members, so the steps that it can't do without are looked for."""
    if "members" in description:
        return []
    records = [record for task in description.get("methods", {}).values() for record in task.values()]
    named = [each["entry"] for record in records for each in record["results"]]
    lost = [name for name in named if name and name not in steps]
    sources = description["run"]["sources"]
    kinds = ["questions", "tagger-best", ".*-tagging"] * ("questions" in sources)
    kinds += ["matcher-sif", ".*-matching"] * ("pairs" in sources)
    absent = [kind for kind in kinds if not any(re.fullmatch(rf"{kind}-\w+", step) for step in steps)]
    return lost + [kind.lstrip(".*-") for kind in absent]


def data_digest(study: Study, task: str) -> str:
    return plain_digest({split: ["", _digest(part)] for split, part in study.inputs.splits(task).items()})


def _digest(part: Questions | Pairs) -> str:
    if isinstance(part, Pairs):
        text = part.rows.to_csv(index=False, lineterminator="\n") + "\n".join(part.others)
        return hashlib.sha256(text.encode()).hexdigest()
    content = hashlib.sha256(repr(part.tags).encode())
    for row in zip(*(part.table[column] for column in ("title", "text", "words", "tags")), strict=True):
        content.update("\0".join([*row[:3], *row[3], "\n"]).encode())
    return content.hexdigest()


def is_revision(model: Pretrained, digest: str) -> bool:
    """Of a model's folder, version 0.1 hashed three files, and 0.2 some more."""
    settings = ("sentence_bert_config.json", "tokenizer_config.json")
    more = required_files(model.folder) + [name for name in settings if (model.folder / name).exists()]
    contents = (b"".join((model.folder / name).read_bytes() for name in names) for names in (NEEDED, more))
    return any(digest == hashlib.sha256(content).hexdigest() for content in contents)
