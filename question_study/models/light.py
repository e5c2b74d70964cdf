"""An encoder's forward pass in NumPy. For a few texts, importing torch and transformers takes far longer."""

import json
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import joblib
import numpy as np
from scipy.special import erf, softmax
from threadpoolctl import threadpool_limits

from lib.encoders import KNOWN, Pretrained, padded
from lib.matching.search import unit_rows
from lib.matching.sentence import Sbert

SMALL_CORPUS = 150_000  # characters; so many are read here in less time than torch needs to load and run
BATCH = 16  # texts
BERT = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")
MPNET = tuple(f"attention.attn.{letter}" for letter in "qkvo")
# For each family: the names of its attention's layers and of the norm after them, and how it counts positions.
FAMILIES = {
    "bert": (BERT, "attention.output.LayerNorm", False),
    "roberta": (BERT, "attention.output.LayerNorm", True),
    "mpnet": (MPNET, "attention.LayerNorm", True),
}


def can_run(config: dict[str, Any], names: Collection[str]) -> bool:
    usual = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    return (
        config["model_type"] in FAMILIES
        and (config["model_type"] == "bert" or config["pad_token_id"] == 1)
        and all(config.get(key, value) == value for key, value in usual.items())
        and "embeddings.LayerNorm.weight" in names
    )


@dataclass
class LightEncoder:
    config: dict[str, Any]
    weight: Callable[[str], np.ndarray]

    def __call__(
        self, tokens: np.ndarray, is_token: np.ndarray, is_second: np.ndarray | bool = False
    ) -> np.ndarray:
        """The last layer's state of each token."""
        (query, key, value, output), norm, skips_padding = FAMILIES[self.config["model_type"]]
        (count, length), heads = tokens.shape, self.config["num_attention_heads"]
        states = self.weight("embeddings.word_embeddings.weight")[tokens * is_token]
        counts = (tokens != 1) & is_token  # RoBERTa's kin give no position to their padding token
        positions = 1 + counts * counts.cumsum(axis=1) if skips_padding else np.arange(length)
        states = states + self.weight("embeddings.position_embeddings.weight")[positions]
        bias = np.where(is_token, 0, -np.inf).astype(np.float32)[:, None, None, :]
        if self.config["model_type"] == "mpnet":
            by_distance = self.weight("encoder.relative_attention_bias.weight")[_distance_buckets(length)]
            bias = bias + by_distance.transpose(2, 0, 1)
        else:
            types = self.weight("embeddings.token_type_embeddings.weight")
            states += types[np.multiply(is_second, len(types) > 1, dtype=int)]
        states = self._norm("embeddings.LayerNorm", states.reshape(count * length, -1))
        for layer in (f"encoder.layer.{n}." for n in range(self.config["num_hidden_layers"])):
            q, k, v = (
                self._dense(layer + part, states).reshape(count, length, heads, -1).swapaxes(1, 2)
                for part in (query, key, value)
            )
            gathered = softmax(q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5 + bias, axis=-1) @ v
            gathered = self._dense(layer + output, gathered.swapaxes(1, 2).reshape(states.shape))
            states = self._norm(layer + norm, states + gathered)
            wide = self._dense(layer + "intermediate.dense", states)
            wide *= (1 + erf(wide * 2**-0.5)) / 2
            states = self._norm(
                layer + "output.LayerNorm", states + self._dense(layer + "output.dense", wide)
            )
        return states.reshape(count, length, -1)

    def _dense(self, name: str, states: np.ndarray) -> np.ndarray:
        return states @ self.weight(f"{name}.weight").T + self.weight(f"{name}.bias")

    def _norm(self, name: str, states: np.ndarray) -> np.ndarray:
        spread = np.sqrt(states.var(axis=1, keepdims=True) + self.config["layer_norm_eps"])
        standard = (states - states.mean(axis=1, keepdims=True)) / spread
        return standard * self.weight(f"{name}.weight") + self.weight(f"{name}.bias")


def _distance_buckets(length: int) -> np.ndarray:
    """MPNet's 16 buckets to each side: one for each distance under 8, then wider ones up to 128."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    wide = 8 + np.searchsorted(8 * 2 ** (np.arange(1, 8) / 2), abs(ahead), side="right")
    return 16 * (ahead > 0) + np.where(abs(ahead) < 8, abs(ahead), wide)


def is_plain(model: Pretrained) -> bool:
    """Whether its sentence vector is known to be the mean of `LightEncoder`'s states."""
    return model.source in KNOWN and (model.folder / "modules.json").exists()


def light_encoder(model: Pretrained, trained: dict[str, np.ndarray] | None = None) -> LightEncoder:
    """A model that `is_plain`, with any `trained` weights in the place of its own."""
    # The library would copy each weight, which for a large model takes longer than using it.
    with model.opening():
        file = np.asarray(np.memmap(model.folder / "model.safetensors", np.uint8, "r"))
        start = 8 + int(file[:8].view("<u8")[0])
        header = json.loads(file[8:start].tobytes())

    def weight(name: str) -> np.ndarray:
        if trained and name in trained:
            return trained[name].astype(np.float32)
        with model.opening():
            first, last = header[name]["data_offsets"]
            return np.require(
                file[start + first : start + last].view("<f4").reshape(header[name]["shape"]), None, "A"
            )

    return LightEncoder(model.settings("config.json"), weight)


class LightSbert(Sbert):
    """`Sbert`, reading a small corpus without torch."""

    @cached_property
    def _light(self) -> tuple[Any, LightEncoder]:
        tokenizer = self.encoder.tokenizer()
        tokenizer.enable_truncation(self.encoder.settings("sentence_bert_config.json")["max_seq_length"])
        return tokenizer, light_encoder(self.encoder)

    def _embed_many(self, texts: list[str], is_stock: bool) -> dict[str, np.ndarray]:
        if is_stock and is_plain(self.encoder) and sum(map(len, texts)) < SMALL_CORPUS:
            return self._embed_few(texts, is_stock)
        return super()._embed_many(texts, is_stock)

    def _embed_few(self, texts: list[str], is_stock: bool) -> dict[str, np.ndarray]:
        if not (is_stock and is_plain(self.encoder)):
            return super()._embed_few(texts, is_stock)
        tokenizer, encoder = self._light
        rows = {text: tokenizer.encode(text).ids for text in texts}
        ordered = sorted(rows, key=lambda text: len(rows[text]))

        def embed(batch: list[str]) -> np.ndarray:
            tokens = padded((rows[text] for text in batch), len(batch), len(rows[batch[-1]]))
            return unit_rows((encoder(tokens, tokens >= 0) * (tokens >= 0)[..., None]).sum(axis=1))

        # A batch for each core is far quicker than all cores on each product.
        with threadpool_limits(1), ThreadPoolExecutor(joblib.cpu_count()) as pool:
            parts = pool.map(embed, (ordered[n : n + BATCH] for n in range(0, len(ordered), BATCH)))
            return dict(zip(ordered, chain.from_iterable(parts), strict=True))
