"""Which files make up a pre-trained model, and their hash."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from lib.errors import StudyError

NEEDED = ("config.json", "tokenizer.json", "model.safetensors")
MODULES = "modules.json"  # a sentence model's parts, such as its pooling
SIGNS_OF_MODULES = (MODULES, "config_sentence_transformers.json", "sentence_bert_config.json", "1_Pooling")
OF_A_MODULE = {"Pooling": ["config.json"], "Dense": ["config.json", "model.safetensors"]}
SETTINGS = ("sentence_bert_config.json", "tokenizer_config.json")  # a model may lack these


def required(folder: Path) -> list[str]:
    """Without its modules a sentence model still loads, and silently gives other vectors."""
    if not any((folder / name).exists() for name in SIGNS_OF_MODULES):
        return [*NEEDED]
    try:
        modules = json.loads((folder / MODULES).read_bytes()) if (folder / MODULES).exists() else []
        kinds = {module["path"]: module["type"].rpartition(".")[2] for module in modules}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise StudyError(f"{folder / MODULES} is damaged. Remove it, and get the model again.") from error
    inner = [f"{path}/{name}" for path, kind in kinds.items() for name in OF_A_MODULE.get(kind, ())]
    return [*NEEDED, MODULES, *inner]


def lacking(folder: Path) -> list[str]:
    return [name for name in required(folder) if not (folder / name).is_file()]


def digest(folder: Path, names: Iterable[str] = ()) -> str:
    """A hash of these files, or of all that decide the model's answers."""
    content = hashlib.sha256()
    for name in names or [*required(folder), *(name for name in SETTINGS if (folder / name).exists())]:
        with (folder / name).open("rb") as file:
            hashlib.file_digest(file, lambda: content)
    return content.hexdigest()
