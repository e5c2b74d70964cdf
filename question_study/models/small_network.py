"""A classifier with one hidden layer over a few features, as plain arrays that can be saved without a pickle."""

import warnings
from typing import NamedTuple, Self

import numpy as np


class SmallNetwork(NamedTuple):
    into: np.ndarray
    into_bias: np.ndarray
    out: np.ndarray
    out_bias: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, truth: np.ndarray, width: int, seed: int, copies: int = 3) -> Self:
        """The mean of several copies' log-odds, which is steadier than one, and is itself such a network."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        centre, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 0.01)
        standard, batch = ((features - centre) / spread).astype(np.float32), min(512, len(truth))
        epochs = max(25, 1000 * batch // len(truth))
        budget = {
            "batch_size": batch,
            "max_iter": epochs,
            "n_iter_no_change": epochs,
            "learning_rate_init": 3e-3,
        }
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = [
                MLPClassifier(
                    [width], alpha=0.01 + 1000 / len(truth), random_state=(seed + n) % 2**32, **budget
                ).fit(standard, truth)
                for n in range(copies)
            ]
        into = np.hstack([each.coefs_[0] for each in fitted]) / spread[:, None]
        arrays = (
            into,
            np.concatenate([each.intercepts_[0] for each in fitted]) - centre @ into,
            np.concatenate([each.coefs_[1][:, 0] for each in fitted]) / copies,
            np.mean([each.intercepts_[1] for each in fitted], axis=0),
        )
        return cls(*(array.astype(np.float32) for array in arrays))

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        return np.maximum(features @ self.into + self.into_bias, 0) @ self.out + self.out_bias
