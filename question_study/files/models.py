"""The pre-trained models that a run needs, and fetching them with a word on their size."""

from collections.abc import Callable, Iterable
from pathlib import Path

from lib.encoders import KNOWN, Pretrained, download


def describe(models: Iterable[str]) -> list[str]:
    """A line for each model whose weights would have to be downloaded."""
    from huggingface_hub import try_to_load_from_cache

    lines = []
    for model in (model for model in models if not Path(model).is_dir()):
        revision, megabytes = KNOWN.get(model, (None, "some"))
        try:
            is_here = isinstance(try_to_load_from_cache(model, "model.safetensors", revision=revision), str)
        except ValueError:  # no name of a model, as `download` will say
            is_here = False
        lines += [] if is_here else [f"{model}: {megabytes} MB from huggingface.co"]
    return lines


def fetch(models: Iterable[str], say: Callable[[str], None]) -> None:
    for model in models:
        for line in describe([model]):
            say(f"Downloading {line}")
            download(model, quietly=False)
        Pretrained(model).folder  # noqa: B018
