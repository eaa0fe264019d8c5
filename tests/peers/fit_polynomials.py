"""Fits the polynomials of codegen/common/maths*.cpp, and spells out the digits of pi that they need.

Usage: python fit_polynomials.py > codegen/common/maths_coefficients.h
"""

import math
import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Array]
Precise = Callable[[Any], Any]  # on the numbers of mpmath

mp.mp.prec = 1400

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
    comment = f"{meaning} on [{low:.3g}, {high:.3g}], to a relative error of {np.abs(rest).max():.1e}."
    print_array(comment, "float", name, [f"{c!s}F" for c in coefficients])


def fit_wide(
    name: str, meaning: str, terms: int, low: float, high: float, f: Precise, weight: Precise
) -> None:
    """Like `fit`, but for f64. Least squares at Chebyshev nodes comes close enough to the minimax fit."""
    with mp.workprec(300):
        nodes = [(low + high) / 2 + (high - low) / 2 * mp.cospi((i + 0.5) / 200) for i in range(200)]
        basis = mp.matrix([[weight(x) * x**term for term in range(terms)] for x in nodes])
        rest = mp.matrix([weight(x) * f(x) for x in nodes])
        gram = basis.T * basis
        coefficients = []
        for term in range(terms):
            coefficients.append(float(mp.lu_solve(gram[term:, term:], basis[:, term:].T * rest)[0]))
            rest -= coefficients[-1] * basis[:, term]
        error = float(mp.norm(rest, mp.inf))
    comment = f"{meaning} on [{low:.3g}, {high:.3g}], to a relative error of {error:.1e}."
    print_array(comment, "double", name, [repr(c) for c in coefficients])


def print_array(comment: str, element: str, name: str, numbers: list[str]) -> None:
    print(f"\n/// {comment}\ninline constexpr {element} {name}[] = {{")
    print(textwrap.fill(", ".join(numbers), 100, initial_indent="    ", subsequent_indent="    ") + "};")


def fit_f32() -> None:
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


def fit_f64() -> None:
    half = math.log(2) / 2 + 2e-3  # with room for pow's correction
    fit_wide(
        "expm1_f64",
        "expm1(x) = x + x^2 P(x)",
        11,
        -half,
        half,
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
    )
    fit_wide(
        "atanh_f64",
        "2 atanh(x) = 2 x + x^3 P(x^2), for x^2",
        8,
        0,
        (3 - math.sqrt(8)) ** 2,
        lambda s: 2 * (mp.atanh(mp.sqrt(s)) / mp.sqrt(s) - 1) / s,
        lambda s: s / 2,
    )
    fit_wide(
        "erf_f64",
        "erf(x) = x + x P(x^2), for x^2",
        12,
        0,
        1,
        lambda s: mp.erf(mp.sqrt(s)) / mp.sqrt(s) - 1,
        lambda s: mp.sqrt(s) / mp.erf(mp.sqrt(s)),
    )
    fit_wide(
        "erf_tail_f64",
        "erf(x) = 1 - exp(P(x - 1)), for x - 1",
        17,
        0,
        5,
        lambda x: mp.log(mp.erfc(x + 1)),
        lambda x: mp.erfc(x + 1) / mp.erf(x + 1) + 1e-15,  # the floor keeps P from straying at the far end
    )


def fit_waves(suffix: str, sine_terms: int, cosine_terms: int) -> None:
    """Fits sine and cosine. The coefficients are doubles, since the f32 functions compute in f64 too."""
    end = (math.pi / 4) ** 2
    fit_wide(
        "sin" + suffix,
        "sin(x) = x + x^3 P(x^2), for x^2",
        sine_terms,
        0,
        end,
        lambda s: (mp.sinc(mp.sqrt(s)) - 1) / s,
        lambda s: s / mp.sinc(mp.sqrt(s)),
    )
    fit_wide(
        "cos" + suffix,
        "cos(x) = 1 + x^2 P(x^2), for x^2",
        cosine_terms,
        0,
        end,
        lambda s: (mp.cos(mp.sqrt(s)) - 1) / s,
        lambda s: s / mp.cos(mp.sqrt(s)),
    )


def spell_pi() -> None:
    parts: list[float] = []
    for bits in (29, 29, 29, 53):
        rest = mp.pi / 2 - mp.fsum(parts)
        with mp.workprec(bits):
            parts.append(float(+rest))
    print_array(
        "pi / 2 as a sum. All parts but the last have 29 bits.", "double", "half_pi", [p.hex() for p in parts]
    )
    words = [int(mp.ldexp(1 / (2 * mp.pi), 64 * i)) % 2**64 for i in range(20)]
    comment = "1 / (2 pi) in base 2^64, from its whole part on."
    print_array(comment, "uint64_t", "turns_per_radian", [f"0x{word:016x}" for word in words])


def main() -> None:
    print("// Made by tests/peers/fit_polynomials.py. The constant term comes first.")
    print("#pragma once\n\n#include <cstdint>\n\nnamespace fhc::maths::coefficients {\n// clang-format off")
    print("// NOLINTBEGIN(modernize-use-std-numbers)")
    fit_f32()
    fit_f64()
    fit_waves("", 4, 4)
    fit_waves("_f64", 6, 7)
    spell_pi()
    print("\n// NOLINTEND(modernize-use-std-numbers)")
    print("// clang-format on\n} // namespace fhc::maths::coefficients")


if __name__ == "__main__":
    main()
