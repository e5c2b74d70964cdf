"""The study's own tagger: a fine-tuned encoder and the linear model, joined and calibrated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lib.data.questions import Questions
from lib.tagging.encoder import EncoderTagger
from lib.tagging.linear import Linear, apply_logistic, fit_logistic
from lib.training.loop import predict


@dataclass
class BestTagger:
    neural: EncoderTagger
    linear: Linear

    @property
    def model(self) -> str:
        return f"{self.neural.model}, with linear"

    def fit(self, train: Questions, validation: Questions) -> Self:
        self.tags = train.tags
        self.history = self.neural.fit(train, validation).history
        self.linear.fit(train, validation)
        # Rounded to half precision before any scoring, so that a saved copy is half the size and still exact.
        self.neural.network.half().float()
        self.linear.weights = self.linear.weights.astype(np.float16).astype(np.float32)
        # Four numbers fitted on validation data both weigh the parts and calibrate their sum.
        self.weights = fit_logistic(self.evidence(validation), validation.labels)
        return self

    def evidence(self, questions: Questions) -> np.ndarray:
        """For each question and tag, three log-odds: the encoder's, the linear model's and the prior's."""
        neural = predict(self.neural.network, self.neural.encode(questions))
        prior = np.broadcast_to(self.linear.bias, neural.shape)
        return np.stack([neural, self.linear.logits(questions), prior], axis=-1)

    def probabilities(self, questions: Questions) -> np.ndarray:
        return apply_logistic(self.evidence(questions), self.weights)
