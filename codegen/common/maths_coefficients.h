// Made by tests/peers/fit_polynomials.py. The constant term comes first.
#pragma once

namespace fhc::maths::coefficients {
// clang-format off

/// 2 exp(x) = 2 + x P(x) on [-0.347, 0.347], to a relative error of 9.2e-08.
inline constexpr float exp[] = {
    1.9999994F, 0.999983F, 0.33335295F, 0.083795734F, 0.016579473F};

/// expm1(x) = x + x^2 P(x) on [-0.347, 0.347], to a relative error of 1.4e-08.
inline constexpr float expm1[] = {
    0.49999997F, 0.16666546F, 0.041667435F, 0.008366258F, 0.0013870646F};

/// log1p(x) = x + x^2 P(x) on [-0.293, 0.414], to a relative error of 4.2e-09.
inline constexpr float log1p[] = {
    -0.49999988F, 0.33333325F, -0.2500161F, 0.20002013F, -0.1660843F, 0.14180596F, -0.132475F,
    0.12914729F, -0.0762317F};

/// erf(x) = x + x P(x^2), for x^2 on [0, 1], to a relative error of 1.4e-09.
inline constexpr float erf[] = {
    0.12837917F, -0.37612626F, 0.11283579F, -0.026853347F, 0.005187162F, -0.0007997853F,
    7.806903e-05F};

/// erf(x) = 1 - exp(P(x - 1)), for x - 1 on [0, 3], to a relative error of 9.4e-09.
inline constexpr float erf_tail[] = {
    -1.8496056F, -2.6389627F, -0.8431736F, -0.04125197F, 0.009426983F, -0.001456523F, 8.235595e-05F};

/// sin(x) = x P(x^2), for x^2 on [0, 2.47], to a relative error of 4.6e-10.
inline constexpr float sin[] = {
    1.0F, -0.16666667F, 0.0083333505F, -0.00019843093F, 2.762705e-06F, -2.5502594e-08F};

// clang-format on
} // namespace fhc::maths::coefficients
