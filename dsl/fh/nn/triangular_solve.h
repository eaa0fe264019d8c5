// Triangular systems of linear equations, solved by forward or back substitution. For a lower triangle, a
// scan over the rows computes
//
//   x[i] = (b[i] - a[i][0] x[0] - ... - a[i][i - 1] x[i - 1]) / a[i][i]
#pragma once

#include "fh/model/grad.h"
#include "fh/ops/contractions.h"
#include "fh/ops/scan.h"

namespace fh {

/// These are the options of torch.linalg.solve_triangular.
struct TriangularSolve {
  bool upper = false;         ///< reads the upper triangle instead of the lower one
  bool left = true;           ///< solves A X = B; if false, X A = B
  bool unitriangular = false; ///< takes the diagonal as ones, and does not read it
};

namespace detail {

/// Solves A X = B for `a` [batch..., N, N], which is zero outside its triangle, and `b` [batch..., N, K].
constexpr Tensor substitute(const Tensor& a, const Tensor& b, bool upper) {
  Axes rows_first = {-2};
  for (int64_t axis = 0; axis < a.rank(); ++axis)
    if (axis != a.rank() - 2) rows_first.push_back(axis);
  const Tensor is_diagonal = positions(a, -2) == positions(a, -1);
  const Tensors rows = {transpose(where(is_diagonal, 0, a), rows_first),
                        transpose(sum(where(is_diagonal, a, 0), -1, keep_axes), rows_first),
                        transpose(b, rows_first), iota(a.graph(), a.extent(-1))};
  // The rows of X that are not solved yet hold zeros, so each step can sum over all of them.
  const auto solve_row = [](const Tensors& solved, const Tensors& row) {
    const Tensor x = (row[2] - sum(unsqueeze(row[0], -1) * solved[0], -2)) / row[1];
    return Step{{where(positions(solved[0], -2) == row[3], unsqueeze(x, -2), solved[0])}};
  };
  return scan({full_like(b, 0)}, rows, solve_row, upper ? Direction::backward : Direction::forward).carry[0];
}

} // namespace detail

/// Returns the X for which A X = B, given `a` [batch..., N, N] and `b` [batch..., N, K]. The batch axes
/// broadcast, and 16-bit floats are widened. The other triangle of `a` has no effect, even if it holds NaN. A
/// zero on the diagonal gives infinities or NaN.
constexpr Tensor solve_triangular(const Operand& a, const Tensor& b, const TriangularSolve& options) {
  const Attribution here(a);
  require(a.rank() >= 2 && b.rank() >= 2 && a.extent(-1) == a.extent(-2) &&
              a.extent(-1) == b.extent(options.left ? -2 : -1),
          "solve_triangular: ", a.type(), " and ", b.type(), " are not [batch..., N, N] and ",
          options.left ? "[batch..., N, K]" : "[batch..., K, N]");
  require(is_float(a.dtype()) && widened(a.dtype()) == widened(b.dtype()),
          "solve_triangular: needs floats of one type, but got ", a.type(), " and ", b.type());
  const Shape batch = detail::common_batch("solve_triangular", a, b);
  // X A = B is solved as Aᵀ Xᵀ = Bᵀ.
  const auto oriented = [&](const Tensor& x) { return options.left ? x : swap_axes(x, -1, -2); };
  const bool upper = options.upper == options.left;

  const Tensor wide = oriented(convert(a, widened(a.dtype())));
  const Tensor row = positions(wide, -2);
  const Tensor column = positions(wide, -1);
  Tensor triangle = where(upper ? row <= column : row >= column, wide, 0);
  if (options.unitriangular) triangle = where(row == column, 1, triangle);
  triangle = detail::with_batch(triangle, batch);
  const Tensor right = detail::with_batch(oriented(convert(b, widened(b.dtype()))), batch);

  // The scan's own gradient would keep a copy of X for every row, so the gradient is a second solve instead.
  const Tensor x = detail::substitute(triangle, right, upper);
  return oriented(custom_gradient(x, {triangle, right}, [&](const Tensor& dx) {
    const Tensor db = detail::substitute(swap_axes(triangle, -1, -2), dx, !upper);
    return Tensors{-contract(db, x), db};
  }));
}

} // namespace fh
