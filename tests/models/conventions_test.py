"""Checkpoints are read as transformers, PEFT and llama.cpp read them, or are refused by name."""

import json
from functools import cache
from pathlib import Path

import conventions
import gguf_files
import harness
import tensors
from checkpoints import LLAMA, Config
from conventions import HEAD, PLAIN, TIED, TOKENS, USUAL, written
from encoder_decoders import T5_SIZES
from harness import FHC, MODEL, ROOT, Program, assignments, build, new_folder, run, succeed
from networks import BERT, GPT2, OUTPUTS, SHAPES, call, drawn
from tensors import Tensor, Tensors, integers


@cache
def case(name: str) -> Path:
    return conventions.cases()[name]()


@cache
def built_from(name: str) -> Program:
    return build(case(name), new_folder() / "llama")


class Case(harness.TestCase):
    def assert_gives(self, name: str, program: Program, *options: object) -> None:
        with self.subTest(case=name):
            self.assert_close(
                program.call("next", TOKENS, *options), tensors.load(conventions.RECORDED)[name]
            )

    def assert_not_run(self, program: Program, weights: Path, *phrases: str) -> None:
        self.assert_refused(program.try_call("next", TOKENS, "--weights", weights)[0], *phrases)


class Adapters(Case):
    def test_an_adapter_beside_its_base_is_applied(self) -> None:
        self.assert_gives("usual", built_from("usual"))
        for name in conventions.ADAPTERS:
            self.assert_gives(name, built_from("usual"), "--weights", case(name))

    def test_an_adapters_own_tokenizer_is_an_input(self) -> None:
        alone = USUAL.write(new_folder(), base_model_name_or_path=str(case("no prefix")))
        (alone / "tokenizer.json").write_text("{}")
        options = ("--inputs", harness.token_file(TOKENS), "--outputs", alone / "tokenizer.json")
        result = run(built_from("usual").path, "run", "logits", "--weights", alone, *options)
        self.assert_refused(result, "also an input")

    def test_the_file_of_the_base_is_the_base_alone(self) -> None:
        self.assert_gives("plain", built_from("usual"), "--weights", case("usual") / "model.safetensors")

    def test_an_adapter_alone_finds_a_local_base(self) -> None:
        alone = USUAL.write(new_folder(), base_model_name_or_path=str(case("no prefix")))
        self.assert_gives("usual", built_from("usual"), "--weights", alone)
        remote = USUAL.write(new_folder(), base_model_name_or_path="someone/model")
        self.assert_not_run(built_from("usual"), remote, "needs its base", "someone/model")
        self.assert_not_run(built_from("usual"), remote / "adapter_model.safetensors", "name its folder")

    def test_an_adapter_changes_only_one_of_two_tied_matrices(self) -> None:
        for name in conventions.UNTYING_ADAPTERS:
            self.assert_gives(name, built_from("other head"), "--weights", case(name))

    def test_what_is_not_followed_is_refused_by_name(self) -> None:
        settings: Config = {
            "peft_type": "IA3",
            "use_dora": True,
            "init_lora_weights": "pissa",
            "layer_replication": [[0, 2], [1, 2]],
            "a_future_setting": 1,
            "target_modules": ["q_proj"],
            "layers_to_transform": [0],
            "rank_pattern": {"v_proj": 3},
        }
        base = str(case("plain"))
        for key, value in settings.items():
            with self.subTest(key=key):
                folder = USUAL.write(new_folder(), base_model_name_or_path=base, **{key: value})
                self.assert_not_run(built_from("usual"), folder, "adapter_config.json", key)

    def test_quantize_saves_the_merged_weights_and_spares_the_adapter(self) -> None:
        def quantized(weights: Path) -> Tensors:
            file = new_folder() / "int8.safetensors"
            succeed(FHC, "quantize", weights, "--type", "int8", "-o", file)
            return tensors.load(file)

        merged, base = quantized(case("usual")), quantized(case("plain"))
        changed = {
            name.removesuffix(".weight")
            for name in base
            if merged[name] != base[name] and "scale" not in name
        }
        self.assertEqual(changed, {name.split(".lora_")[0] for name in USUAL.contents})
        folder = USUAL.write(written(PLAIN))
        adapter = folder / "adapter_model.safetensors"
        before = adapter.read_bytes()
        self.assert_refused(
            run(FHC, "quantize", folder, "--type", "int8", "-o", adapter), adapter.name, "input"
        )
        self.assertEqual(adapter.read_bytes(), before)

    def test_the_first_gpt2_with_an_adapter(self) -> None:
        logits = call(GPT2.build(case("gpt2")), "next", {"tokens": integers(TOKENS)})["logits"]
        self.assert_close(logits, tensors.load(conventions.RECORDED)["gpt2"])


class Names(Case):
    def test_a_different_head_is_used(self) -> None:
        self.assert_gives("other head", built_from("other head"))

    def test_an_equal_head_stays_tied(self) -> None:
        tied = built_from("equal head")
        self.assert_gives("equal head", tied)
        self.assert_gives("equal head", tied, "--weights", written(TIED))
        self.assert_gives("head alone", tied, "--weights", case("head alone"))
        self.assert_not_run(tied, written(TIED, conventions.with_other_head), HEAD, "differs", "tied")

    def test_a_base_model_without_its_prefix(self) -> None:
        self.assert_gives("no prefix", built_from("usual"), "--weights", case("no prefix"))

    def test_only_declared_tensors_may_go_unused(self) -> None:
        def with_tensor(name: str) -> Path:
            return written(PLAIN, lambda contents: contents | {name: drawn(name, [30], 0, 1)})

        for name in ("model.layers.0.self_attn.rotary_emb.inv_freq", "training.anything"):
            result, _ = built_from("usual").try_call("next", TOKENS, "--weights", with_tensor(name))
            self.assertEqual((result.returncode, result.stderr), (0, ""))
        bias, deeper = "model.layers.0.self_attn.q_proj.bias", "model.layers.2.input_layernorm.weight"
        self.assert_not_run(built_from("usual"), with_tensor(bias), "does not use 1", bias)
        refused = run(FHC, "build", MODEL, "--weights", with_tensor(deeper), "-o", new_folder() / "out")
        self.assert_refused(refused, "does not use 1", deeper)

    def test_the_first_bert_with_its_heads(self) -> None:
        usual = BERT.write(json.loads(SHAPES.read_text())["bert"])
        contents = {
            "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x
            for name, x in tensors.load(usual / "model.safetensors").items()
        }
        contents |= {
            name: drawn(name, [21], 0, 1)
            for name in ("bert.pooler.dense.bias", "cls.predictions.bias", "bert.embeddings.position_ids")
        }
        first, program = new_folder(), new_folder() / "bert"
        (first / "config.json").write_text(json.dumps(BERT.config))
        tensors.save(first / "model.safetensors", contents)
        built = succeed(FHC, "build", ROOT / "models/bert.cpp", "--weights", first, "-o", program)
        self.assertNotIn("warning", built.stderr)
        self.assert_close(call(program, "encode", BERT.inputs)["mean"], tensors.load(OUTPUTS)["bert/mean"])
        succeed(program, "pack", "--weights", usual)

    def test_a_gguf_file_with_fused_qkv(self) -> None:
        contents = gguf_files.tensors_of(LLAMA)
        for name in [name for name in contents if ".attn_q." in name]:
            parts = [contents.pop(name.replace("attn_q", f"attn_{letter}")) for letter in "qkv"]
            shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
            contents[name.replace("attn_q", "attn_qkv")] = Tensor(
                "F32", shape, b"".join(x.data for x in parts)
            )
        file = gguf_files.save(new_folder() / "model.gguf", gguf_files.metadata_of(LLAMA), contents)
        self.assert_close(
            build(file, new_folder() / "fused").call("logits", LLAMA.tokens()), harness.expected("llama")
        )


class SideFiles(Case):
    def test_they_travel_with_the_weights(self) -> None:
        lines = (ROOT / "tests/runtime/text/side_files.jsonl").read_text().splitlines()
        recorded = next(row for row in map(json.loads, lines) if row["name"] == "the older files")
        folder = written(PLAIN, conventions.without_prefix)
        for name, contents in recorded["files"].items():
            (folder / name).write_text(json.dumps(contents))
        text, ids = list(recorded["prompts"].items())[-1]
        (folder / "text.txt").write_text(text)
        program, out = built_from("usual").path, new_folder()

        succeed(program, "pack", "--weights", folder, "-o", out / "packed.fhw")
        tokenized = succeed(
            program, "tokenize", "--file", folder / "text.txt", "--weights", out / "packed.fhw"
        )
        self.assertEqual([int(token) for token in tokenized.stdout.split()], ids)
        succeed(FHC, "quantize", folder, "--type", "int8", "-o", out / "int8.safetensors")
        self.assertLessEqual(
            {f"training.file.{name}" for name in recorded["files"]},
            set(tensors.load(out / "int8.safetensors")),
        )
        succeed(FHC, "quantize", folder, "--type", "q8_0", "--model", MODEL, "-o", out / "model.gguf")
        self.assertIn(
            gguf_files.encoded("<|y|>") + gguf_files.encoded("<|x|>"), (out / "model.gguf").read_bytes()
        )


class Settings(harness.TestCase):
    def assert_each_refused(self, model: str, usual: Config, changes: Config) -> None:
        (config := new_folder() / "config.json").write_text(json.dumps(usual))

        def describe(changed: Config) -> harness.Result:
            words = assignments({key: json.dumps(x) for key, x in changed.items()})
            options = ("--config", config, "--emit", "mlir", "-o", new_folder() / "out")
            return run(FHC, "build", ROOT / "models" / model, *words, *options)

        harness.checked(describe({}))
        for key, value in changes.items():
            with self.subTest(model=model, key=key):
                self.assert_refused(describe({key: value}), key.split(".0.")[0])

    def test_llama(self) -> None:
        changes = {
            "is_causal": False,
            "sliding_window": 8,
            "partial_rotary_factor": 0.5,
            "rope_parameters.partial_rotary_factor": 0.5,
            "per_layer_config.0.rms_norm_eps": 1,
            "quantization_config.quant_method": "bitnet",
            "llama.attention.causal": False,
            "llama.rope.scaling.attn_factor": 1.5,
            "prism.hadamard.version": 1,
        }
        self.assert_each_refused("llama.cpp", PLAIN.config, changes)

    def test_the_other_models(self) -> None:
        self.assert_each_refused("gpt2.cpp", GPT2.config, {"is_causal": False, "num_attention_heads": 1})
        self.assert_each_refused("bert.cpp", BERT.config, {"is_causal": True})
        self.assert_each_refused("bert.cpp", BERT.config | {"model_type": "roberta"}, {"pad_token_id": -1})
        changes: Config = {"relative_attention_num_buckets": 2, "relative_attention_max_distance": 4}
        self.assert_each_refused("t5.cpp", T5_SIZES, changes)
        changes = {"global_pool": "max", "model_args.output_stride": 8, "model_args.act_layer": "silu"}
        self.assert_each_refused("resnet.cpp", {"architecture": "resnet18"}, changes)


if __name__ == "__main__":
    harness.main()
