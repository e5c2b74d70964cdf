"""Finding a pre-trained model: in a folder, in the hub's cache, or by download."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from lib.errors import StudyError
from lib.training.pretrained import Pretrained

FILES = ["*.json", "vocab.txt", "model.safetensors"]
OTHER_FORMATS = ["onnx/*", "openvino/*", "coreml/*"]
NEEDED = ("config.json", "tokenizer.json", "model.safetensors")
# The profiles' models: the tested revision, which results and exports are tied to, and megabytes.
KNOWN = {
    "sentence-transformers/all-MiniLM-L6-v2": ("1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 91),
    "sentence-transformers/all-mpnet-base-v2": ("e8c3b32edf5434bc2275fc9bab85f82640a19130", 439),
    "sentence-transformers/all-distilroberta-v1": ("842eaed40bee4d61673a81c92d5689a8fed7a09f", 331),
    "intfloat/e5-small-v2": ("ffb93f3bd4047442299a41ebb6fa998a38507c52", 134),
    "google-bert/bert-base-uncased": ("86b5e0934494bd15c9632b12f734a8a67f723594", 441),
}
REACH_SECONDS = 20


def short_name(model: str) -> str:
    return Path(model).name


@cache
def load_encoder(model: str) -> Pretrained:
    if Path(model).is_dir():
        folder = Path(model)
        if lacking := [name for name in NEEDED if not (folder / name).is_file()]:
            raise StudyError(f"The model folder {folder} lacks {', '.join(lacking)}. Pickles are not loaded.")
        content = hashlib.sha256()
        for name in NEEDED:
            with (folder / name).open("rb") as file:
                hashlib.file_digest(file, lambda: content)
        return Pretrained(short_name(model), content.hexdigest(), folder)
    snapshot = _cached(model) or _download(model)
    return Pretrained(short_name(model), snapshot.name, snapshot)


def describe(models: Iterable[str]) -> list[str]:
    """A line for each model that would have to be downloaded."""
    missing = [model for model in models if not Path(model).is_dir() and not _cached(model)]
    return [
        f"{model}: {KNOWN[model][1] if model in KNOWN else 'some'} MB from huggingface.co"
        for model in missing
    ]


def fetch(models: Iterable[str], say: Callable[[str], None]) -> None:
    for model in models:
        for line in describe([model]):
            say(f"Downloading {line}")
        load_encoder(model)


def _revision(model: str) -> str:
    return KNOWN[model][0] if model in KNOWN else "main"


def _cached(model: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        found = [try_to_load_from_cache(model, name, revision=_revision(model)) for name in NEEDED]
    except ValueError:
        raise StudyError(f"{model} is neither a folder nor the name of a model on the hub.") from None
    return Path(str(found[0])).parent if all(isinstance(path, str) for path in found) else None


def _download(model: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download

    problem = [f"no answer within {REACH_SECONDS} seconds"]

    def probe() -> None:
        try:
            get_hf_file_metadata(
                hf_hub_url(model, "model.safetensors", revision=_revision(model)), timeout=REACH_SECONDS
            )
            problem.clear()
        except Exception as error:  # the hub's client raises many kinds, and each means "not reachable"
            problem[0] = str(error).strip().partition("\n")[0] or type(error).__name__

    prober = threading.Thread(target=probe, daemon=True)  # a name look-up can hang past any time-out
    prober.start()
    prober.join(REACH_SECONDS)
    if not problem:
        try:
            snapshot_download(
                model, revision=_revision(model), allow_patterns=FILES, ignore_patterns=OTHER_FORMATS
            )
        except Exception as error:
            problem.append(str(error))
    if snapshot := _cached(model):
        return snapshot
    raise StudyError(
        f"The model {model} can't be downloaded: {problem[0] if problem else 'it lacks ' + ', '.join(NEEDED)}.\n"
        f"To supply it by hand, copy the files of huggingface.co/{model} into a folder, and give that folder "
        "to each setting that names the model, as in --set small_model=FOLDER (--dry-run lists the settings)."
    )
