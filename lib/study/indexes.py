"""A corpus's embeddings, kept so that a second search encodes only the query."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lib.matching.base import Matcher
from lib.matching.sentence import Sbert
from lib.study.cache import Cache


def indexed(matcher: Any, corpus: Sequence[str], cache: Cache) -> Matcher:
    encoder = getattr(matcher, "first", matcher)
    if not isinstance(encoder, Sbert):
        return matcher.index(corpus)

    def build(folder: Path) -> None:
        np.save(folder / "vectors.npy", encoder.embed(corpus))

    entry = cache.step("index", [encoder, "\n".join(corpus)], build)
    return matcher.index(corpus, np.load(entry / "vectors.npy"))
