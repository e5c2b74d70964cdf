"""Finding a pre-trained model: in a folder, in the hub's cache, or by download."""

import threading
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from lib.errors import StudyError, StudyWarning
from lib.training import model_files
from lib.training.pretrained import Pretrained

FILES = ["*.json", "vocab.txt", "model.safetensors", "*/model.safetensors"]
OTHER_FORMATS = ["onnx/*", "openvino/*", "coreml/*"]
USUAL = ("tokenizer_config.json", "modules.json", "sentence_bert_config.json")
# The profiles' models: the tested revision, which results and exports are tied to, and megabytes.
KNOWN = {
    "sentence-transformers/all-MiniLM-L6-v2": ("1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 91),
    "sentence-transformers/all-mpnet-base-v2": ("e8c3b32edf5434bc2275fc9bab85f82640a19130", 439),
    "sentence-transformers/all-distilroberta-v1": ("842eaed40bee4d61673a81c92d5689a8fed7a09f", 331),
    "intfloat/e5-small-v2": ("ffb93f3bd4047442299a41ebb6fa998a38507c52", 134),
    "google-bert/bert-base-uncased": ("86b5e0934494bd15c9632b12f734a8a67f723594", 441),
}
KNOWN_TO_LACK = {"google-bert/bert-base-uncased": USUAL[1:]}
REACH_SECONDS = 20


def short_name(model: str) -> str:
    return Path(model).name


@cache
def load_encoder(model: str) -> Pretrained:
    if Path(model).is_dir():
        folder = Path(model)
        if lacking := model_files.lacking(folder):
            raise StudyError(f"The model folder {folder} lacks {', '.join(lacking)}. Pickles are not loaded.")
        return Pretrained(short_name(model), model_files.digest(folder), folder)
    snapshot = _cached(model) or _download(model)
    is_plain = model in KNOWN and model not in KNOWN_TO_LACK
    return Pretrained(short_name(model), snapshot.name, snapshot, is_plain)


def is_revision(model: Pretrained, digest: str) -> bool:
    """Version 0.1 hashed only three files of a model's folder."""
    return digest == model.digest or digest == model_files.digest(model.folder, model_files.NEEDED)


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
    """The model's folder in the hub's cache, if no download of it was cut short."""
    return snapshot if (snapshot := _loadable(model)) and _is_finished(model, snapshot) else None


def _loadable(model: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json", revision=_revision(model))
    except ValueError:
        raise StudyError(f"{model} is neither a folder nor the name of a model on the hub.") from None
    if not isinstance(config, str) or model_files.lacking(folder := Path(config).parent):
        return None
    return folder


def _is_finished(model: str, snapshot: Path) -> bool:
    """Only a finished download shows that a model has no such file."""
    absent = _absent(snapshot).difference(KNOWN_TO_LACK.get(model, ()))
    return not absent or absent <= _never_had(snapshot)


def _absent(snapshot: Path) -> set[str]:
    return {name for name in USUAL if not (snapshot / name).exists()}


def _receipt(snapshot: Path) -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("question-study", "finished") / snapshot.name


def _never_had(snapshot: Path) -> set[str]:
    receipt = _receipt(snapshot)
    return set(receipt.read_text(encoding="utf-8").split()) if receipt.exists() else set()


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
            patterns: dict = {"allow_patterns": FILES, "ignore_patterns": OTHER_FORMATS}
            folder = Path(snapshot_download(model, revision=_revision(model), **patterns))
            _receipt(folder).write_text(" ".join(_absent(folder)), encoding="utf-8")
            problem.append(f"it lacks {', '.join(model_files.lacking(folder))}, and pickles are not loaded")
        except Exception as error:
            problem.append(str(error))
    if snapshot := _cached(model):
        return snapshot
    if model not in KNOWN and (snapshot := _loadable(model)):  # as version 0.1 left it, with no receipt
        warnings.warn(
            f"{model} is used as the cache has it, without {', '.join(sorted(_absent(snapshot)))}: "
            "the hub is out of reach, so it is not known whether the model has such files.",
            StudyWarning,
            stacklevel=2,
        )
        return snapshot
    raise StudyError(
        f"The model {model} can't be downloaded: {problem[0]}.\n"
        f"To supply it by hand, copy the files of huggingface.co/{model} into a folder, and give that folder "
        "to each setting that names the model, as in --set small_model=FOLDER (--dry-run lists the settings)."
    )
