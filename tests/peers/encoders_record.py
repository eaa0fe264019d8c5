"""Records what sentence-transformers and transformers make of the checkpoints of tests/models/encoders.py.

    python tests/peers/encoders_record.py                     rewrites tests/models/encoders.json
    python tests/peers/encoders_record.py --compare FOLDER... compares $FHC on real checkpoints

It needs sentence-transformers, sentencepiece and protobuf.
"""

import argparse
import json
import random
import sys
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from encoders import BERT, CLASSIFIERS, EMBEDDERS, QUERY, RECORDED, TEXTS, XLM_R, Json
from harness import FHC, new_folder, succeed

CORPUS = [
    QUERY,
    TEXTS[0],
    TEXTS[0].upper(),
    "cafe caf\u00e9 fine zero one two 1/2 \u732b AB \u03c3\u03bf istanbul",
] * 3
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
REPLACEMENTS = {
    "\ufb01": "fi",
    "\uff21": "A",
    "\uff22": "B",
    "\u00a0": " ",
    "\t": " ",
    "\u00bd": "1/2",
    "e\u0301": "\u00e9",
    "\x07": "",
}


def character_map() -> bytes:
    rules = new_folder() / "rules.tsv"
    lines = (
        "\t".join(" ".join(f"{ord(x):X}" for x in side) for side in rule) for rule in REPLACEMENTS.items()
    )
    rules.write_text("\n".join(lines) + "\n")
    spec = sentencepiece_model_pb2.NormalizerSpec()
    spec.ParseFromString(
        sentencepiece.SentencePieceNormalizer(rule_tsv=str(rules)).serialized_normalizer_spec()
    )
    return bytes(spec.precompiled_charsmap)


def trained_tokenizers() -> Json:
    word_piece = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    word_piece.normalizer, word_piece.pre_tokenizer = (
        normalizers.BertNormalizer(),
        pre_tokenizers.BertPreTokenizer(),
    )
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    word_piece.train_from_iterator(CORPUS, trainers.WordPieceTrainer(vocab_size=80, special_tokens=special))
    word_piece.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    word_piece.decoder = decoders.WordPiece()

    unigram = Tokenizer(models.Unigram())
    unigram.normalizer = normalizers.Sequence(
        [
            normalizers.Precompiled(character_map()),
            normalizers.Strip(left=False),
            normalizers.Replace(Regex(" {2,}"), " "),
        ]
    )
    unigram.pre_tokenizer, unigram.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    unigram.train_from_iterator(
        CORPUS, trainers.UnigramTrainer(vocab_size=80, special_tokens=SPECIAL, unk_token="<unk>")
    )
    unigram.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )

    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    bpe.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=80, special_tokens=SPECIAL))
    bpe.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return {
        name: json.loads(x.to_str())
        for name, x in {"word_piece": word_piece, "unigram": unigram, "bpe": bpe}.items()
    }


def shapes_of(model: Any) -> Json:
    return {name: list(x.shape) for name, x in model.state_dict().items() if x.is_floating_point()}


def vectors_of(folder: Path, texts: list[str]) -> Any:
    return SentenceTransformer(str(folder), device="cpu").encode(texts, convert_to_tensor=True)


def logits_of(folder: Path, texts: list[str], query: str | None) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    columns = [texts] if query is None else [[query] * len(texts), texts]
    with torch.no_grad():
        return model(**tokenizer(*columns, truncation=True, padding=True, return_tensors="pt")).logits


def rounded(rows: Any) -> Json:
    return [[round(x, 6) for x in row] for row in rows.tolist()]


def record() -> None:
    classifier = transformers.XLMRobertaForSequenceClassification(transformers.XLMRobertaConfig(**XLM_R))
    shapes = {
        "bert": shapes_of(transformers.BertModel(transformers.BertConfig(**BERT))),
        "xlm-roberta": shapes_of(classifier),
    }
    recorded = {"tokenizers": trained_tokenizers(), "shapes": shapes}
    recorded["ids"] = {
        name: Tokenizer.from_str(json.dumps(x)).encode("\n".join(TEXTS), add_special_tokens=False).ids
        for name, x in recorded["tokenizers"].items()
    }
    recorded["vectors"] = {one.name: rounded(vectors_of(one.write(recorded), TEXTS)) for one in EMBEDDERS}
    for key, query in (("logits", None), ("pairs", QUERY)):
        recorded[key] = {
            one.name: rounded(logits_of(one.write(recorded), TEXTS, query)) for one in CLASSIFIERS
        }
    RECORDED.write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


def mixed_texts(count: int) -> list[str]:
    draws = random.Random(1)
    blocks = [
        (0x20, 0x7E),
        (0xA0, 0x24F),
        (0x300, 0x36F),
        (0x370, 0x4FF),
        (0x905, 0x94D),
        (0x2000, 0x2027),
        (0x3041, 0x30FF),
    ]
    blocks += [(0x4E00, 0x4FFF), (0xAC00, 0xACFF), (0xFF01, 0xFF9F), (0x1F600, 0x1F64F)]
    words = " ".join(TEXTS).split()

    def word() -> str:
        block = draws.choice(blocks)
        return draws.choice(
            [draws.choice(words), "".join(chr(draws.randint(*block)) for _ in range(draws.randint(1, 5)))]
        )

    return [
        "".join(word() + draws.choice(["", " ", " "]) for _ in range(draws.randint(1, 30)))
        for _ in range(count)
    ]


def compare(folder: Path) -> None:
    program, file = new_folder() / "encoder", new_folder() / "lines.txt"
    succeed(FHC, "build", "--weights", folder, "-o", program)
    texts = [*TEXTS, "the cat sat " * 300, *mixed_texts(200)]
    file.write_text("\n".join(texts) + "\n")
    wanted = transformers.AutoTokenizer.from_pretrained(folder)(
        file.read_text(), add_special_tokens=False
    ).input_ids
    ids = [int(word) for word in succeed(program, "tokenize", "--file", file).stdout.split()]
    if ids != wanted:
        raise SystemExit(f"{folder.name}: the ids differ")
    print(f"{folder.name}: {len(wanted)} ids are equal")
    if "ForSequenceClassification" in (folder / "config.json").read_text():
        lines = succeed(program, "score", "--file", file, "--query", QUERY).stdout.splitlines()
        ours, theirs = [json.loads(line)["logits"] for line in lines], logits_of(folder, texts, QUERY)
    else:
        lines = succeed(program, "embed", "--file", file).stdout.splitlines()
        ours, theirs = [json.loads(line) for line in lines], vectors_of(folder, texts)
    print(
        f"  the worst element of {len(texts)} texts is off by {(torch.tensor(ours) - theirs).abs().max():.1e}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", nargs="+", type=Path, default=[])
    folders = parser.parse_args().compare
    for each in folders:
        compare(each)
    if not folders:
        record()
