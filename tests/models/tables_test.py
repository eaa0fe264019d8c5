"""Classification and regression from a CSV file."""

import csv
import io
import random
import re
import unittest
from functools import cache
from pathlib import Path
from statistics import fmean

import harness
from harness import FHC, ROOT, new_folder, run, succeed
from trainees import file_of

MLP = ROOT / "models/mlp.cpp"
CANCER = ROOT.parent / "shared/data/tables/breast_cancer.csv"
HEADER = "customer,size,region,noise,kind\n"


def customers(seed: int, count: int = 100) -> list[str]:
    """CSV rows, sorted by kind. Only the size tells 'big' from 'small', and only the region shows '=far'."""
    draws = random.Random(seed)
    kinds = (
        ("=far", 0, 20, ["overseas"]),
        ("big", 12, 20, ["north", "south"]),
        ("small", 0, 8, ["north", "south"]),
    )
    return [
        f"c{seed}{kind}{i},{draws.uniform(low, high):.4f},{draws.choice(regions)},"
        f"{draws.choice(['', 'NA', 1.5, 2])},{kind}\n"
        for kind, low, high, regions in kinds
        for i in range(count)
    ]


def build_and_train(source: Path, data: Path, *options: object) -> tuple[Path, Path, str]:
    program, weights = new_folder() / "model", new_folder() / "run.safetensors"
    succeed(FHC, "build", source, "-o", program, *options)
    return (
        program,
        weights,
        succeed(program, "train", "--data", data, "--out", weights, "--threads", 1).stdout,
    )


@cache
def classifier() -> tuple[Path, Path, str]:
    data = file_of("customers.csv", HEADER + "".join(customers(0)))
    return build_and_train(MLP, data, "--data", data, "--set", "data.label=kind", "--set", "hidden_size=16")


def classify(text: str, *options: object) -> harness.Result:
    program, weights, _ = classifier()
    return run(program, "predict", "--weights", weights, "--data", file_of("new.csv", text), *options)


def rows_of(result: harness.Result) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(harness.checked(result).stdout)))


def figure(report: str, row: str) -> float:
    found = re.search(rf"^{row} +(\S+)", report, re.MULTILINE)
    assert found, report
    return float(found[1])


class Classification(harness.TestCase):
    def test_examples_that_are_sorted_by_class_are_all_learnt(self) -> None:
        _, weights, report = classifier()
        self.assertEqual((figure(report, "model"), figure(report, "commonest class")), (1, 0.33333))
        scores = weights.with_suffix(".scores.csv").read_text()
        self.assertEqual(scores, "class,rows,recall,precision\n'=far,15,1,1\nbig,15,1,1\nsmall,15,1,1\n")

    def test_new_rows_get_labels_and_an_unseen_category_is_named(self) -> None:
        result = classify(
            "region,noise,size,name\nsouth,,19,a\nnorth,2,1,b\noverseas,1,,c\nmoon,1,1,d\n",
            "--set",
            "data.id=name",
        )
        rows = rows_of(result)
        self.assertEqual(
            [(row["name"], row["kind"]) for row in rows[:3]], [("a", "big"), ("b", "small"), ("c", "'=far")]
        )
        self.assertAlmostEqual(
            sum(float(rows[3][f"probability_{kind}"]) for kind in ("=far", "big", "small")), 1, 5
        )
        self.assertIn("'region' has 1 label that training never saw, taken as empty: 'moon'", result.stderr)

    def test_a_test_scores_only_rows_that_the_model_has_not_seen(self) -> None:
        self.assertEqual(len(rows_of(classify(HEADER + "".join(customers(0)), "--test"))), 45)
        self.assertEqual(len(rows_of(classify(HEADER + "".join(customers(1, 5)), "--test"))), 15)
        both = classify(HEADER + "".join(customers(1, 5) + customers(0)), "--test")
        self.assertEqual(len(rows_of(both)), 60)
        self.assertIn("leaves out 255 rows", both.stderr)

    def test_a_library_names_the_labels_that_were_learnt(self) -> None:
        folder = new_folder()
        options = ("--weights", classifier()[1], "--set", "training=false", "--emit", "static")
        succeed(FHC, "build", MLP, *options, "-o", folder / "libkind.a")
        header = (folder / "kind.h").read_text()
        for line in ("NUMBERS_COLUMN_NOISE 1", "LABEL_REGION_OVERSEAS 1", "LABEL_KIND_FAR 0 /* '=far' */"):
            self.assertIn(f"#define KIND_{line}", header)
        self.assertNotIn("CUSTOMER", header)

    def test_a_build_says_what_it_takes_each_column_for(self) -> None:
        rows = [f"{(7 * i) % 50},{900 + 3 * i},{i * i},{i / 4}%,note {i},,{i % 2}\n" for i in range(50)]
        data = file_of("mixed.csv", "Unnamed: 0,OrderID,AMOUNT_PAID,rate,remark,spare,kind\n" + "".join(rows))
        options = ("--data", data, "--set", "data.label=kind", "-o", new_folder() / "model")
        notes = succeed(FHC, "build", MLP, *options).stderr
        self.assertIn("numbers: 'AMOUNT_PAID', 'rate'\n", notes)
        self.assertIn("as naming the rows: 'Unnamed: 0', 'OrderID'\n", notes)
        self.assertIn("as empty: 'spare'\n", notes)
        self.assertIn("seldom repeat: 'remark'\n", notes)

    def test_breast_cancer(self) -> None:
        if not CANCER.exists():
            raise unittest.SkipTest(f"it needs {CANCER}")
        header = ",".join(f"x{i}" for i in range(30)) + ",target\n"
        data = file_of("cancer.csv", header + CANCER.read_text().partition("\n")[2])
        report = build_and_train(MLP, data, "--data", data, "--set", "data.label=target")[2]
        self.assertGreaterEqual(figure(report, "model"), 0.94)


class Regression(harness.TestCase):
    def test_a_loss_of_ones_own_ignores_outliers(self) -> None:
        areas = [30 + (7 * i) % 200 for i in range(300)]
        prices = [1000 * area + (200_000 if i % 10 == 0 else 0) for i, area in enumerate(areas)]
        data = file_of(
            "houses.csv",
            "area,price\n" + "".join(f'{a},"${p:,.2f}"\n' for a, p in zip(areas, prices, strict=True)),
        )
        settings = ("--set", "data.targets=price", "--set", "train.rate=0.02", "--set", "train.final_rate=0")
        program, weights, report = build_and_train(
            ROOT / "examples/own_loss.cpp", data, "--data", data, *settings
        )

        rows = rows_of(run(program, "predict", "--weights", weights, "--data", data, "--test"))
        for row in rows:
            self.assertAlmostEqual(float(row["price"]), 1000 * areas[int(row["row"]) - 1], delta=1000)
        error = fmean(abs(float(row["price"]) - float(row["price_actual"])) for row in rows)
        self.assertAlmostEqual(figure(report, "model") / error, 1, 4)
        self.assertGreater(figure(report, "training mean"), 2 * error)


if __name__ == "__main__":
    harness.main()
