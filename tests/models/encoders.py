"""Small checkpoints of text encoders from a formula, as sentence-transformers would save them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from checkpoints import Config
from harness import ROOT
from networks import Network

Json = Any
# tests/peers/encoders_record.py writes this: tokenizers, the shapes of the tensors, and the peers' outputs.
RECORDED = ROOT / "tests/models/encoders.json"

QUERY = "Where did the cat sit on the mat, and when?"
TEXTS = [
    "The cat sat on the mat.",
    "",
    "  Caf\u00e9, cafe\u0301 and CAF\u00c9\t\u0130stanbul ",
    "\u732b\u304c\u597d\u304d \ud55c\uae00 \U0001f600\U0001f468\u200d\U0001f467",
    "\ufb01ne \uff21\uff22\u00a0\u00bd\u200bzero\x07bell \u03a3\u039f\u03a3",
    "one [SEP] two </s> <pad> it's $5.50\u2014\u00bfno?",
    "cat" * 40,
    "the cat sat " * 20,
]


@dataclass(frozen=True)
class Encoder:
    name: str
    tokenizer: str
    config: Config
    files: Mapping[str, Json] = field(default_factory=dict)

    def write(self, recorded: Json) -> Path:
        shapes = recorded["shapes"][self.config["model_type"]]
        folder = Network(self.name, "bert.cpp", self.config, "", {}).write(shapes)
        for name, contents in {
            "tokenizer.json": recorded["tokenizers"][self.tokenizer],
            **self.files,
        }.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(contents))
        return folder


def modules(*types: str) -> Json:
    return [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{name}" if i else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for i, name in enumerate(("Transformer", *types))
    ]


SIZES: Config = {
    "vocab_size": 120,
    "num_hidden_layers": 1,
    "hidden_size": 10,
    "intermediate_size": 13,
    "num_attention_heads": 2,
    "max_position_embeddings": 42,
}
BERT: Config = {"model_type": "bert", **SIZES}
XLM_R: Config = {
    "model_type": "xlm-roberta",
    "architectures": ["XLMRobertaForSequenceClassification"],
    "id2label": {"0": "no", "1": 'a "maybe"', "2": "yes"},
    "type_vocab_size": 1,
    "pad_token_id": 1,
    **SIZES,
}
AS_SAVED = {
    "tokenizer_config.json": {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": "<pad>",
        "model_max_length": 40,
    }
}


def embedder(name: str, pooling: Json, *more: str, tokenizer: str = "word_piece", **files: Json) -> Encoder:
    own = {
        "modules.json": modules("Pooling", *more),
        "1_Pooling/config.json": {"word_embedding_dimension": 10, **pooling},
    }
    return Encoder(
        name,
        tokenizer,
        BERT,
        (AS_SAVED if tokenizer != "word_piece" else {})
        | own
        | {f"{key}.json": x for key, x in files.items()},
    )


EMBEDDERS = [
    embedder(
        "mean", {"pooling_mode_mean_tokens": True}, "Normalize", sentence_bert_config={"max_seq_length": 31}
    ),
    embedder(
        "cls",
        {"pooling_mode_cls_token": True},
        tokenizer_config={"do_lower_case": False, "model_max_length": 1e30},
    ),
    embedder("max", {"pooling_mode": "max"}, tokenizer="unigram"),
    embedder(
        "root",
        {"pooling_mode": "mean_sqrt_len_tokens"},
        tokenizer="bpe",
        sentence_bert_config={"do_lower_case": True},
    ),
    embedder(
        "weighted",
        {"pooling_mode": "weightedmean"},
        "Normalize",
        config_sentence_transformers={
            "prompts": {"query": "cat: ", "other": "mat: "},
            "default_prompt_name": "query",
        },
    ),
    embedder("last", {"pooling_mode": ["lasttoken"]}),
    Encoder("plain", "word_piece", BERT),
]
CLASSIFIERS = [Encoder(name, name, XLM_R, AS_SAVED) for name in ("unigram", "bpe")]
