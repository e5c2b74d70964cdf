"""Every family of encoders, as a tiny model with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from taught import defined
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from lib import StudyError
from lib.data import Questions
from lib.encoders import PADDING, Pretrained
from lib.matching.sentence import Sbert
from lib.tagging.network import NetworkTagger
from question_study.models.ensemble import Ensemble
from question_study.models.informative import TellingTokens
from question_study.models.linear import Linear
from question_study.models.per_tag import PerTagEncoder

SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
FAMILIES = {
    "bert": {},
    "distilbert": {"hidden_dim": 16},
    "modernbert": {"bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2},
    "electra": {"embedding_size": 8},
    "deberta": RELATIVE,
    "deberta-v2": RELATIVE,
    "mpnet": {},
    "albert": {"embedding_size": 8},
    "roberta": {},
}
FirstTokens, from_names = defined("04", "FirstTokens"), defined("04", "head_from_names")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, splits):
    """Saves a model in half precision, with a tokenizer of RoBERTa's kind."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(splits["train"].texts, 600, 2, False, ["<s>", "<pad>", "</s>"])
    pieces.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, pad_token="<pad>")

    def save(family):
        folder = tmp_path_factory.mktemp(family)
        config = AutoConfig.for_model(family, vocab_size=600, pad_token_id=1, **SIZE, **FAMILIES[family])
        torch.manual_seed(0)
        AutoModel.from_config(config).half().save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="module", params=FAMILIES)
def encoder(request, tiny):
    return Pretrained(str(tiny(request.param)))


def test_every_network_takes_a_step_and_ignores_padding(encoder, splits):
    questions = Questions.from_texts(["git", "a long one " * 9])
    for name, more in {
        "MeanPooled": {"start": from_names},
        "StockHead": {},
        "RandomWeights": {},
        "DeepDense": {"layers": 2},
    }.items():
        tagger = NetworkTagger(defined("04", name), FirstTokens(encoder, 16), epochs=1, **more)
        tagger.fit(splits["train"][:8], splits["validation"][:4])
        assert np.isfinite(tagger.history_[-1]["bce"])
        assert {weight.dtype for weight in tagger.network_.parameters()} == {torch.float32}
        np.testing.assert_allclose(tagger.logits(questions)[0], tagger.logits(questions[:1])[0], atol=1e-4)


def test_dropout_is_off(encoder):
    network, tokens = encoder.transformer().train(), torch.tensor([[0, 50, 60, 2]])
    assert torch.equal(network(tokens).last_hidden_state, network(tokens).last_hidden_state)


def test_attention_stays_a_plain_average_through_training(encoder, splits):
    tagger = NetworkTagger(defined("04", "NoAttention"), FirstTokens(encoder, 16), rate=0.1, batch=4)
    transformer = tagger.fit(splits["train"][:8], splits["validation"][:4]).network_.encoder
    transformer.set_attn_implementation("eager")
    shares = torch.stack(transformer(torch.tensor([[0, 50, 60, 2]]), output_attentions=True).attentions)
    torch.testing.assert_close(shares, torch.full((2, 1, 2, 4, 4), 0.25))


def test_best_is_saved_and_loaded(encoder, splits, tmp_path):
    neural = NetworkTagger(PerTagEncoder, TellingTokens(encoder, 24), epochs=1)
    best = Ensemble(neural, Linear(), stacked=False).fit(splits["train"][:40], splits["validation"][:20])
    best.save(tmp_path, True)
    few = splits["test"][:5]
    loaded = Ensemble.from_folder(tmp_path / "tagger")
    np.testing.assert_allclose(loaded.probabilities(few), best.probabilities(few), atol=1e-5)
    assert loaded.threshold == best.threshold


def test_a_text_matches_itself(encoder):
    hits = Sbert(encoder).index(["undo a commit", "sort a list"]).search(["sort a list"], 1)
    assert hits.positions[0, 0] == 1 and hits.scores[0, 0] == pytest.approx(1, abs=1e-5)


def test_chosen_words_stay_apart(tiny):
    reader = TellingTokens(Pretrained(str(tiny("roberta"))), 32).with_values({"git": 1, "rebase": 1})
    (row,) = reader.encode(Questions.from_texts(["Help\nMy git lost a rebase"]))
    assert reader.tokenizer.decode(row[row != PADDING]) == "Help git rebase"


@pytest.fixture(scope="module")
def with_dense(tiny, tmp_path_factory):
    from sentence_transformers.sentence_transformer.modules import Dense

    model = Pretrained(str(tiny("bert"))).sentence_transformer()
    model.append(Dense(16, 4))
    model.save(str(folder := tmp_path_factory.mktemp("sentence")), create_model_card=False)
    return folder


def test_a_sentence_models_dense_layer_is_used_and_its_pooling_is_in_its_digest(with_dense, tmp_path):
    first = Pretrained(str(with_dense))
    assert Sbert(first).embed(["a"]).shape == (1, 4)
    pooling = shutil.copytree(with_dense, tmp_path / "copy") / "1_Pooling" / "config.json"
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | {"pooling_mode": "cls"}))
    assert Pretrained(str(tmp_path / "copy")).digest != first.digest


def test_a_folders_digest_follows_its_prompts(with_dense, tmp_path):
    model = Pretrained(str(shutil.copytree(with_dense, tmp_path / "copy")))
    before, file = model.digest, model.folder / "config_sentence_transformers.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"prompts": {"q": "query: "}, "default_prompt_name": "q"})
    )
    assert model.digest != before


def test_a_folder_that_lacks_a_module_or_is_damaged_is_refused(with_dense, tmp_path):
    folder = shutil.copytree(with_dense, tmp_path / "copy")
    (folder / "2_Dense" / "model.safetensors").rename(folder / "2_Dense" / "pytorch_model.bin")
    with pytest.raises(StudyError, match=r"lacks 2_Dense/model\.safetensors"):
        Pretrained(str(folder)).tokenizer()
    (folder / "2_Dense" / "pytorch_model.bin").rename(folder / "2_Dense" / "model.safetensors")
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(StudyError, match="damaged"):
        Pretrained(str(folder)).tokenizer()
