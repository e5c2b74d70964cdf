"""Notebook 14's prompting, with a tiny random chat model. The sample's own run prompts none."""

import numpy as np
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from lib import definitions, metrics
from question_study.runs import notebooks


class Oracle:
    """An encoder that puts each answer next to the names of its question's true tags."""

    def __init__(self, labels):
        self.vectors, self.read = [np.eye(labels.shape[1]), labels.astype(float)], []

    def embed(self, texts):
        self.read.append(texts)
        return self.vectors.pop(0)


def test_each_question_is_scored_on_the_answer_that_it_gets_when_asked_alone(splits, tmp_path):
    questions, pieces = splits["test"][:21], ByteLevelBPETokenizer()  # more than one batch
    pieces.train_from_iterator(questions.texts, 400, 2, False, ["</s>"])
    template = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token="</s>", chat_template=template
    )
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model("llama", vocab_size=400, eos_token_id=0, initializer_range=1.0, **size)
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(config)
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    scope = {"metrics": metrics}
    for cell in definitions.code_cells(notebooks.select("14")[0]):
        if "def prompt(" in cell.source or "def hits_by_prompting(" in cell.source:
            exec(cell.source, scope)
    found = scope["hits_by_prompting"](str(tmp_path), encoder := Oracle(questions.labels), questions)
    assert found["hits"].tolist() == questions.labels.sum(axis=1).tolist()

    answers = encoder.read[1]
    assert len(answers) == 21 and len(set(answers)) > 1
    for row in (0, 7, 20):
        prompt = scope["prompt"](tokenizer, *questions.table.loc[row, ["title", "text"]])
        tokens = tokenizer.encode(prompt, return_tensors="pt")
        alone = network.generate(tokens, max_new_tokens=24)[0, tokens.shape[1] :]
        assert answers[row] == tokenizer.decode(alone, skip_special_tokens=True)
