"""Validation recall against time, with one encoder: the `best` recipe, a stock `Trainer`, and frozen embeddings.

All clocks include turning text into tokens, and leave out opening the model and the validation checks.
Ours is charged until a check finds it past the target, a peer only until the last check that found it short.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import Row, require
from lib import records
from lib.context import Context, using
from lib.data import Questions
from lib.encoders import Pretrained, quieten
from lib.precision import precision_on
from lib.study import Study
from lib.tagging import metrics
from lib.tagging.tagger import log_odds

TARGET = 0.80
CHECKED = 500  # validation questions; all of them would take longer than the race
RATES, TRIAL_SECONDS = (1e-4, 3e-4, 1e-3), 20


class Finished(Exception):
    """Ends training from inside its loop."""


class Race:
    """A clock that stops while recall is checked: first after `first` seconds, then each time it grows by half."""

    def __init__(self, labels: np.ndarray, first: float, limit: float) -> None:
        self.labels, self.due, self.limit, self.started = labels, first, limit, time.perf_counter()
        self.points: list[tuple[float, float]] = []  # seconds and recall

    @property
    def still_short(self) -> float:
        return max((seconds for seconds, recall in self.points if recall < TARGET), default=self.points[0][0])

    def after_step(self, probabilities: Callable[[], np.ndarray]) -> None:
        if (seconds := time.perf_counter() - self.started) >= min(self.due, self.limit):
            self.points.append((seconds, metrics.scores(probabilities(), self.labels)["recall_at_5"]))
            self.started, self.due = time.perf_counter() - seconds, 1.5 * seconds
            if self.points[-1][1] >= TARGET or seconds >= self.limit:
                raise Finished


def finetune(study: Study, peer_minutes: float = 2) -> Iterator[Row]:
    train, validation = study.tagging.train, study.tagging.validation[:CHECKED]
    tagger = study.tagging.method("best").neural.but(epochs=0.25)  # a short race wants a short warm-up
    encoder, tokens = tagger.reader.encoder, tagger.reader.length
    encoder.transformer()  # the first opening imports the library
    ours = Race(validation.labels, 8, 900)
    context = Context(progress=lambda *_: ours.after_step(lambda: tagger.probabilities(validation)))
    with suppress(Finished), using(context):
        tagger.fit(train, validation)
    require(ours.points[-1][1] >= TARGET, "reaching the target")

    def stock(rate: float, first: float, limit: float) -> Race:
        return _stock(encoder, tokens, train, validation, rate, first, limit)

    rate = max(RATES, key=lambda rate: stock(rate, TRIAL_SECONDS, TRIAL_SECONDS).points[-1][1])
    peers = {
        f"Trainer at rate {rate:g}": stock(rate, 15, 60 * peer_minutes),
        "frozen embeddings": _frozen(encoder, tokens, train, validation),
    }
    rows = [
        {"method": name, "seconds": round(seconds, 1), "recall_at_5": recall}
        for name, race in ({"ours": ours} | peers).items()
        for seconds, recall in race.points
    ]
    records.add_rows(study.run.folder.parent, "finetune", rows, whole=True)
    for row, (name, race) in zip(("finetune", "finetune-frozen"), peers.items(), strict=True):
        seconds, recall = race.points[-1]
        note = f"ours reached {ours.points[-1][1]:.3f}; {name} reached {recall:.3f} in {seconds:.0f} s"
        yield Row(row, ours.points[-1][0], race.still_short, note)


def _texts(questions: Questions) -> list[str]:
    return (questions.table["title"] + " " + questions.table["text"].str[:1000]).tolist()


def _frozen(encoder: Pretrained, tokens: int, train: Questions, validation: Questions) -> Race:
    """A softmax regression on sentence-transformers' embeddings of ever more questions, each size afresh."""
    race = Race(validation.labels, 0, np.inf)
    model = encoder.sentence_transformer().to(getattr(torch, precision_on("cpu")))
    model.max_seq_length = tokens
    held_out, size = model.encode(_texts(validation)), 1000
    while size < 1.5 * len(train) and not (race.points and race.points[-1][1] >= TARGET):
        started, (rows, tags) = time.perf_counter(), np.nonzero(train.labels[:size])
        fitted = LogisticRegression(C=10, max_iter=300, tol=1e-3).fit(
            model.encode(_texts(train[:size]))[rows], tags
        )
        seconds, found = time.perf_counter() - started, np.zeros(validation.labels.shape)
        found[:, fitted.classes_] = fitted.predict_proba(held_out)
        race.points.append((seconds, metrics.scores(found, validation.labels)["recall_at_5"]))
        size = round(size * 1.5)
    return race


def _stock(
    encoder: Pretrained,
    tokens: int,
    train: Questions,
    validation: Questions,
    rate: float,
    first: float,
    limit: float,
) -> Race:
    """With what a competent user adds: the prior as the output bias, a warm-up, and our precision and attention."""
    quieten()
    import transformers

    torch.manual_seed(0)
    is_half = precision_on("cpu") == "bfloat16"
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder.folder, num_labels=len(train.tags), problem_type="multi_label_classification",
        attn_implementation="eager" if is_half else "sdpa",
    )  # fmt: skip
    model.classifier.bias.data = torch.from_numpy(log_odds(train.labels))

    def examples(questions: Questions) -> list[dict]:
        ids = tokenizer(_texts(questions), truncation=True, max_length=tokens)["input_ids"]
        return [
            {"input_ids": row, "labels": y.astype(float).tolist()}
            for row, y in zip(ids, questions.labels, strict=True)
        ]

    held_out, race = examples(validation), Race(validation.labels, first, limit)
    collate = transformers.DataCollatorWithPadding(tokenizer)

    @torch.no_grad()
    def probabilities() -> np.ndarray:
        logits = [model.eval()(**collate(held_out[n : n + 64])).logits for n in range(0, len(held_out), 64)]
        return expit(torch.cat(logits).float().numpy())

    class Check(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            race.after_step(probabilities)

    with tempfile.TemporaryDirectory() as folder, suppress(Finished):
        arguments = transformers.TrainingArguments(
            folder, learning_rate=rate, warmup_steps=10, per_device_train_batch_size=32, bf16=is_half,
            save_strategy="no", logging_strategy="no", disable_tqdm=True, use_cpu=True, report_to=[],
        )  # fmt: skip
        transformers.Trainer(model, arguments, collate, examples(train), callbacks=[Check()]).train()
    return race
