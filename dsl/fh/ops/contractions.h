// Sums of products: matmul, einsum and attention. 16-bit floats are widened, so results are f32 or f64.
#pragma once

#include "fh/ops/quantized.h"
#include "fh/ops/reductions.h"

namespace fh {

/// The primitive: [batch..., rows..., K] with [batch..., N, K] gives [batch..., rows..., N].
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

/// As in NumPy: the leading axes broadcast, and a vector stands for a row on the left or a column on the
/// right.
constexpr Tensor matmul(const Operand& a, const Tensor& b) {
  const Attribution here(a);
  require(a.rank() > 0 && b.rank() > 0 && a.extent(-1) == b.extent(b.rank() == 1 ? 0 : -2),
          "matmul: ", a.type(), " and ", b.type(), " do not meet in their inner extent");
  if (b.rank() == 1) return squeeze(contract(a, unsqueeze(b, 0)), -1);
  if (b.rank() == 2) return contract(a, swap_axes(b, 0, 1));
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  const auto leading = [](const Tensor& x) { return Type{x.dtype(), subshape(x.shape(), 0, x.rank() - 2)}; };
  const Shape batch = detail::common_shape("matmul's batch axes", leading(a), leading(b));
  const auto batched = [&](const Tensor& x) {
    return broadcast(x, joined(batch, {x.extent(-2), x.extent(-1)}));
  };
  return contract(batched(a), swap_axes(batched(b), -1, -2));
}

namespace detail {

/// A tensor whose axes are named by letters.
struct Lettered {
  // As a const aggregate, GCC 12 would not build it in a constant expression.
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

  /// The axes in the given order; the others are summed away.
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

constexpr void require_distinct_letters(std::string_view equation, std::string_view letters) {
  for (const char letter : letters)
    require(((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) &&
                letters.find(letter) == letters.rfind(letter),
            "einsum: in \"", equation, "\", \"", letters, "\" is not a list of distinct letters");
}

} // namespace detail

/// Einstein summation of two tensors, such as "bij,bjk->bik".
constexpr Tensor einsum(std::string_view equation, const Operand& a, const Tensor& b) {
  const Attribution here(a);
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  require(comma < arrow && arrow != std::string_view::npos, "einsum: \"", equation,
          R"(" is not of the form "ij,jk->ik")");
  const detail::Lettered left{a, equation.substr(0, comma)};
  const detail::Lettered right{b, equation.substr(comma + 1, arrow - comma - 1)};
  const detail::Lettered result{{}, equation.substr(arrow + 2)};
  for (const detail::Lettered* side : {&left, &right, &result}) {
    detail::require_distinct_letters(equation, side->letters.view());
    if (side != &result)
      require(std::ssize(side->letters.view()) == side->tensor.rank(), "einsum: \"", side->letters,
              "\" does not name the axes of ", side->tensor.type());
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
    require(a.extent(left.axis(letter)) == b.extent(right.axis(letter)), "einsum: in \"", equation, "\", ",
            a.type(), " and ", b.type(), " differ in ", letter);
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

struct Attention {
  /// The queries are the last T of the S positions, and each sees no later one.
  bool causal = false;
  /// If not 0, a causal query sees only this many positions, its own included.
  int64_t window = 0;
  /// Broadcasts to [batch..., heads, T, S]: bool to choose the visible keys, or a float to add to the scores.
  Tensor mask = {};
  /// Multiplies the scores; by default 1 / sqrt(D).
  std::optional<double> scale = {};
};

/// Queries [batch..., T, heads, D], keys [batch..., S, groups, D] and values [batch..., S, groups, E]
/// give [batch..., T, heads, E]. A query that sees no key gives zeros.
constexpr Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                           const Attention& options = {}) {
  const Attribution here(queries);
  List<Tensor> operands = {queries, keys, values};
  for (Tensor& operand : operands) operand = convert(operand, widened(operand.dtype()));
  const auto result_type = [&](const Type* mask) {
    return rules::attention(operands[0].type(), operands[1].type(), operands[2].type(), mask, options.causal,
                            options.window);
  };
  Type type = result_type(nullptr);
  if (options.mask.is_set()) {
    const Shape scores = joined(subshape(queries.shape(), 0, queries.rank() - 3),
                                {queries.extent(-2), queries.extent(-3), keys.extent(-3)});
    operands.push_back(broadcast(convert(options.mask, widened(options.mask.dtype())), scores));
    const Type mask = operands.back().type();
    type = result_type(&mask);
  }
  Text attributes = detail::spell_all("window = ", options.window, options.causal ? ", causal" : "");
  if (options.scale) attributes << ", scale = " << detail::spell(*options.scale);
  return detail::add_node(queries.graph(), "attention", type, operands, attributes);
}

} // namespace fh
