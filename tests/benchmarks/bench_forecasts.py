"""Measures the forecasters on panels of seeded series.

usage: bench_forecasts.py panel PYTHON   the TFT beside neuralforecast's, which that Python must have
       bench_forecasts.py growth         time and memory for 3,000 series, and for ten times the rows

Everything runs on one thread. The panel's forecasts are scored here, from the files that each side wrote.
"""

import csv
import math
import random
import sys
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, ROOT, new_folder, succeed, with_peak_memory

START, DAYS, HISTORY, HORIZON, WIDTH, BATCH, STEPS = date(2021, 1, 4), 700, 56, 14, 32, 32, 1000
RATE = 5e-3  # At a learning rate of 0.001, both sides need more steps.
SETTINGS = f"""hidden_size = {WIDTH}
n_head = 4
train = {{batch = {BATCH}, steps = {STEPS}, rate = {RATE}}}
[data]
series = "unique_id"
time = "ds"
targets = ["y"]
history = {HISTORY}
horizon = {HORIZON}
quantiles = [0.1, 0.5, 0.9]
"""
# The peer gets the same size, rate and steps, and its own defaults for the rest. Its imports are not timed.
PEER = f"""
import sys, time, pandas, torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import TFT
torch.set_num_threads(1)
started = time.process_time()
model = TFT(h={HORIZON}, input_size={HISTORY}, hidden_size={WIDTH}, n_head=4, dropout=0.0,
            learning_rate={RATE}, loss=MQLoss(quantiles=[0.1, 0.5, 0.9]), max_steps={STEPS},
            windows_batch_size={BATCH}, enable_progress_bar=False, logger=False, enable_checkpointing=False)
peer = NeuralForecast([model], freq="D")
peer.fit(pandas.read_csv(sys.argv[1], parse_dates=["ds"]), val_size={HORIZON})
forecast = peer.predict()
forecast.set_axis(["unique_id", "ds", "y_p10", "y_p50", "y_p90"], axis=1).to_csv(sys.argv[2], index=False)
print(time.process_time() - started)
"""


def panel(count: int, days: int) -> Iterator[tuple[str, list[float]]]:
    """Levels run from 1 to 100,000. Each series has its own weekly shape, yearly wave, drift and noise."""
    draws = random.Random(20)
    for number in range(count):
        level, phase, noise = (
            10 ** (5 * number / (count - 1)),
            draws.uniform(0, math.tau),
            draws.uniform(0.03, 0.2),
        )
        week = [draws.uniform(0.7, 1.3) for _ in range(7)]
        values, drift = [], 0.0
        for day in range(days):
            drift = 0.995 * drift + draws.gauss(0, 0.01)
            year = 1 + 0.2 * math.sin(phase + math.tau * day / 365)
            values.append(level * week[day % 7] * year * math.exp(drift + draws.gauss(0, noise)))
        yield f"item{number:04}", values


def write_panel(path: Path, count: int, days: int, kept: int) -> Path:
    dates = [str(START + timedelta(day)) for day in range(kept)]
    with path.open("w") as file:
        file.write("unique_id,ds,y\n")
        for name, values in panel(count, days):
            file.writelines(f"{name},{day},{value:.6g}\n" for day, value in zip(dates, values, strict=False))
    return path


def scores(path: Path, count: int) -> str:
    """The MASE against last week, as a mean over the series, and the share of values within the band."""
    with path.open() as file:
        rows = {(row["unique_id"], row["ds"]): row for row in csv.DictReader(file)}
    errors, covered = [], []
    for name, values in panel(count, DAYS):
        naive = fmean(abs(values[day] - values[day - 7]) for day in range(7, DAYS - HORIZON))
        for day in range(DAYS - HORIZON, DAYS):
            row = rows[name, str(START + timedelta(day))]
            errors.append(abs(values[day] - float(row["y_p50"])) / naive)
            covered.append(float(row["y_p10"]) <= values[day] <= float(row["y_p90"]))
    return f"MASE {fmean(errors):.4f}, coverage {fmean(covered):.3f}"


def timed(*command: object) -> tuple[float, int]:
    started = time.monotonic()
    peak = with_peak_memory(*command)[1]
    return time.monotonic() - started, peak


def build(source: str, folder: Path) -> float:
    (folder / "settings.toml").write_text(SETTINGS)
    return timed(FHC, "build", ROOT / source, "--config", folder / "settings.toml", "-o", folder / "model")[0]


def compare(python: str, folder: Path) -> None:
    count, kept = 200, DAYS - HORIZON
    data = write_panel(folder / "panel.csv", count, DAYS, kept)
    building = build("models/tft.cpp", folder)
    common = ("--data", data, "--threads", 1)
    split = f"data.split=[{kept - HORIZON}, {HORIZON}, 0]"
    seconds = timed(folder / "model", "train", *common, "--out", folder / "run", "--set", split)[0]
    seconds += timed(
        folder / "model", "predict", *common, "--weights", folder / "run", "--out", folder / "ours"
    )[0]
    print(
        f"fhc: {scores(folder / 'ours', count)}, {seconds:.1f} s after a build of {building:.1f} s",
        flush=True,
    )
    seconds = float(succeed(python, "-c", PEER, data, folder / "theirs").stdout.split()[-1])
    print(f"neuralforecast: {scores(folder / 'theirs', count)}, {seconds:.1f} s")


def growth(folder: Path) -> None:
    """The linear model costs least, so it shows most of the data's own cost."""
    build("examples/linear_forecast.cpp", folder)
    for days in (DAYS, 10 * DAYS):
        data = write_panel(folder / "panel.csv", 3000, days, days)
        for command, *options in (
            ("train", "--out", folder / "run"),
            ("predict", "--weights", folder / "run"),
        ):
            seconds, peak = timed(
                folder / "model", command, "--data", data, "--threads", 1, "--overwrite", *options
            )
            rows, size = 3000 * days, data.stat().st_size
            cost = f"{seconds:.1f} s, {peak / rows:.0f} bytes a row"
            print(f"{command}, {rows:,} rows of {size / rows:.0f} bytes: {cost}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["panel", peer_python]:
            compare(peer_python, new_folder())
        case ["growth"]:
            growth(new_folder())
        case _:
            sys.exit(__doc__)
