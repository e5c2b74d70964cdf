import numpy as np
import pandas as pd
import pytest
import torch
from taught import defined

from lib import StudyError
from lib.context import Context, using
from lib.data import Questions
from lib.matching import protocols, sentence
from lib.matching.search import NOTHING
from lib.matching.sentence import Sbert
from lib.precision import computing_in
from lib.store import Folder, Store
from lib.tagging.network import NetworkTagger
from question_study.models.light import LightSbert
from question_study.models.per_tag import PerTagEncoder
from question_study.models.reranker import Reranker

FirstTokens, MeanPooled, StockHead = (
    defined("04", name) for name in ("FirstTokens", "MeanPooled", "StockHead")
)
cosine_loss, ranking_loss = defined("05", "cosine_loss"), defined("05", "ranking_loss")


@pytest.fixture
def built(encoder, splits):
    return lambda network, **more: NetworkTagger(network, FirstTokens(encoder, 24), **more).build(
        splits["train"]
    )


def test_without_attention_every_token_gets_the_plain_average(built):
    attention = built(defined("04", "NoAttention")).network_.encoder.encoder.layer[0].attention.self
    states = torch.randn(1, 5, 384, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(attention(states)[0][0], attention.value(states)[0].mean(dim=0).expand(5, -1))


@pytest.mark.parametrize("network", [StockHead, MeanPooled, PerTagEncoder])
def test_an_answer_does_not_depend_on_the_padding_in_its_batch(built, network):
    tagger, questions = built(network), Questions.from_texts(["git", "a long one " * 9])
    np.testing.assert_allclose(tagger.logits(questions)[0], tagger.logits(questions[:1])[0], atol=1e-4)


def test_in_bfloat16_states_stay_halved_between_layers_and_the_gradient_is_that_of_float32(built, splits):
    tagger, seen, gradients = built(MeanPooled), [], []
    network, tokens = tagger.network_, torch.from_numpy(tagger.reader_.encode(splits["train"][:2]))
    layers = network.encoder.encoder.layer
    layers[3].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].dtype))
    for precision in (torch.bfloat16, torch.float32):
        with computing_in(precision, network, torch.device("cpu")):
            loss = network(tokens).square().mean()
        gradients += torch.autograd.grad(loss, layers[0].output.dense.weight)
    assert seen == [torch.bfloat16, torch.float32]
    assert torch.cosine_similarity(*(gradient.flatten() for gradient in gradients), dim=0) > 0.99


def test_a_head_started_from_names_knows_them_untrained(built, splits):
    logits = built(MeanPooled, start=defined("04", "head_from_names")).logits(
        Questions.from_texts(["django"])
    )
    assert splits["train"].tags[logits.argmax()] == "django"


def test_the_encoder_shuffles_the_same_tokens(encoder, splits):
    ordered, shuffled = (
        FirstTokens(encoder, 24, choice).fit(splits["train"]).encode(splits["test"])
        for choice in (False, True)
    )
    assert (np.sort(ordered) == np.sort(shuffled)).all() and (ordered != shuffled).any(axis=1).all()


def test_the_deep_network_has_72_dense_layers(built):
    blocks = built(defined("04", "DeepDense"), layers=72).network_.blocks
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


@pytest.mark.parametrize(
    ("count", "precision", "within"),
    [(9, "bfloat16", 1e-5), (70, "float32", 1e-5), (70, "bfloat16", 0.01)],
)
def test_embeddings_equal_the_librarys_own(encoder, pair_splits, monkeypatch, count, precision, within):
    monkeypatch.setenv("QUESTION_STUDY_PRECISION", precision)
    texts = ["", " Café ", "owl " * 900, *pair_splits["test"].corpus[:count]]
    found = LightSbert(encoder).embed(texts)
    np.testing.assert_allclose(found, encoder.sentence_transformer().encode(texts), atol=within)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("change", [None, "a flipped bit", "no database", "fine-tuning"])
def test_no_text_is_encoded_twice_unless_its_vector_no_longer_holds(encoder, tmp_path, monkeypatch, change):
    texts, sbert = ["owls", "do owls swim", "is tea hot", "why is the sky blue"], Sbert(encoder)
    monkeypatch.setattr(sentence, "FEW", 0)

    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), using(Context(store=Store(Folder(tmp_path)), progress=interrupt)):
        sbert.embed(texts)
    (store,) = tmp_path.glob("embeddings-*/*.db")
    content = store.read_bytes()
    assert b"owls" not in content
    if change == "fine-tuning":
        [*sbert.network.parameters()][5].data[0] += 0.01
    elif change == "no database":
        store.write_bytes(b"oops" + content[4:])
    elif change:
        for vector in sbert.embed(texts):
            content = content.replace(vector[:2].tobytes(), bytes(8))
        store.write_bytes(content)
    unbroken, counts = sbert.embed(texts), []
    with using(
        context := Context(store=Store(Folder(tmp_path)), progress=lambda done, total: counts.append(done))
    ):
        np.testing.assert_array_equal(sbert.embed(texts), unbroken)
    assert counts == ([1, 3, 4] if change else [4]) and (context.shared_seconds > 0) == (not change)


class Oracle:
    """A member of the panel that knows which questions are duplicates."""

    model = "oracle"

    def __init__(self, *splits):
        rows = pd.concat([split.rows for split in splits])
        self.cluster = {q: c for n in "12" for q, c in rows[[f"question{n}", f"cluster{n}"]].to_numpy()}
        self.read = []

    def embed(self, texts):
        self.read = list(texts)
        return np.eye(max(self.cluster.values()) + 1)[[self.cluster[text] for text in texts]]


def test_best_learns_to_trust_a_good_panel_and_shows_it_only_close_calls(encoder, pair_splits, tmp_path):
    test, first, oracle = pair_splits["test"], Sbert(encoder), Oracle(*pair_splits.values())

    def top1(matcher):
        hits = matcher.index(test.corpus).search(test.queries, 11)
        return protocols.judge(hits, test, "clusters").relevant[:, 0].mean()

    fitted = Reranker(first, 100, 1, panel=[oracle]).fit(pair_splits["train"])
    fitted.save(tmp_path)
    assert top1(fitted) > max(top1(first), top1(Reranker(first, 100, 1).fit(pair_splits["train"])))
    assert len(set(oracle.read)) == len(oracle.read) < len({*test.corpus, *test.queries})

    loaded = Reranker(first, 100, 1, panel=[first, oracle]).load(tmp_path)
    assert loaded.panel == [oracle] and (loaded.weights == fitted.weights).all()
    with pytest.raises(StudyError, match="lacks an encoder for its weight 'cosine by oracle'"):
        Reranker(first, 100, 1).load(tmp_path)


def test_best_starts_as_its_encoder_and_survives_saving(encoder, pair_splits, tmp_path):
    test, first = pair_splits["test"], Sbert(encoder)

    def search(matcher):
        return matcher.index(test.corpus).search(test.queries, 5)

    plain = search(first)
    assert (search(Reranker(first, 100, 1)).positions == plain.positions).all()
    fitted = Reranker(first, 100, 1).fit(pair_splits["train"])
    fitted.save(tmp_path)
    hits = search(fitted)
    assert (hits.scores != plain.scores).any() and (np.diff(hits.scores) <= 0).all()
    np.testing.assert_array_equal(search(Reranker(first, 100, 1).load(tmp_path)).scores, hits.scores)
