"""`embed`, `score` and /v1/embeddings give what sentence-transformers and transformers do."""

import base64
import json
import math
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import harness
from conventions import Adapter
from encoders import CLASSIFIERS, EMBEDDERS, QUERY, RECORDED, TEXTS, Encoder, Json, embedder, modules
from harness import FHC, new_folder, relative_error, run, succeed
from servers import Server
from tensors import Tensor

EXPECTED = json.loads(RECORDED.read_text())
LINES = "\n".join(TEXTS) + "\n"
PATH = "/v1/embeddings"


def built(encoder: Encoder) -> Path:
    """The checkpoint is then removed, so the packed file must hold all that a command needs."""
    program, folder = new_folder() / "encoder", encoder.write(EXPECTED)
    succeed(FHC, "build", "--weights", folder, "-o", program)
    shutil.rmtree(folder)
    return program


@cache
def embedding_program() -> Path:
    return built(EMBEDDERS[0])


def printed(*command: object, stdin: str = LINES) -> list[Json]:
    return [json.loads(line) for line in succeed(*command, "--file", "-", stdin=stdin).stdout.splitlines()]


class Case(harness.TestCase):
    def assert_rows(self, rows: list[Json], expected: list[Json]) -> None:
        for text, row, wanted in zip(TEXTS, rows, expected, strict=True):
            self.assertLess(relative_error(row, wanted), harness.TOLERANCE, text)


class Embed(Case):
    def test_each_pooling_and_tokenizer(self) -> None:
        for one in EMBEDDERS:
            with self.subTest(one.name):
                weights = () if one is EMBEDDERS[0] else ("--weights", one.write(EXPECTED))
                self.assert_rows(
                    printed(embedding_program(), "embed", *weights), EXPECTED["vectors"][one.name]
                )

    def test_the_ids_are_those_of_tokenizers(self) -> None:
        (file := new_folder() / "text").write_text("\n".join(TEXTS))
        for name, ids in EXPECTED["ids"].items():
            weights = embedder(name, {}, tokenizer=name).write(EXPECTED)
            result = succeed(embedding_program(), "tokenize", "--file", file, "--weights", weights)
            self.assertEqual([int(word) for word in result.stdout.split()], ids, name)

    def test_a_vector_has_the_same_bits_in_any_company_and_on_any_threads(self) -> None:
        together = printed(embedding_program(), "embed", "--threads", 3)
        alone = [
            printed(embedding_program(), "embed", "--threads", 1, stdin=text + "\n")[0] for text in TEXTS
        ]
        self.assertEqual(alone, together)

    def test_a_file_as_editors_save_it(self) -> None:
        clean = succeed(embedding_program(), "embed", "--file", "-", stdin=LINES)
        self.assertRegex(clean.stderr, r"cut to 31 tokens: \d, the first in line \d")
        file = new_folder() / "lines.txt"
        for encoding, end in (("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")):
            file.write_bytes(end.join(TEXTS).encode(encoding))
            self.assertEqual(succeed(embedding_program(), "embed", "--file", file).stdout, clean.stdout)
        padded = succeed(embedding_program(), "embed", "--file", "-", stdin="a\n\n \n")
        self.assertEqual(len(padded.stdout.splitlines()), 3)
        self.assertIn("blank lines that were taken as texts: 2, the first in line 2", padded.stderr)
        file.write_bytes(b"caf\xe9\n")
        self.assert_refused(run(embedding_program(), "embed", "--file", file), "lines.txt is not valid UTF-8")

    def test_an_adapter_with_a_tokenizer_keeps_the_bases_pooling(self) -> None:
        for one in EMBEDDERS[:2]:
            base, zeros = one.write(EXPECTED), Tensor.of("F32", [2, 10], [0] * 20)
            query = "encoder.layer.0.attention.self.query"
            factors = {
                f"{query}.lora_A.weight": zeros,
                f"{query}.lora_B.weight": replace(zeros, shape=(10, 2)),
            }
            folder = Adapter(factors).write(
                new_folder(), base_model_name_or_path=str(base), target_modules=["query"]
            )
            for file in base.glob("tokenizer*.json"):
                shutil.copy(file, folder)
            self.assert_rows(
                printed(embedding_program(), "embed", "--weights", folder), EXPECTED["vectors"][one.name]
            )

    def test_another_programs_modules_json_is_not_packed(self) -> None:
        folder, packed = EMBEDDERS[0].write(EXPECTED), new_folder() / "out.fhw"
        (folder / "modules.json").write_text('["a secret"]')
        (folder / "tokenizer.json").unlink()
        succeed(embedding_program(), "pack", "--weights", folder, "-o", packed)
        self.assertNotIn(b"a secret", packed.read_bytes())

    def test_a_prompt_by_its_name(self) -> None:
        command = (embedding_program(), "embed", "--weights", EMBEDDERS[4].write(EXPECTED), "--prompt-name")
        self.assertEqual(printed(*command, "query"), printed(*command[:-1]))
        self.assertNotEqual(printed(*command, "other"), printed(*command[:-1]))
        self.assert_refused(run(*command, "querry", "--file", "-"), "no prompt 'querry'", "'query'")

    def test_what_would_give_other_vectors_is_refused_by_name(self) -> None:
        for encoder, phrase in [
            (embedder("", {}, "Dense", "Normalize"), "models.Dense"),
            (embedder("", {"pooling_mode": ["cls", "max"]}), "several kinds of pooling"),
            (
                replace(EMBEDDERS[0], files={"modules.json": modules("Pooling")}),
                "lacks 1_Pooling/config.json",
            ),
            (replace(EMBEDDERS[0], files={"1_Pooling/config.json": {}}), "lacks modules.json"),
        ]:
            result = run(embedding_program(), "embed", "--file", "-", "--weights", encoder.write(EXPECTED))
            self.assert_refused(result, phrase)
        self.assert_refused(run(embedding_program(), "score", "--file", "-"), "no entry 'score'")


class Score(Case):
    def test_texts_and_pairs(self) -> None:
        program = built(CLASSIFIERS[0])
        for one in CLASSIFIERS:
            for key, query in (("logits", ()), ("pairs", ("--query", QUERY))):
                with self.subTest(one.name, key=key):
                    rows = printed(program, "score", "--weights", one.write(EXPECTED), *query)
                    self.assert_rows([row["logits"] for row in rows], EXPECTED[key][one.name])
        for row in printed(program, "score"):
            best = max(row["logits"])
            self.assertEqual(row["label"], ["no", 'a "maybe"', "yes"][row["logits"].index(best)])
            self.assertAlmostEqual(row["score"], 1 / sum(math.exp(x - best) for x in row["logits"]), places=5)


class Serve(Case):
    def test_many_clients_get_the_commands_vectors(self) -> None:
        vectors = printed(embedding_program(), "embed")
        with Server(embedding_program()) as server, ThreadPoolExecutor(8) as pool:
            for answer in pool.map(lambda _: server.post(PATH, input=TEXTS, model="any"), range(16)):
                self.assertEqual(
                    [(x["index"], x["embedding"]) for x in answer["data"]], list(enumerate(vectors))
                )
            answer = server.post(PATH, input=TEXTS[-1], encoding_format="base64", dimensions=10)
            self.assertEqual(
                base64.b64decode(answer["data"][0]["embedding"]), struct.pack("10f", *vectors[-1])
            )
            self.assertEqual(answer["usage"], {"prompt_tokens": 31, "total_tokens": 31})
            self.assertEqual(server.metrics()["embedded_texts_total"], 16 * len(TEXTS) + 1)

    def test_bad_requests_name_their_field(self) -> None:
        with Server(embedding_program(), "--api-key", "key") as server:
            self.assertEqual(server.ask(PATH, {"input": "a"}).status, 401)
            for body, field in [
                ({}, "input"),
                ({"input": []}, "input"),
                ({"input": [""] * 2049}, "input"),
                ({"input": [[1, 2]]}, "input"),
                ({"input": ["a", None]}, "input[1]"),
                ({"input": "a", "dimensions": 4}, "dimensions"),
                ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
            ]:
                answer = server.ask(PATH, body, Authorization="Bearer key")
                self.assertEqual((answer.status, answer.json()["error"]["param"]), (400, field))
            self.assertEqual(server.ask("/v1/chat/completions", {}, Authorization="Bearer key").status, 404)


if __name__ == "__main__":
    harness.main()
