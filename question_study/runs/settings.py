"""The profiles, and `--set` on top of them."""

import difflib
import math
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lib import StudyError

PROFILES = ("sample", "laptop", "thorough", "paper")
CHOICES = {
    "vectors": ("glove", "derived"),
    "bert_recipe": ("quick", "report"),
    "best_recipe": ("fine-tuned", "frozen"),
    "full_size": ("on-gpu", "anywhere"),
}
LEAST = {
    "seed": 0,
    "network_min_steps": 0,
    "encoder_min_steps": 0,
    "questions": 30,
    "tags": 2,
    "corpus": 2,
    "cross_pairs": 0,
    "bert_frozen": 0,
}
MOST = {
    "seeds": 1000,
    "close_seeds": 1000,
    "bert_seeds": 1000,
    "lstm_width": 8192,
    "full_lstm_width": 8192,
    "lstm_layers": 64,
    "pooled_words": 10_000,
    "dimension": 300,
}
ANY_NUMBER = 2**32 - 1001  # so that every training seed fits in 32 bits
TOKENS = range(8, 513)


def load_settings(profile: str, changes: Iterable[str] = ()) -> dict[str, Any]:
    profiles = tomllib.loads(Path(__file__).with_name("profiles.toml").read_text(encoding="utf-8"))
    settings = profiles["laptop"] | profiles[profile]
    for change in changes:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not equals:
            raise StudyError(f"--set {change}: write it as KEY=VALUE, for example --set seeds=3.")
        settings[key] = checked(settings, key, text, "--set ")
    return settings


class Settings(dict):
    """A study's settings, which a reader may change. A change is checked as `--set` would check it."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self or value != self[key]:
            text = (",".join(map(str, value)) or "none") if isinstance(value, list | tuple) else str(value)
            super().__setitem__(key, checked(self, key, text))


class RunSettings(dict):
    """The settings that a run's results were made with, against which a change is seen."""

    def __setitem__(self, key: str, value: Any) -> None:
        raise StudyError(
            f"A run's own settings stay as they are. Set {key} in the `parameters` cell, or in `study.settings`."
        )


def checked(settings: dict[str, Any], key: str, text: str, flag: str = "") -> Any:
    if key not in settings:
        close = difflib.get_close_matches(key, settings, 1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise StudyError(f"{flag}{key}: there is no such setting. {hint}--dry-run lists them all.")
    kind = type(settings[key])

    def refusal(wanted: str) -> StudyError:
        return StudyError(f"{flag}{key}={text}: {key} must be {wanted}.")

    if kind is list:
        names = [] if text == "none" else [name.strip() for name in text.split(",")]
        if not all(names) or len({Path(name).name for name in names}) < len(names):
            raise refusal("models of different names with commas between them, or none")
        return [_model(name) for name in names]
    if kind is str:
        if not text or text not in CHOICES.get(key, (text,)):
            raise refusal(" or ".join(CHOICES.get(key, ("a model's name on the hub, or its folder",))))
        return _model(text) if key.endswith("_model") else text
    try:
        value = kind(text)
    except ValueError:
        raise refusal("a whole number" if kind is int else "a number") from None
    if kind is float and not (math.isfinite(value) and value > 0):
        raise refusal("above 0")
    if kind is int and value < LEAST.get(key, 1):
        raise refusal(f"at least {LEAST.get(key, 1)}")
    if key.endswith("_tokens") and value not in TOKENS:
        raise refusal(f"from {TOKENS[0]} to {TOKENS[-1]}")
    if value > MOST.get(key, ANY_NUMBER):
        raise refusal(f"at most {MOST.get(key, ANY_NUMBER):,}")
    return value


def _model(name: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else name
