"""The interface of a tagger, and a scikit-learn classifier over texts dressed as one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from lib import StudyError
from lib.context import Timer
from lib.data import Questions
from lib.method import Method
from lib.tagging import metrics


class Tagger(Method):
    """A subclass may also have a `model`: what really runs, in a few words, for tables and figures."""

    def fit(self, train: Questions, validation: Questions | None = None) -> Self:
        raise NotImplementedError

    def probabilities(self, questions: Questions) -> np.ndarray:
        """A row a question and a column a tag."""
        raise NotImplementedError

    def score(self, questions: Questions, y: Any = None) -> float:
        """Recall at 5, which `GridSearchCV` maximises."""
        offered = metrics.top_tags(self.probabilities(questions.unlabelled()))
        return metrics.micro_scores(offered, questions.labels)[1]

    def save(self, folder: Path, even_if_large: bool) -> None:
        """Write what was learned, where training again would be slow."""

    def load(self, folder: Path, train: Questions) -> Self | None:
        """The trained tagger, if `save` left one in `folder`."""
        return None


def with_validation(train: Questions, validation: Any) -> tuple[Questions, Questions]:
    """scikit-learn's searches pass no validation questions, so the last tenth of `train` stands in."""
    if isinstance(validation, Questions):
        return train, validation
    cut = len(train) - max(1, len(train) // 10)
    return train[:cut], train[cut:]


def log_odds(labels: np.ndarray) -> np.ndarray:
    """Each tag's log-odds: the output bias at which a network starts as the prior."""
    share = (labels.sum(axis=0) + 0.5) / (len(labels) + 1)
    return np.log(share / (1 - share)).astype(np.float32)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Log-odds as probabilities below 1. Float32 would round a very sure one up, at a loss of 100 when wrong."""
    return np.minimum(expit(logits), np.float32(1 - 1e-7))


@dataclass
class OverTexts(Tagger):
    """A multi-label classifier, usually a pipeline, that reads each question's title and body as one text."""

    classifier: Any

    @property
    def model(self) -> str:
        steps = getattr(self.classifier, "steps", [("", self.classifier)])
        return ", ".join(type(step).__name__ for _, step in steps)

    def fit(self, train: Questions, validation: Questions | None = None) -> Self:
        self.classifier_ = clone(self.classifier).fit(train.texts, train.labels)
        return self

    def probabilities(self, questions: Questions) -> np.ndarray:
        if not hasattr(self.classifier_, "predict_proba"):
            return expit(self.classifier_.decision_function(questions.texts))
        found = self.classifier_.predict_proba(questions.texts)
        if isinstance(found, list):  # forests and neighbours give an array a tag, and a column a class
            classes = zip(found, self.classifier_.classes_, strict=True)
            return np.column_stack([shares @ np.asarray(present, float) for shares, present in classes])
        return found


def run_tagger(
    folder: Path, tagger: Any, train: Questions, held_out: dict[str, Questions], keep: bool
) -> dict[str, Any]:
    """The cached step behind a tagger's result."""
    tagger, timer = clone(tagger, safe=False), Timer()
    with timer.running():
        tagger.fit(train, held_out["validation"])
    found: dict[str, Any] = {}
    for split, questions in held_out.items():
        known = getattr(tagger, "validated_", None) if split == "validation" else None
        found[split] = np.asarray(tagger.probabilities(questions.unlabelled())) if known is None else known
        if found[split].shape != questions.labels.shape or not np.isfinite(found[split]).all():
            raise StudyError(
                f"`probabilities` must give finite numbers in the shape {questions.labels.shape}: a row a question "
                f"and a column a tag. It gave the shape {found[split].shape}, with "
                f"{(~np.isfinite(found[split])).sum()} that are not finite."
            )
    np.savez_compressed(folder / "probabilities.npz", **found)
    if isinstance(tagger, Tagger):
        tagger.save(folder, keep)
    return {"training": vars(timer), "history": getattr(tagger, "history_", [])}
