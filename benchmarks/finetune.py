"""Time to a validation recall of 0.80 with one encoder: the `best` recipe against a stock `Trainer`.

Both clocks include turning text into tokens, and leave out opening the model and the validation checks.
Ours is charged until a check finds it past the target, the peer only until the last check that found it short.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from benchmarks.measure import Row, require
from lib.data.questions import Questions
from lib.study.workbench import Study
from lib.tagging import metrics
from lib.training.context import Context, using
from lib.training.pretrained import Pretrained, quieten

TARGET = 0.80


class Finished(Exception):
    """Ends training from inside its loop."""


class Race:
    """A clock that stops while validation recall is checked."""

    def __init__(self, labels: np.ndarray, every: int, limit: float) -> None:
        self.labels, self.every, self.limit = labels, every, limit
        self.started, self.seconds, self.recall = time.perf_counter(), 0.0, 0.0
        self.still_short = 0.0  # the last time at which it was seen below the target

    def after_step(self, step: int, probabilities: Callable[[], np.ndarray]) -> None:
        self.seconds = time.perf_counter() - self.started
        if step % self.every == 0 or self.seconds >= self.limit:
            self.recall = metrics.scores(probabilities(), self.labels)["recall_at_5"]
            self.started = time.perf_counter() - self.seconds
            if self.recall < TARGET:
                self.still_short = self.seconds
            if self.recall >= TARGET or self.seconds >= self.limit:
                raise Finished


def finetune(study: Study, peer_minutes: float = 15) -> Iterator[Row]:
    train, validation, tagger = (
        study.tagging.train,
        study.tagging.validation,
        study.tagging.method("best").neural,
    )
    tagger.set_params(epochs=0.25)  # a short race wants a short warm-up
    tagger.reader.encoder.transformer()  # the first opening imports the library
    ours = Race(validation.labels, 10, 900)
    context = Context(
        progress=lambda step, _: ours.after_step(step, lambda: tagger.probabilities(validation))
    )
    with suppress(Finished), using(context):
        tagger.fit(train, validation)
    require(ours.recall >= TARGET, "reaching the target")

    races, limit = {}, 60 * peer_minutes
    for rate in (2e-4, 5e-5):
        races[rate] = _stock(tagger.reader.encoder, tagger.reader.length, train, validation, rate, limit)
        limit = min(limit, races[rate].seconds)  # a rate that needs longer than the other has lost
    note = f"ours reached {ours.recall:.3f}; " + "; ".join(
        f"rate {rate:g} reached {race.recall:.3f} in {race.seconds:.0f} s" for rate, race in races.items()
    )
    if all(race.recall < TARGET for race in races.values()):
        note += "; the peer was stopped, so the ratio is a lower bound"
    yield Row("finetune", ours.seconds, min(race.still_short for race in races.values()), note)


def _stock(
    encoder: Pretrained, tokens: int, train: Questions, validation: Questions, rate: float, seconds: float
) -> Race:
    quieten()
    import transformers

    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder.folder, num_labels=len(train.tags), problem_type="multi_label_classification"
    )

    def examples(questions: Questions) -> list[dict]:
        texts = (questions.table["title"] + " " + questions.table["text"].str[:1000]).tolist()
        ids = tokenizer(texts, truncation=True, max_length=tokens)["input_ids"]
        return [
            {"input_ids": row, "labels": y.astype(float).tolist()}
            for row, y in zip(ids, questions.labels, strict=True)
        ]

    held_out, race = examples(validation), Race(validation.labels, 200, seconds)
    collate = transformers.DataCollatorWithPadding(tokenizer)

    @torch.inference_mode()
    def probabilities() -> np.ndarray:
        logits = [model.eval()(**collate(held_out[n : n + 64])).logits for n in range(0, len(held_out), 64)]
        return expit(torch.cat(logits).numpy())

    class Check(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            race.after_step(state.global_step, probabilities)

    with tempfile.TemporaryDirectory() as folder, suppress(Finished):
        arguments = transformers.TrainingArguments(
            folder, learning_rate=rate, per_device_train_batch_size=32, save_strategy="no", logging_strategy="no",
            disable_tqdm=True, use_cpu=True, report_to=[],
        )  # fmt: skip
        transformers.Trainer(model, arguments, collate, examples(train), callbacks=[Check()]).train()
    return race
