"""Checkpoints named hf:ORG/NAME, from mock servers on 127.0.0.1."""

import fcntl
import json
import os
import pty
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import gguf_files
import harness
from checkpoints import LLAMA
from guide import TINY
from harness import CACHE, FHC, Program, Result, checked, expected, new_folder, present_or_skip, succeed
from mock_hub import REPOSITORY, MockHub, blob_name

ADDRESS = f"hf:{REPOSITORY}"
WEIGHTS = "model.safetensors"
TOKEN = "hf_madeUpForThisTest"
UNREAD = dict.fromkeys(["README.md", "pytorch_model.bin", "onnx/model.safetensors", "model.gguf"], b"unread")


def files_in(folder: Path) -> dict[str, bytes]:
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


@cache
def tiny() -> dict[str, bytes]:
    return files_in(TINY.write(new_folder())) | {"generation_config.json": b"{}"}


@cache
def tiny_gguf() -> bytes:
    return gguf_files.write(TINY.with_config(rope_theta=1e4), new_folder() / "tiny.gguf").read_bytes()


class HubCase(harness.TestCase):
    def setUp(self) -> None:
        self.hub = self.serve(tiny() | UNREAD)
        self.home = new_folder()
        self.folder = self.home / "hub/models--org--tiny"
        self.blob = self.folder / "blobs" / blob_name(WEIGHTS, tiny()[WEIGHTS])
        self.partial = self.blob.with_suffix(".incomplete")

    def serve(self, files: dict[str, bytes]) -> MockHub:
        hub = MockHub(files)
        self.addCleanup(hub.stop)
        return hub

    @property
    def snapshot(self) -> Path:
        return self.folder / "snapshots" / self.hub.commit

    def variables(self, **changes: str) -> dict[str, str]:
        """No setting or token of the machine's own gets through, and no proxy stands before the mock."""
        own = ("HF_", "HUGGING", "TRANSFORMERS_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        return (
            kept | {"HF_ENDPOINT": self.hub.url + "/", "HF_HOME": str(self.home), "no_proxy": "*"} | changes
        )

    def call(self, *command: object, **changes: str) -> Result:
        words, variables = [str(word) for word in command], self.variables(**changes)
        result = subprocess.run(
            words, env=variables, capture_output=True, text=True, check=False, timeout=300
        )
        self.assertNotIn(TOKEN, result.stdout + result.stderr)
        return result

    def inspect(self, address: str = ADDRESS, **changes: str) -> Result:
        return self.call(FHC, "inspect", address, **changes)

    def offsets(self) -> list[int]:
        return [offset for name, offset in self.hub.downloads() if name == WEIGHTS]

    def assert_cached(self, files: dict[str, bytes]) -> None:
        self.assertEqual(files_in(self.snapshot), files)
        self.assertEqual(list(self.folder.glob("blobs/*.incomplete")), [])


class Building(HubCase):
    def test_a_program_comes_from_a_name_alone(self) -> None:
        files = files_in(replace(LLAMA, shards=2).write(new_folder()))
        self.hub.files = files | UNREAD | {"consolidated.safetensors": b"unread"}
        program = Program(new_folder() / "llama")
        build = (FHC, "build", "--weights", ADDRESS, "-o")
        checked(self.call(*build, program.path, "--depfile", program.path.with_suffix(".d")))
        self.assert_close(program.call("logits", LLAMA.tokens()), expected("llama"))
        for path in (self.snapshot / "config.json", "models/families.toml"):
            self.assertIn(str(path), program.path.with_suffix(".d").read_text())

        for output in (self.snapshot / "config.json", (self.snapshot / "config.json").resolve()):
            self.assert_refused(self.call(*build, output, "--overwrite"), "also an input")
        self.assert_refused(self.call(*build, self.snapshot / WEIGHTS), "would hide")
        self.assert_cached(files)

        # The program keeps its commit, and has no change to report, when the branch moves on.
        self.hub.files = tiny()
        checked(self.inspect())
        self.assertEqual(checked(program.try_call("logits", [1])[0]).stderr, "")
        program.path.with_suffix(".fhw").unlink()
        self.assert_close(program.call("logits", LLAMA.tokens()), expected("llama"))
        self.assertNotIn("curl", succeed("objdump", "-p", program.path).stdout)

    def test_an_unknown_family_is_refused_before_its_weights_come(self) -> None:
        self.hub.files["config.json"] = b'{"model_type": "lama"}'
        for command in (("build", "-o", self.home / "out"), ("check",), ("explain",)):
            self.assert_refused(self.call(FHC, *command, "--weights", ADDRESS), ADDRESS, "'llama'")
        self.assertEqual(self.hub.downloads(), [("config.json", 0)])

    def test_quantize_takes_a_name_too(self) -> None:
        checked(self.call(FHC, "quantize", ADDRESS, "--type", "int8", "-o", self.home / "int8.safetensors"))
        self.assertIn("int8", succeed(FHC, "inspect", self.home / "int8.safetensors").stdout)
        self.assert_cached(tiny())


class Caching(HubCase):
    def test_only_what_is_read_comes_and_only_once(self) -> None:
        self.assertIn("model.embed_tokens.weight", checked(self.inspect()).stdout)
        self.assertEqual(checked(self.inspect()).stderr, "")
        self.assertCountEqual(self.hub.downloads(), [(name, 0) for name in tiny()])
        self.assert_cached(tiny())
        for name, data in tiny().items():
            self.assertEqual((self.snapshot / name).readlink(), Path("../../blobs", blob_name(name, data)))
        self.assertEqual((self.folder / "refs/main").read_text(), self.hub.commit)

    def test_a_new_commit_shares_the_blobs_that_it_keeps(self) -> None:
        checked(self.inspect())
        self.hub.files["generation_config.json"] = b"{ }"
        self.hub.requests.clear()
        checked(self.inspect())
        self.assertEqual(self.hub.downloads(), [("generation_config.json", 0)])
        self.assertEqual((self.folder / "refs/main").read_text(), self.hub.commit)

    def test_a_blob_that_is_gone_or_cut_short_comes_again(self) -> None:
        for damage in (lambda: None, self.blob.unlink, lambda: self.blob.write_bytes(b"short")):
            damage()
            checked(self.inspect())
            self.assert_cached(tiny())

    def test_revisions(self) -> None:
        self.hub.revisions.add("refs/pr/1")
        for revision in (self.hub.commit, "refs/pr/1"):
            checked(self.inspect(f"{ADDRESS}@{revision}"))
            checked(self.inspect(f"{ADDRESS}@{revision}", HF_HUB_OFFLINE="1"))
        self.assertEqual(files_in(self.folder / "refs"), {"refs/pr/1": self.hub.commit.encode()})
        self.assert_refused(self.inspect(f"{ADDRESS}@v2"), "has no revision 'v2'")

    def test_the_variables_place_the_cache(self) -> None:
        for changes, place in (
            ({"HF_HUB_CACHE": f"{self.home}/a"}, "a"),
            ({"HF_HOME": "", "XDG_CACHE_HOME": f"{self.home}/b"}, "b/huggingface/hub"),
            ({"HF_HOME": "", "XDG_CACHE_HOME": "", "HOME": f"{self.home}/c"}, "c/.cache/huggingface/hub"),
        ):
            checked(self.inspect(ADDRESS, **changes))
            self.assertTrue((self.home / place / "models--org--tiny/refs/main").exists(), place)

    def test_the_cache_serves_without_the_server(self) -> None:
        self.assert_refused(self.inspect(HF_HUB_OFFLINE="1"), "not in the cache", "HF_HUB_OFFLINE")
        table = checked(self.inspect()).stdout
        self.hub.requests.clear()
        self.assertEqual((self.inspect(HF_HUB_OFFLINE="true").stdout, self.hub.requests), (table, []))
        self.hub.refusals["/"] = (503, "")
        self.assertIn("HTTP 503; using the cached", checked(self.inspect()).stderr)
        self.hub.stop()
        self.assertEqual(self.inspect().stdout, table)
        self.assert_refused(self.inspect("hf:org/other"), "not in the cache", self.hub.url)

        (self.snapshot / "generation_config.json").unlink()
        self.assert_refused(self.inspect(), "lacks generation_config.json")
        shutil.rmtree(self.folder / "trees")  # Older versions of huggingface_hub keep no listing.
        self.assertEqual(self.inspect().stdout, table)

    def test_it_waits_for_the_holder_of_the_lock(self) -> None:
        lock = self.home / f"hub/.locks/{self.folder.name}/{self.blob.name}.lock"
        lock.parent.mkdir(parents=True)
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            process = subprocess.Popen(
                [FHC, "inspect", ADDRESS],
                env=self.variables(),
                text=True,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            self.assertTrue(any("waiting" in line for line in process.stderr or ()))
            self.blob.write_bytes(tiny()[WEIGHTS])
        process.communicate()
        self.assertEqual((process.returncode, self.offsets()), (0, []))

    def test_huggingface_hub_accepts_the_cache(self) -> None:
        python = present_or_skip(CACHE / "venv-text/bin/python")
        checked(self.inspect())
        script = f"""import huggingface_hub as hub
path = hub.hf_hub_download("{REPOSITORY}", "{WEIGHTS}", local_files_only=True)
print(path, hub.scan_cache_dir().warnings)"""
        self.assertEqual(checked(self.call(python, "-c", script)).stdout, f"{self.snapshot / WEIGHTS} []\n")


class Choosing(HubCase):
    def test_one_gguf_file_of_several(self) -> None:
        split = new_folder()
        model = TINY.with_config(rope_theta=1e4)
        gguf_files.save_split(split / "f32", gguf_files.metadata_of(model), gguf_files.tensors_of(model), 2)
        parts = {f"big one/{name}": data for name, data in files_in(split).items()}
        self.hub.files = {"a.gguf": tiny_gguf(), "config.json": b"{}", **parts}
        self.assert_refused(self.inspect(), f"{ADDRESS}:a.gguf", "\n  big one/f32-00001-of-00002.gguf\n")
        self.assert_refused(self.inspect(f"{ADDRESS}:b.gguf"), "no file 'b.gguf'", "'a.gguf'")
        self.assert_refused(self.inspect(f"{ADDRESS}:config.json"), "is no GGUF file")
        self.assertEqual(self.hub.downloads(), [])
        self.assertIn("token_embd", checked(self.inspect(f"{ADDRESS}@main:{min(parts)}")).stdout)
        self.assert_cached(parts)
        # What happens to be cached does not make the choice.
        self.assert_refused(self.inspect(HF_HUB_OFFLINE="1"), "leaves the choice")

    def test_other_kinds_of_repository(self) -> None:
        named = json.dumps(TINY.config | {"transformers_weights": "b.safetensors"}).encode()
        for read, unread in (
            ({"only.gguf": tiny_gguf()}, {"README.md": b""}),
            ({"odd.safetensors": tiny()[WEIGHTS], "added_tokens.json": b""}, UNREAD),
            ({"b.safetensors": tiny()[WEIGHTS], "config.json": named}, {"a.safetensors": b"unread"}),
        ):
            self.hub.files = read | unread
            checked(self.inspect())
            self.assert_cached(read)
        self.hub.files = {"pytorch_model.bin": b"pickle"}
        self.assert_refused(self.inspect(), "pytorch_model.bin must be converted")

    def test_an_adapter_needs_a_local_base(self) -> None:
        config = json.dumps({"peft_type": "LORA", "base_model_name_or_path": "org/base"}).encode()
        self.hub.files = {"adapter_config.json": config, "adapter_model.safetensors": b"adapter"}
        self.assert_refused(self.inspect(), "needs its base", "org/base")
        self.assert_cached(self.hub.files)

    def test_malformed_names_reach_no_server(self) -> None:
        for rest in ("", "a", "a/", "a/b/c", "../b", "a--b/c", "a/b@", "a/b@../c", "a/b:", "a/b:/c", "a/b?c"):
            self.assert_refused(self.inspect(f"hf:{rest}"), "hf:ORG/NAME[@REVISION][:FILE]")
        self.assertEqual(self.hub.requests, [])


class Transfers(HubCase):
    def test_a_cut_connection_resumes(self) -> None:
        self.hub.cuts[WEIGHTS] = [1000, 500, 1, 99]
        checked(self.inspect())
        self.assertEqual(self.offsets(), [0, 1000, 1500, 1501, 1600])
        self.assert_cached(tiny())

    def test_a_later_run_resumes(self) -> None:
        self.hub.cuts[WEIGHTS] = [1000, 0, 0, 0]
        self.assert_refused(self.inspect(), f"cannot download {WEIGHTS}", "goes on from where")
        self.assertEqual(self.partial.read_bytes(), tiny()[WEIGHTS][:1000])
        self.assert_refused(self.inspect(HF_HUB_OFFLINE="1"), "not in the cache")
        checked(self.inspect())
        self.assertEqual(self.offsets(), [0, 1000, 1000, 1000, 1000])
        self.assert_cached(tiny())

    def test_a_file_of_over_4_gib_has_the_right_hash(self) -> None:
        """A sparse file stands for an earlier run's whole download, so the hash is that of zeros."""
        size, digest = 257 << 24, "6bf7475dd5f15324fe747e7c7708fdaf89b5eeff225d22c848783ac48c81c090"
        self.hub.sizes_instead[WEIGHTS], self.hub.listed_instead[WEIGHTS] = size, digest
        self.blob.parent.mkdir(parents=True)
        with self.blob.with_name(f"{digest}.incomplete").open("wb") as partial:
            partial.truncate(size)
        self.assertNotIn("damaged", self.inspect().stderr)
        self.assertEqual(((self.snapshot / WEIGHTS).stat().st_size, self.offsets()), (size, []))

    def test_a_server_without_ranges(self) -> None:
        self.hub.cuts[WEIGHTS], self.hub.takes_ranges = [1000], False
        checked(self.inspect())
        self.assertEqual(self.offsets(), [0, 1000])
        self.assert_cached(tiny())

    def test_what_an_earlier_run_left_is_checked(self) -> None:
        self.partial.parent.mkdir(parents=True)
        for left, offsets in ((b"wrong", [5, 0]), (tiny()[WEIGHTS], []), (tiny()[WEIGHTS] + b"more", [0])):
            self.blob.unlink(missing_ok=True)
            self.partial.write_bytes(left)
            self.hub.requests.clear()
            checked(self.inspect())
            self.assertEqual(self.offsets(), offsets)
            self.assert_cached(tiny())

    def test_other_bytes_than_those_listed_are_discarded(self) -> None:
        for name, data, phrase in (
            ("config.json", tiny()["config.json"][::-1], "SHA-1 is not"),
            (WEIGHTS, tiny()[WEIGHTS][:-1] + b"!", "SHA-256 is not"),
            (WEIGHTS, tiny()[WEIGHTS] + b"!", "sends more"),
        ):
            self.hub.sent_instead = {name: data}
            self.assert_refused(self.inspect(), name, phrase)
            self.assertEqual(list(self.folder.glob(f"blobs/{blob_name(name, tiny()[name])}*")), [])
            self.assertFalse((self.snapshot / name).is_symlink() or (self.folder / "refs").exists())

    def test_a_terminal_shows_progress(self) -> None:
        self.assertNotIn("%", checked(self.inspect(HF_HUB_CACHE=str(new_folder()))).stderr)
        reader, writer = pty.openpty()
        command = [str(FHC), "inspect", ADDRESS]
        subprocess.run(command, env=self.variables(), stdout=subprocess.DEVNULL, stderr=writer, check=True)
        self.assertRegex(os.read(reader, 4096).decode(), r"\d+%, .*/s")
        os.close(reader)
        os.close(writer)

    def test_no_name_from_the_server_leads_out_of_the_cache(self) -> None:
        for name in ("../../../../out.gguf", f"{self.home}/out.gguf", "a/../../out.gguf", "\x1b[2J.gguf"):
            self.hub.files = {name: tiny_gguf()}
            self.assert_refused(self.inspect(), "not the name of a file inside it")
        self.hub.files = {"a.gguf": tiny_gguf()}
        self.hub.listed_instead = {"a.gguf": "../../../out"}
        self.assert_refused(self.inspect(), "neither SHA-1 nor SHA-256")
        self.hub.false_commit = "../../../out"
        self.assert_refused(self.inspect(), "which is no hash")
        self.assertEqual(list(self.home.iterdir()), [])

        self.hub.false_commit = ""
        self.hub.files = {"model.safetensors.index.json": b'{"weight_map": {"w": "../../../../out"}}'}
        self.assert_refused(self.inspect(), "has no file '../../../../out'")
        self.assertEqual(list(self.home.iterdir()), [self.home / "hub"])

    def test_redirects_that_lead_nowhere(self) -> None:
        for place, phrase in (
            (WEIGHTS, "more than 10 times"),
            (f"file://{self.home}/x", "not HTTP or HTTPS"),
        ):
            self.hub.redirects[WEIGHTS] = place
            self.assert_refused(self.inspect(), phrase)

    def test_a_redirect_is_not_read_without_end(self) -> None:
        self.hub.redirects["config.json"] = "README.md"
        self.hub.redirect_body = bytes((1 << 20) + 1)
        self.assert_refused(self.inspect(), "status 302 and a body of over 1 MiB")


class Tokens(HubCase):
    def test_only_the_endpoint_gets_the_token(self) -> None:
        store = self.serve(self.hub.files)
        path = f"/{REPOSITORY}/resolve/{store.commit}/"
        self.hub.redirects = {WEIGHTS: store.url + path + WEIGHTS, "config.json": "README.md"}
        self.hub.sent_instead["README.md"] = tiny()["config.json"]
        store.cuts[WEIGHTS] = [1000]
        checked(self.inspect(HF_TOKEN=TOKEN))
        self.assert_cached(tiny())
        self.assertEqual({request.authorization for request in self.hub.requests}, {f"Bearer {TOKEN}"})
        self.assertEqual(
            [(one.authorization, one.offset) for one in store.requests], [(None, 0), (None, 1000)]
        )
        self.assertFalse(any(TOKEN.encode() in data for data in files_in(self.home).values()))

    def test_nor_does_another_name_of_its_host(self) -> None:
        place = f"{self.hub.url}/{REPOSITORY}/resolve/{self.hub.commit}/README.md"
        self.hub.redirects[WEIGHTS] = place.replace("127.0.0.1", "localhost")
        self.hub.sent_instead["README.md"] = tiny()[WEIGHTS]
        checked(self.inspect(HF_TOKEN=TOKEN))
        self.assertEqual([one.authorization for one in self.hub.requests[-2:]], [f"Bearer {TOKEN}", None])

    def test_where_it_comes_from(self) -> None:
        (self.home / "token").write_text(TOKEN + "\n")
        (self.home / "other").write_text("other")
        for changes, sent in (
            ({}, f"Bearer {TOKEN}"),
            ({"HF_TOKEN": "first"}, "Bearer first"),
            ({"HF_TOKEN_PATH": f"{self.home}/other"}, "Bearer other"),
            ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
        ):
            checked(self.inspect(ADDRESS, **changes))
            self.assertEqual(self.hub.requests[-1].authorization, sent)
        self.assert_refused(self.inspect(HF_TOKEN=f"{TOKEN}\nMore: x"), "HF_TOKEN is not one line")

    def test_refusals_say_what_to_do(self) -> None:
        self.assert_refused(self.inspect("hf:org/absent"), "hf:org/absent does not exist", "HF_TOKEN")
        for part, refusal, token, phrase in (
            ("/api/", (404, "RepoNotFound"), TOKEN, "needs another token"),
            ("/api/", (401, ""), TOKEN, "the token in HF_TOKEN is not valid"),
            ("/resolve/", (401, "GatedRepo"), "", "is gated; ask for access on its page of the Hub, and set"),
            ("/resolve/", (403, "GatedRepo"), TOKEN, "with the account of the token in HF_TOKEN"),
            ("/resolve/", (404, "EntryNotFound"), "", "cannot download config.json"),
        ):
            self.hub.refusals = {part: refusal}
            self.assert_refused(self.inspect(HF_TOKEN=token), phrase)
        self.hub.refusals, self.hub.is_gated = {}, True
        self.hub.listed_instead[WEIGHTS] = "*" * 64
        self.assert_refused(self.inspect(), "is gated")
        self.assert_refused(self.inspect(HF_ENDPOINT="127.0.0.1"), "HF_ENDPOINT must be a URL")


if __name__ == "__main__":
    harness.main()
