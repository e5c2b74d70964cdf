"""A rough forecast of each notebook's cold time on one core, and its correction as a run goes on."""

from typing import Any

WORDS = 335
DENSE_SPEED, LSTM_SPEED = 1.3e10, 1.3e10  # weights trained a second, times the inputs that pass them
SMALL_ENCODER_SPEED = 1800  # tokens trained a second in bfloat16; reading is about three times as fast
TIMES_AS_LONG = {"torch.bfloat16": 1, "torch.int8": 1.3, "torch.float32": 1.8}
PAIR_TOKENS = 15  # of a Quora question
CLOSE_CALLS = 0.22  # texts that the panel reads, for each question of a corpus
START_SECONDS = 6


def _encoder_seconds(model: str, trained_tokens: float, read_tokens: float) -> float:
    from lib.training.precision import cpu_precision

    size = 1 if "MiniLM-L6" in model else 2 if "small" in model else 4 if "distil" in model else 8
    slower = size * TIMES_AS_LONG[str(cpu_precision())]
    return slower * (trained_tokens + read_tokens / 3) / SMALL_ENCODER_SPEED


def notebook_seconds(settings: dict[str, Any], questions: int, corpus: int) -> dict[str, float]:
    train, held_out, dimension = 0.8 * questions, 0.1 * questions, settings["dimension"]

    def encoder(setting: str, trained_tokens: float, read_tokens: float) -> float:
        return _encoder_seconds(settings[setting], trained_tokens, read_tokens)

    seen = train * settings["network_epochs"]
    width, layers = settings["lstm_width"], settings["lstm_layers"]
    lstm_weights = 8 * width * (dimension + width + (layers - 1) * 3 * width)
    networks = seen * WORDS * dimension * (2048 + 2 * 512) / DENSE_SPEED
    networks += seen * lstm_weights * (5 * WORDS + 4 * settings["pooled_words"]) / LSTM_SPEED

    bert, best, small = (settings[f"{name}_tokens"] for name in ("bert", "best", "ablation"))
    encoders = encoder(
        "bert_model", train * settings["bert_epochs"] * bert, held_out * (settings["bert_checks"] + 1) * bert
    )
    encoders += encoder("small_model", train * settings["best_epochs"] * best, held_out * 4 * best)
    encoders += 4 * encoder(
        "small_model", min(settings["ablation_steps"] * 32, 3 * train) * small, held_out * 2 * small
    )

    searched = 2.7 * corpus * PAIR_TOKENS
    # A pair is two questions, and half as much again of padding.
    tuned = 3 * min(settings["finetune_rows"], corpus) * settings["finetune_epochs"] * PAIR_TOKENS
    matching = encoder("sbert_model", 3 * tuned, (4 + settings["rerank_corpora"] / 2) * searched)
    matching += encoder("e5_model", 0, searched)
    close = CLOSE_CALLS * (2 + settings["rerank_corpora"]) * corpus * PAIR_TOKENS
    matching += sum(_encoder_seconds(model, 0, close) for model in settings["panel_models"])
    matching += encoder("sbert_model", 0, min(settings["encoded_corpus"], 30 * corpus) * PAIR_TOKENS)

    crossed = min(settings["cross_pairs"], 3 * corpus) * 2 * PAIR_TOKENS
    read = (4 + settings["rerank_corpora"]) * corpus * 2 * PAIR_TOKENS
    detecting = encoder("sbert_model", crossed, read + read * bool(crossed)) + corpus / 30

    seeds = settings["seeds"]
    work = {"01": questions / 3000, "02": questions / 600, "03": seeds * networks + train / 300}
    work |= {
        "04": seeds * encoders,
        "05": seeds * matching,
        "06": corpus / 300,
        "07": 0,
        "08": (questions + corpus) / 2000,
        "09": corpus / 700,
        "10": seeds * detecting,
    }
    passes, close = settings["long_epochs"], settings["close_seeds"]
    learning = 1 - 2 / 3 * min(1, settings["bert_frozen"] / 12)  # a frozen layer only reads
    work |= {
        "11": train * passes * (WORDS * dimension * 3600 / DENSE_SPEED + close / 400),
        "12": settings["bert_seeds"]
        * encoder("bert_model", learning * train * settings["bert_epochs"] * bert, 2 * held_out * bert),
        "13": encoder("sbert_model", 0, 2 * searched) + encoder("small_model", 7 * tuned, 9 * searched),
        "14": questions / 200,
    }
    return {number: START_SECONDS + seconds for number, seconds in work.items()}


class Pace:
    """The time that a run has left, from its forecast and from how fast this machine has turned out to be."""

    def __init__(self, expected: dict[str, float], jobs: int = 1) -> None:
        self.ahead, self.jobs = dict(expected), jobs
        self.taken = self.foreseen = 0.0

    def finish(self, notebook: str, seconds: float) -> None:
        expected = self.ahead.pop(notebook)
        if seconds > expected / 3:  # a quicker one came from the cache
            self.taken, self.foreseen = self.taken + seconds, self.foreseen + expected

    def left(self, running: dict[str, tuple[float, float]]) -> tuple[float, bool]:
        """The seconds left, and whether they are only a lower bound, as a notebook is overdue.

        A running notebook has its seconds so far, and those that its step still needs at the speed seen.
        """
        speed = self.taken / self.foreseen if self.foreseen else 1 / max(1, 3 - self.jobs)
        at_least = max(sum(times) / self.ahead[notebook] for notebook, times in running.items())
        work = max(speed, at_least) * sum(self.ahead.values()) - sum(spent for spent, _ in running.values())
        return max(work / self.jobs, *(of_step for _, of_step in running.values())), at_least > speed
