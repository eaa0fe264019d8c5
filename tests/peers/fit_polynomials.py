"""Fits the polynomials of codegen/common/maths.cpp.

Usage: python fit_polynomials.py > codegen/common/maths_coefficients.h
"""

import math
import textwrap
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Array]

erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


def minimax(basis: Array, target: Array) -> Array:
    """Lawson's iteration: least squares, reweighted by the error until it levels out."""
    weights = np.ones_like(target)
    for _ in range(400):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights *= np.abs(basis @ solution - target)
        weights /= weights.sum()
    return np.asarray(solution, np.float64)


def fit(name: str, meaning: str, terms: int, low: float, high: float, f: Function, weight: Function) -> None:
    """Prints the P that minimises the largest weight(x) * |P(x) - f(x)|."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)
    basis = np.vander(x, terms, increasing=True) * weight(x)[:, None]
    rest = f(x) * weight(x)
    coefficients = []
    # Rounding one coefficient at a time lets the later ones make up for it.
    for term in range(terms):
        coefficients.append(np.float32(minimax(basis[:, term:], rest)[0]))
        rest -= float(coefficients[-1]) * basis[:, term]
    numbers = ", ".join(f"{c!s}F" for c in coefficients)
    print(f"\n/// {meaning} on [{low:.3g}, {high:.3g}], to a relative error of {np.abs(rest).max():.1e}.")
    print(f"inline constexpr float {name}[] = {{")
    print(textwrap.fill(numbers, 100, initial_indent="    ", subsequent_indent="    ") + "};")


def main() -> None:
    print("// Made by tests/peers/fit_polynomials.py. The constant term comes first.")
    print("#pragma once\n\nnamespace fhc::maths::coefficients {\n// clang-format off")
    half = math.log(2) / 2 + 1e-4
    fit(
        "exp",
        "2 exp(x) = 2 + x P(x)",
        5,
        -half,
        half,
        lambda x: 2 * np.expm1(x) / x,
        lambda x: x / (2 * np.exp(x)),
    )
    fit(
        "expm1",
        "expm1(x) = x + x^2 P(x)",
        5,
        -half,
        half,
        lambda x: (np.expm1(x) - x) / x**2,
        lambda x: x**2 / np.expm1(x),
    )
    fit(
        "log1p",
        "log1p(x) = x + x^2 P(x)",
        9,
        math.sqrt(0.5) - 1,
        math.sqrt(2) - 1,
        lambda x: (np.log1p(x) - x) / x**2,
        lambda x: x**2 / np.log1p(x),
    )
    fit(
        "erf",
        "erf(x) = x + x P(x^2), for x^2",
        7,
        0,
        1,
        lambda s: erf(np.sqrt(s)) / np.sqrt(s) - 1,
        lambda s: np.sqrt(s) / erf(np.sqrt(s)),
    )
    fit(
        "erf_tail",
        "erf(x) = 1 - exp(P(x - 1)), for x - 1",
        7,
        0,
        3,
        lambda x: np.log(erfc(x + 1)),
        lambda x: erfc(x + 1) / erf(x + 1),
    )
    fit(
        "sin",
        "sin(x) = x P(x^2), for x^2",
        6,
        0,
        (math.pi / 2) ** 2,
        lambda s: np.sin(np.sqrt(s)) / np.sqrt(s),
        lambda s: np.sqrt(s) / np.sin(np.sqrt(s)),
    )
    print("\n// clang-format on\n} // namespace fhc::maths::coefficients")


if __name__ == "__main__":
    main()
