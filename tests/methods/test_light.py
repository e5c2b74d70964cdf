"""The NumPy forward pass, against transformers' own."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

from question_study.models import light


@pytest.mark.parametrize("family", light.FAMILIES)
def test_its_states_are_those_of_transformers(family):
    size = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20}
    config = AutoConfig.for_model(family, vocab_size=50, pad_token_id=1, initializer_range=0.5, **size)
    torch.manual_seed(0)
    model = AutoModel.from_config(config).eval()
    weights = {name: weight.numpy() for name, weight in model.state_dict().items()}
    is_token = np.arange(150) < np.array([[150], [7]])
    tokens = np.where(is_token, np.random.default_rng(0).integers(1, 50, is_token.shape), 1)
    with torch.no_grad():
        wanted = model(torch.tensor(tokens), attention_mask=torch.tensor(is_token)).last_hidden_state.numpy()
    assert light.can_run(config.to_dict(), weights)
    found = light.LightEncoder(config.to_dict(), weights.__getitem__)(tokens, is_token)
    np.testing.assert_allclose(found[is_token], wanted[is_token], atol=1e-3)
    assert not light.can_run(config.to_dict() | {"hidden_act": "relu"}, weights)
