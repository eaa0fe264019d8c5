"""Forecasts are right on series of any level, and settings of a run need no new build."""

import csv
import io
import math
import random
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from statistics import fmean, pstdev

import harness
import tensors
from harness import FHC, new_folder, relative_error, run, succeed
from tensors import Tensor
from trainees import LINEAR, MAMBA, Trainee, call, file_of, trainer

PANEL = Trainee(
    LINEAR.model,
    """train = {steps = 600, rate = 5e-3, final_rate = 0}
[data]
series = "id"
time = "day"
history = 14
horizon = 7
targets = ["y"]
quantiles = [0.1, 0.45, 0.5, 0.55, 0.9]
""",
)
QUANTILES = ("y_p10", "y_p45", "y_p50", "y_p55", "y_p90")
LEVELS = {"small": 2.0, "medium": 200.0, "large": 40_000.0}
Rows = list[dict[str, str]]


def cycle(level: float, day: int) -> float:
    return level * (1 + 0.5 * math.sin(day * math.tau / 7))


def panel_of(series: dict[str, list[float]]) -> Path:
    rows = [
        f"{name},{date(2023, 1, 1) + timedelta(day)},{value}\n"
        for name, values in series.items()
        for day, value in enumerate(values)
    ]
    return file_of("panel.csv", "id,day,y\n" + "".join(rows))


@cache
def panel() -> Path:
    draws = random.Random(1)
    return panel_of(
        {name: [cycle(x, day) * draws.gauss(1, 0.02) for day in range(400)] for name, x in LEVELS.items()}
    )


def train(*options: object, out: Path | None = None) -> Path:
    path = out or new_folder() / "run.safetensors"
    succeed(trainer(PANEL), "train", "--data", panel(), "--out", path, "--threads", 1, *options)
    return path


@cache
def weights() -> Path:
    return train()


def forecast(data: Path, checkpoint: Path, *options: object) -> Rows:
    printed = succeed(trainer(PANEL), "predict", "--data", data, "--weights", checkpoint, *options).stdout
    return list(csv.DictReader(io.StringIO(printed)))


def medians(rows: Rows, name: str) -> list[float]:
    return [float(row["y_p50"]) for row in rows if row["id"] == name]


def rates(checkpoint: Path) -> list[float]:
    with checkpoint.with_suffix(".metrics.csv").open() as file:
        return [float(row["rate"]) for row in csv.DictReader(file)]


class Scaling(harness.TestCase):
    def test_series_of_any_level_are_within_a_tenth_even_if_never_seen(self) -> None:
        new = {"tiny": 1e-6, "huge": 1e12}
        unseen = panel_of({name: [cycle(x, day) for day in range(400)] for name, x in new.items()})
        rows = forecast(panel(), weights()) + forecast(unseen, weights())
        for name, level in (LEVELS | new).items():
            for day, value in zip(range(400, 407), medians(rows, name), strict=True):
                self.assertAlmostEqual(value / cycle(level, day), 1, delta=0.1, msg=name)

    def test_constant_and_zero_histories_stay_as_they_are_and_sales_do_not_go_negative(self) -> None:
        data = panel_of({"flat": [0.1] * 14, "zero": [0.0] * 14, "rare": [0.0] * 9 + [3.0] + [0.0] * 4})
        rows = forecast(data, weights())
        self.assertEqual(medians(rows, "zero"), [0] * 7)
        self.assertLess(relative_error(medians(rows, "flat"), [0.1] * 7), 0.01)
        self.assertEqual(min(float(row["y_p10"]) for row in rows if row["id"] == "rare"), 0)

    def test_a_window_is_scaled_by_the_mean_and_deviation_of_its_history(self) -> None:
        past = [1000.0 + (day * day) % 11 for day in range(14)]
        stored = tensors.load(weights())
        matrix, bias = stored["linear.weight"].values(), stored["linear.bias"].values()
        scaled = [(value - fmean(past)) / pstdev(past) for value in past]
        raw = [bias[i] + math.fsum(matrix[14 * i + k] * scaled[k] for k in range(14)) for i in range(35)]
        wanted = [value for row in range(7) for value in sorted(raw[5 * row : 5 * row + 5])]
        ours = call(trainer(PANEL), "predict", weights(), past=Tensor.of("F32", (1, 14, 1), past))[
            "prediction"
        ]
        self.assertLess(
            relative_error([(x - fmean(past)) / pstdev(past) for x in ours.values()], wanted), 1e-4
        )

    def test_values_whose_squares_overflow_need_fitted_statistics(self) -> None:
        huge = panel_of({"huge": [cycle(1e20, day) for day in range(400)]})
        out = new_folder() / "run.safetensors"
        options, remedy = ("train", "--data", huge, "--out", out), 'scaling = "standard"'
        self.assert_refused(run(trainer(PANEL), *options), "over the limit of 1e18", remedy)
        fitting = trainer(Trainee(PANEL.model, PANEL.config + remedy))
        succeed(fitting, *options)
        printed = succeed(fitting, "predict", "--data", huge, "--weights", out).stdout
        found = medians(list(csv.DictReader(io.StringIO(printed))), "huge")
        for day, median in zip(range(400, 407), found, strict=True):
            self.assertAlmostEqual(median / cycle(1e20, day), 1, delta=0.1)

    def test_quantiles_never_cross(self) -> None:
        rows = forecast(panel(), train("--steps", 1), "--test")
        self.assertGreater(len(rows), 1000)
        for row in rows:
            values = [float(row[name]) for name in QUANTILES]
            self.assertEqual(values, sorted(values))

    def test_a_model_that_reads_fitted_statistics_or_could_leak_is_never_run_on_windows(self) -> None:
        asking = "past_scaling(m.root(), series); return Forecast{"
        own = Trainee(
            str(file_of("own.cpp", LINEAR.source.read_text().replace("return Forecast{", asking))), ""
        )
        program = own.build("--config", file_of("c.toml", PANEL.config))
        self.assert_refused(
            run(program, "predict", "--data", panel(), "--weights", weights()), "data.scaling = window"
        )

        leaky = Trainee(
            str(file_of("own.cpp", MAMBA.source.read_text().replace("series.is_causal = true;", ""))), ""
        )
        options = ("--config", file_of("c.toml", MAMBA.config), "--set", "data.scaling=window")
        self.assert_refused(leaky.try_build(*options, emit="mlir")[0], 'data.scaling cannot be "window"')


class Settings(harness.TestCase):
    def test_the_schedule_changes_without_a_build(self) -> None:
        changes = ("train.rate=0.1", "train.final_rate=0.02", "train.warmup=2", "train.steps=6")
        path = train("--steps", 3, *(f"--set={change}" for change in changes))
        train("--resume", out=path)
        falling = [0.06 + 0.04 * math.cos(math.pi * step / 4) for step in range(4)]
        self.assertLess(relative_error(rates(path), [0.05, 0.1, *falling]), 1e-6)

    def test_steps_past_the_schedule_stretch_it(self) -> None:
        path = train()
        train("--resume", "--steps", 900, out=path)
        wanted = [2.5e-3 * (1 + math.cos(math.pi * step / 900)) for step in range(600, 900)]
        self.assertLess(relative_error(rates(path)[600:], wanted), 1e-5)

    def test_the_build_refuses_what_cannot_work(self) -> None:
        config = file_of("c.toml", PANEL.config)
        for setting, phrase in (
            ("data.gaps=interpolate", 'data.gaps must be "skip"'),
            ("data.split=[0.9, 0.2, 0.1]", "three shares"),
            ("data.split=[20, 7, 7]", "one window takes 21"),
            ("data.split=[2024-06-01, 2024-01-01]", "in order"),
            ("data.calendar=season", "not one of"),
            ("train.patience=-1", "train.patience must be"),
            ("train.epochs=3", "train.epochs is read by neither"),
        ):
            self.assert_refused(PANEL.try_build("--config", config, "--set", setting, emit="mlir")[0], phrase)


class Headers(harness.TestCase):
    def test_they_name_the_columns_and_labels(self) -> None:
        folder = new_folder()
        config = file_of(
            "c.toml", PANEL.config + 'known_categories = ["day"]\ncategories.day = ["work", "rest"]'
        )
        options = ("--config", config, "--set", "training=false", "--emit", "static")
        succeed(FHC, "build", LINEAR.source, *options, "-o", folder / "libload.a")
        header = (folder / "load.h").read_text()
        for line in ("PAST_COLUMN_Y 0", "KNOWN_CATEGORIES_COLUMN_DAY 0", "LABEL_DAY_REST 1 /* 'rest' */"):
            self.assertIn(f"#define LOAD_{line}", header)


if __name__ == "__main__":
    harness.main()
