import numpy as np
import pytest
import torch

from lib.data.questions import Questions
from lib.matching.base import NOTHING
from lib.matching.best import BestMatcher
from lib.matching.sentence import Sbert, cosine_loss, ranking_loss
from lib.study import models
from lib.tagging.encoder import DeepDenseTagger, EncoderTagger
from lib.training.loop import Recipe, predict


@pytest.fixture(scope="module")
def encoder():
    return models.load("sentence-transformers/all-MiniLM-L6-v2")


def tagger(encoder, kind=EncoderTagger, **design):
    return kind(encoder=encoder, tokens=24, recipe=Recipe(1, 8), **design)


def test_without_attention_every_token_gets_the_plain_average(encoder, splits):
    attention = (
        tagger(encoder, attention=False).build(splits["train"]).encoder.encoder.layer[0].attention.self
    )
    states = torch.randn(1, 5, 384, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(attention(states)[0][0], attention.value(states)[0].mean(dim=0).expand(5, -1))


@pytest.mark.parametrize("pooling", ["cls", "mean", "per-tag"])
def test_an_answer_does_not_depend_on_the_padding_in_its_batch(encoder, splits, pooling):
    chosen = tagger(encoder, pooling=pooling)
    network, tokens = (
        chosen.build(splits["train"]),
        chosen.encode(Questions.from_texts(["git", "a long one " * 9])),
    )
    np.testing.assert_allclose(predict(network, tokens)[0], predict(network, tokens[:1])[0], atol=1e-4)


def test_a_head_started_from_names_knows_them_untrained(encoder, splits):
    chosen = tagger(encoder)
    logits = predict(chosen.build(splits["train"]), chosen.encode(Questions.from_texts(["django"])))
    assert splits["train"].tags[logits.argmax()] == "django"


def test_the_encoder_shuffles_the_same_tokens(encoder, splits):
    ordered, shuffled = (tagger(encoder, shuffled=choice).encode(splits["test"]) for choice in (False, True))
    assert (np.sort(ordered) == np.sort(shuffled)).all() and (ordered != shuffled).any(axis=1).all()


def test_the_deep_network_has_72_dense_layers(encoder, splits):
    blocks = tagger(encoder, DeepDenseTagger).build(splits["train"]).blocks
    assert sum(isinstance(module, torch.nn.Linear) for module in blocks.modules()) == 72


def test_the_losses_on_paper():
    same, labels = torch.eye(2), torch.tensor([1.0, 0.0])
    assert cosine_loss(same, same, labels) == pytest.approx(0.5)
    assert ranking_loss(same, same.flip(0), labels) == pytest.approx(20)


def test_noise_and_empty_text_match_nothing(encoder):
    hits = (
        Sbert(encoder)
        .index(["Do owls swim?", "", "Is tea hot?"])
        .search(["", "?!", "zzqqx", "owl swimming"], 5)
    )
    assert hits.positions.tolist() == [[NOTHING] * 5] * 3 + [[0, 2, NOTHING, NOTHING, NOTHING]]
    assert np.isfinite(hits.scores).all()


def test_best_starts_as_its_encoder_and_survives_saving(encoder, pair_splits, tmp_path):
    test, first = pair_splits["test"], Sbert(encoder)

    def search(matcher):
        return matcher.index(test.corpus).search(test.queries, 5)

    plain = search(first)
    assert (search(BestMatcher(first, 100, 1)).positions == plain.positions).all()
    fitted = BestMatcher(first, 100, 1).fit(pair_splits["train"])
    fitted.save(tmp_path)
    hits = search(fitted)
    assert (hits.scores != plain.scores).any() and (np.diff(hits.scores) <= 0).all()
    np.testing.assert_array_equal(search(BestMatcher(first, 100, 1).load(tmp_path)).scores, hits.scores)
