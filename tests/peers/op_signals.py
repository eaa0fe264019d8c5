"""The cases of tests/codegen/cases/signals.cpp in PyTorch, for op_digests.py."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F  # noqa: N812 (PyTorch's own convention)
from torch import Tensor

Parameters = dict[str, Tensor]


def along_time(p: Parameters, x: Tensor) -> list[Tensor]:
    return [
        F.conv1d(x, p["a.weight"], p["a.bias"], 2, 1, groups=2),
        F.conv1d(F.pad(x, (0, 4)), p["b.weight"], stride=3, dilation=2),
    ]


def with_borders(p: Parameters, x: Tensor) -> list[Tensor]:
    modes = ("reflect", "replicate", "circular")
    return [F.conv2d(F.pad(x, (2, 2, 1, 1), mode), p["a.weight"], dilation=(2, 1)) for mode in modes]


def each_channel(p: Parameters, x: Tensor) -> list[Tensor]:
    y = F.conv2d(F.conv2d(x, p["a.weight"]), p["b.weight"], None, 2, 1, groups=100)
    return [F.conv2d(F.silu(y), p["c.weight"])]


def planes(p: Parameters, x: Tensor) -> list[Tensor]:
    """The input's channels came first already, so the move is undone."""
    return [F.conv2d(F.conv2d(x.movedim(1, -1), p["a.weight"], None, 2, 1), p["b.weight"], dilation=(1, 2))]


def transposed(p: Parameters, x: Tensor) -> list[Tensor]:
    return [
        F.conv_transpose2d(x, p["a.weight"], p["a.bias"], 2, 1),
        F.conv_transpose2d(x, p["b.weight"], None, (2, 3), (1, 0), (1, 2), 2, (1, 2)),
    ]


def pools(_: Parameters, x: Tensor) -> list[Tensor]:
    return [
        F.max_pool2d(x, 3, 2, ceil_mode=True),
        F.max_pool2d(x, (2, 3), (2, 1), (0, 1), (1, 2)),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, (2, 3), 3, 1, count_include_pad=False),
    ]


def resized(_: Parameters, x: Tensor) -> list[Tensor]:
    ways: list[dict[str, Any]] = [
        {"mode": "nearest"},
        {"mode": "bilinear"},
        {"mode": "bicubic", "align_corners": True},
        {"mode": "bicubic", "antialias": True},
        {"mode": "area"},
    ]
    return [F.interpolate(x, (3, 9), **how) for how in ways]


def norms(p: Parameters, x: Tensor) -> list[Tensor]:
    return [
        F.batch_norm(x, None, None, p["batch.weight"], p["batch.bias"], training=True),
        F.group_norm(x, 2, p["group.weight"], p["group.bias"]),
        F.instance_norm(x),
    ]


def with_channels_last(body: Callable[[Parameters, Tensor], list[Tensor]]) -> Callable[..., list[Tensor]]:
    return lambda case, x: [y.movedim(1, -1) for y in body(case.parameters, x.movedim(-1, 1))]


SIGNAL_BODIES = {
    "convolve along time": with_channels_last(along_time),
    "convolve with borders": with_channels_last(with_borders),
    "convolve a volume": with_channels_last(
        lambda p, x: [F.conv3d(x, p["a.weight"], None, (1, 2, 2), (1, 0, 1), groups=2)]
    ),
    "convolve each channel": with_channels_last(each_channel),
    "convolve planes, then long runs in place": with_channels_last(planes),
    "convolve transposed": with_channels_last(transposed),
    "pool": with_channels_last(pools),
    "resize": with_channels_last(resized),
    "norms of signals": with_channels_last(norms),
}
