"""`classify` and training on folders give what Pillow, timm, transformers and PyTorch do."""

import csv
import gzip
import json
import shutil
import struct
from functools import cache
from pathlib import Path

import harness
import images
import tensors
from harness import FHC, ROOT, assignments, new_folder, present_or_skip, relative_error, run, succeed
from images import CLASSES, CNN, MOBILENET, PICTURES, VIT, all_pictures, checkpoint, picture_folder, png

EXPECTED = json.loads(images.RECORDED.read_text())
# Pillow resizes with weights of 22 bits, so now and then a byte rounds the other way.
PICTURE_TOLERANCE = 1e-3
COLOUR = PICTURES / "colour.jpg"


def built(*options: object) -> Path:
    succeed(FHC, "build", *options, "-o", program := new_folder() / "program")
    return program


@cache
def vit() -> Path:
    """The checkpoint is then removed, so the packed file must hold the labels."""
    program = built("--weights", folder := checkpoint(VIT, EXPECTED))
    shutil.rmtree(folder)
    return program


@cache
def trainer() -> Path:
    settings = {
        "batch": images.EXAMPLES,
        "optimizer": "sgd",
        "rate": images.RATE,
        "momentum": images.MOMENTUM,
    }
    options = assignments({f"train.{key}": value for key, value in settings.items()})
    return built(
        ROOT / "models/cnn.cpp", "--weights", checkpoint(CNN, EXPECTED), "--data", picture_folder(), *options
    )


def probabilities(program: Path, *arguments: object) -> list[list[float]]:
    lines = succeed(program, "classify", "--json", "--top", 9, *arguments).stdout.splitlines()
    guesses = [sorted(json.loads(line)["classes"], key=lambda one: one["index"]) for line in lines]
    return [[one["probability"] for one in row] for row in guesses]


def saved(name: str, contents: bytes) -> Path:
    (file := new_folder() / name).write_bytes(contents)
    return file


class Classify(harness.TestCase):
    def test_every_kind_of_picture(self) -> None:
        files = all_pictures()
        for name, program in (
            ("vit", vit()),
            ("mobilenet", built("--weights", checkpoint(MOBILENET, EXPECTED))),
        ):
            for file, ours in zip(files, probabilities(program, *files), strict=True):
                with self.subTest(network=name, file=file.name):
                    self.assertLess(relative_error(ours, EXPECTED[name][file.name]), PICTURE_TOLERANCE)

    def test_a_line_has_the_index_the_probability_the_label_and_the_file(self) -> None:
        file = saved("two\nlines.png", COLOUR.read_bytes())
        (line,) = succeed(vit(), "classify", "--top", 5, file).stdout.splitlines()
        *fields, name = line.split("\t")
        expected = EXPECTED["vit"][COLOUR.name]
        order = sorted(range(5), key=lambda index: -expected[index])
        labels = ["ant", "bee or wasp", "cat", "dog", "\u732b"]
        self.assertEqual([int(index) for index in fields[::3]], order)
        self.assertAlmostEqual(float(fields[1]), max(expected), 2)
        self.assertEqual(
            (fields[2::3], name), ([labels[index] for index in order], str(file).replace("\n", " "))
        )

    def test_labels_from_a_file(self) -> None:
        labels = saved("labels.txt", "a\r\nb\r\nc\r\nd\r\ne\r\n\r\n".encode("utf-8-sig"))
        index, _, label, _ = succeed(vit(), "classify", "--labels", labels, COLOUR).stdout.split("\t")
        self.assertEqual(label, "abcde"[int(index)])
        both = {"id2label": dict(enumerate("abcde")), "label_names": list("vwxyz")}
        config = saved("config.json", json.dumps(both).encode())
        self.assertEqual(succeed(vit(), "classify", "--labels", config, COLOUR).stdout.split("\t")[2], label)
        labels.write_text("a\nb\n")
        self.assert_refused(run(vit(), "classify", "--labels", labels, COLOUR), "names 2 classes", "has 5")

    def test_bad_files_are_refused_by_name(self) -> None:
        jpeg, whole = COLOUR.read_bytes(), (PICTURES / "alpha.png").read_bytes()
        size = jpeg.index(b"\xff\xc0") + 5
        for contents, phrase in (
            (b"", "is empty"),
            (b"GIF89a", "neither a JPEG nor a PNG"),
            (jpeg[:-60], "damaged"),
            (whole[:-40], "cut short"),
            (whole[:80] + b"\x55\x55" + whole[82:], "damaged"),
            (png(16385, 1, b""), "16385 x 1 pixels"),
            (png(13000, 13000, b""), "150 million"),
            (jpeg[:size] + struct.pack(">HH", 60000, 60000) + jpeg[size + 4 :], "60000 x 60000"),
        ):
            with self.subTest(phrase):
                self.assert_refused(run(vit(), "classify", saved("bad.jpg", contents)), "bad.jpg: ", phrase)

    def test_only_programs_that_need_them_hold_the_decoders(self) -> None:
        symbols = harness.symbols_in(vit())
        self.assertIn("png_read_row", symbols)
        for absent in ("SoundFile", "Tokenizer::", "ImageData::"):
            self.assertNotIn(absent, symbols)


class Train(harness.TestCase):
    def test_ten_steps_follow_pytorch(self) -> None:
        folder, out = picture_folder(), new_folder() / "out.safetensors"
        for stray in (".DS_Store", "dogs/._1.png", "dogs/notes.txt"):
            (folder / stray).write_text("no picture")
        options = ("--steps", images.STEPS, "--set", "data.split=[1, 0, 0]")
        self.assertIn(
            "left out 1 file", succeed(trainer(), "train", "--data", folder, "--out", out, *options).stderr
        )
        expected = EXPECTED["cnn"]
        with out.with_suffix(".metrics.csv").open() as file:
            for row, loss in zip(csv.DictReader(file), expected["losses"], strict=True):
                self.assertAlmostEqual(float(row["loss"]) / loss, 1, delta=harness.TOLERANCE)
        for name, values in expected["statistics"].items():
            self.assertLess(relative_error(tensors.load(out)[name].values(), values), harness.TOLERANCE, name)

        files = sorted(folder.glob("*/[0-9]*.png"))
        for ours, theirs in zip(
            probabilities(trainer(), "--weights", out, *files), expected["probabilities"], strict=True
        ):
            self.assertLess(relative_error(ours, theirs), harness.TOLERANCE)
        lines = succeed(trainer(), "classify", "--weights", out, *files).stdout.splitlines()
        self.assertEqual([line.split("\t")[2] for line in lines], [CLASSES[int(line[0])] for line in lines])
        rows = list(
            csv.reader(succeed(trainer(), "predict", "--weights", out, "--data", folder).stdout.splitlines())
        )
        self.assertEqual(rows[0][:3], ["file", "class", "probability_=cats"])
        self.assertEqual((rows[1][0], len(rows)), ("'=cats/0.png", 1 + images.EXAMPLES))

    def test_bad_folders_are_refused_by_name(self) -> None:
        def train(folder: Path) -> harness.Result:
            return run(trainer(), "train", "--data", folder, "--out", new_folder() / "out.safetensors")

        self.assert_refused(train(picture_folder(["=cats", "dog"])), "/dog is not a class", "dogs")
        (folder := picture_folder()).joinpath("dogs/cut.jpg").write_bytes(COLOUR.read_bytes()[:-60])
        self.assert_refused(train(folder), "dogs/cut.jpg: ", "damaged")
        self.assert_refused(train(new_folder()), "holds no JPEG or PNG")
        self.assert_refused(run(trainer(), "classify", COLOUR), "never trained on these classes")

    def test_a_pretrained_model_gets_a_new_head(self) -> None:
        folder, out = picture_folder(), new_folder() / "out.safetensors"
        program = built(
            "--weights", base := checkpoint(VIT, EXPECTED), "--data", folder, "--set", "train.rate=0.01"
        )
        succeed(
            program, "train", "--data", folder, "--out", out, "--steps", 60, "--set", "data.split=[1, 0, 0]"
        )
        # The checkpoint alone says how pictures are prepared, and names the classes.
        shutil.rmtree(base)
        tuned = built("--weights", out, "--set", "training=false")
        files = sorted(folder.glob("*/*"))
        lines = succeed(tuned, "classify", *files).stdout.splitlines()
        self.assertEqual([line.split("\t")[2] for line in lines], [file.parent.name for file in files])

    def test_digits(self) -> None:
        source, folder = present_or_skip(ROOT.parent / "shared/data/tables/mnist_5k.csv.gz"), new_folder()
        for number, line in enumerate(gzip.decompress(source.read_bytes()).decode().splitlines()):
            *pixels, label = (int(float(cell)) for cell in line.split(","))
            (folder / str(label)).mkdir(exist_ok=True)
            (folder / f"{label}/{number}.png").write_bytes(png(28, 28, bytes(pixels), is_grey=True))
        layers = "[{channels=16, stride=2}, {channels=32, pools=true}, {channels=48}, {channels=48}]"
        options = assignments(
            {"num_channels": 1, "rows": 28, "columns": 28, "layers": layers, "train.steps": 600}
        )
        program = built(
            ROOT / "models/cnn.cpp", "--config", ROOT / "models/cnn.toml", "--data", folder, *options
        )
        report = succeed(
            program, "train", "--data", folder, "--out", new_folder() / "digits.safetensors"
        ).stdout
        print(report)
        self.assertGreaterEqual(float(report.partition("\nmodel")[2].split()[0]), 0.97)


if __name__ == "__main__":
    harness.main()
