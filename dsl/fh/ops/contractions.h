// Sums of products: matmul and einsum. 16-bit floats are widened, so results are f32 or f64.
#pragma once

#include "fh/ops/quantized.h"
#include "fh/ops/reductions.h"

namespace fh {

/// This is the primitive, in which [batch..., rows..., K] with [batch..., N, K] gives [batch..., rows..., N].
/// Against a quantized matrix, each 32 values of `lhs` are first rounded to bytes with one scale; gradients
/// pass as if they were not.
constexpr Tensor contract(const Operand& lhs, const Tensor& rhs) {
  const Attribution here(lhs);
  const Tensor left = convert(lhs, widened(lhs.dtype()));
  const Tensor right = convert(rhs, widened(rhs.dtype()));
  const Type type = rules::contract(left.type(), right.type());
  if (const Tensor matrix = detail::quantized_matrix(right);
      matrix.is_set() && lhs.graph().rounds_activations)
    return detail::add_node(lhs.graph(), "contract", type, {left, matrix}, "compute = #fh.compute<int8>");
  return detail::add_node(lhs.graph(), "contract", type, {left, right});
}

namespace detail {

/// Broadcasts the shapes of two batches of matrices, without their last two axes.
constexpr Shape common_batch(std::string_view op, const Tensor& a, const Tensor& b) {
  const auto leading = [](const Tensor& x) { return Type{x.dtype(), subshape(x.shape(), 0, x.rank() - 2)}; };
  return common_shape(text(op, ": the batch axes").view(), leading(a), leading(b));
}

constexpr Tensor with_batch(const Tensor& matrices, const Shape& batch) {
  return broadcast(matrices, joined(batch, {matrices.extent(-2), matrices.extent(-1)}));
}

} // namespace detail

/// As in NumPy, the leading axes broadcast, and a vector stands for a row on the left or a column on the
/// right.
constexpr Tensor matmul(const Operand& a, const Tensor& b) {
  const Attribution here(a);
  require(a.rank() > 0 && b.rank() > 0 && a.extent(-1) == b.extent(b.rank() == 1 ? 0 : -2),
          "matmul: ", a.type(), " and ", b.type(), " do not meet in their inner extent");
  if (b.rank() == 1) return squeeze(contract(a, unsqueeze(b, 0)), -1);
  if (b.rank() == 2) return contract(a, swap_axes(b, 0, 1));
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  const Shape batch = detail::common_batch("matmul", a, b);
  return contract(detail::with_batch(a, batch), swap_axes(detail::with_batch(b, batch), -1, -2));
}

namespace detail {

/// Names the axes of a tensor by letters. Digits name the axes that an ellipsis stands for.
struct Lettered {
  // This constructor is for GCC 12, which cannot build a const aggregate of this type in a constant
  // expression.
  constexpr Lettered(const Tensor& tensor, Text letters) : tensor(tensor), letters(std::move(letters)) {}

  Tensor tensor;
  Text letters;

  constexpr bool has(char letter) const { return letters.view().find(letter) != std::string_view::npos; }
  constexpr int64_t axis(char letter) const { return static_cast<int64_t>(letters.view().find(letter)); }

  constexpr Shape extents(const Text& which) const {
    Shape shape;
    for (const char letter : which.view()) shape.push_back(tensor.extent(axis(letter)));
    return shape;
  }

  /// Puts the axes that `order` names in that order, and sums over the others.
  constexpr Tensor arranged(const Text& order) const {
    const Lettered wanted{{}, order};
    Tensor result = tensor;
    Axes permutation;
    for (const char letter : order.view()) permutation.push_back(axis(letter));
    for (const char letter : letters.view()) {
      if (wanted.has(letter)) continue;
      result = sum(result, axis(letter), keep_axes);
      permutation.push_back(axis(letter));
    }
    return reshape(transpose(result, permutation), extents(order));
  }
};

inline constexpr std::string_view ellipsis = "...";

/// Checks one term of an equation, and replaces its ellipsis, if it has one, by `count` digits. These count
/// down to 0, so that the operands' axes are aligned at their ends.
constexpr Text expand_term(std::string_view equation, std::string_view term, int64_t count) {
  const size_t dots = term.find(ellipsis);
  Text letters;
  for (size_t i = 0; i < term.size(); ++i) {
    const char letter = term[i];
    if (i == dots) {
      for (int64_t digit = count - 1; digit >= 0; --digit) letters << static_cast<char>('0' + digit);
      i += ellipsis.size() - 1;
      continue;
    }
    require(((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) && term.find(letter) == i,
            "einsum: in \"", equation, "\", \"", term,
            R"(" is not a list of distinct letters with at most one "...")");
    letters << letter;
  }
  return letters;
}

/// Returns the number of axes of `x` that the ellipsis in its term stands for.
constexpr int64_t ellipsis_rank(std::string_view term, const Tensor& x) {
  if (term.find(ellipsis) == std::string_view::npos) return 0;
  return std::max<int64_t>(x.rank() - (std::ssize(term) - std::ssize(ellipsis)), 0);
}

constexpr Lettered lettered_operand(std::string_view equation, std::string_view term, const Tensor& x) {
  Text letters = expand_term(equation, term, ellipsis_rank(term, x));
  require(std::ssize(letters.view()) == x.rank(), "einsum: \"", term, "\" does not name the axes of ",
          x.type());
  return {x, std::move(letters)};
}

/// Broadcasts the axis `digit` of `side` against `other` by dropping it, which spares repeating the elements.
constexpr void drop_if_repeated(Lettered& side, const Lettered& other, char digit) {
  if (!side.has(digit) || !other.has(digit) || side.tensor.extent(side.axis(digit)) != 1 ||
      other.tensor.extent(other.axis(digit)) == 1)
    return;
  const int64_t axis = side.axis(digit);
  side.tensor = squeeze(side.tensor, axis);
  side.letters = text(side.letters.view().substr(0, axis), side.letters.view().substr(axis + 1));
}

} // namespace detail

/// Computes an Einstein summation of two tensors, such as "bij,bjk->bik". As in PyTorch, "..." stands for the
/// axes that have no letter. Those broadcast, and are summed over if the result has no "...".
constexpr Tensor einsum(std::string_view equation, const Operand& a, const Tensor& b) {
  const Attribution here(a);
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  require(comma < arrow && arrow != std::string_view::npos, "einsum: \"", equation,
          R"(" is not of the form "ij,jk->ik")");
  const std::string_view left_term = equation.substr(0, comma);
  const std::string_view right_term = equation.substr(comma + 1, arrow - comma - 1);
  detail::Lettered left = detail::lettered_operand(equation, left_term, a);
  detail::Lettered right = detail::lettered_operand(equation, right_term, b);
  const int64_t unnamed = std::max(detail::ellipsis_rank(left_term, a), detail::ellipsis_rank(right_term, b));
  const detail::Lettered result{{}, detail::expand_term(equation, equation.substr(arrow + 2), unnamed)};
  for (char digit = '0'; digit < '0' + unnamed; ++digit) {
    detail::drop_if_repeated(left, right, digit);
    detail::drop_if_repeated(right, left, digit);
  }

  Text batch;
  Text rows;
  Text columns;
  Text inner;
  for (const char letter : result.letters.view()) {
    require(left.has(letter) || right.has(letter), "einsum: in \"", equation, "\", no operand has ", letter);
    if (left.has(letter))
      (right.has(letter) ? batch : rows) << letter;
    else
      columns << letter;
  }
  for (const char letter : left.letters.view()) {
    if (!right.has(letter)) continue;
    require(left.tensor.extent(left.axis(letter)) == right.tensor.extent(right.axis(letter)), "einsum: in \"",
            equation, "\", ", a.type(), " and ", b.type(), " differ in ",
            letter > '9' ? std::string_view(&letter, 1) : detail::ellipsis);
    if (!result.has(letter)) inner << letter;
  }

  const Dim depth = element_count(left.extents(inner));
  const Shape leading = left.extents(text(batch, rows));
  const Tensor product =
      contract(reshape(left.arranged(text(batch, rows, inner)), joined(leading, {depth})),
               reshape(right.arranged(text(batch, columns, inner)),
                       joined(right.extents(batch), {element_count(right.extents(columns)), depth})));
  const detail::Lettered unordered{reshape(product, joined(leading, right.extents(columns))),
                                   text(batch, rows, columns)};
  return unordered.arranged(result.letters);
}

} // namespace fh
