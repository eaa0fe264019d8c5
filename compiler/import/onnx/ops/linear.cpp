// Sums of products.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

/// Integers are multiplied as f64, which is exact for results below 2^53.
Tensor summable(const Call& c, int64_t input) {
  return is_real(c.element(input)) ? c[input] : convert(c[input], f64);
}

Tensor times_second(const Call& c, const Tensor& x, bool is_transposed) {
  if (const QuantizedWeight& weight = c.value(1).quantized; weight.scale.is_set())
    return times_quantized(x, weight);
  return is_transposed ? contract(x, summable(c, 1)) : matmul(x, summable(c, 1));
}

Tensor gemm(const Call& c) {
  require(c[0].rank() == 2 && c[1].rank() == 2, "its operands must be matrices");
  const Tensor a = c.flag("transA") ? swap_axes(summable(c, 0), 0, 1) : summable(c, 0);
  const Tensor product = times_second(c, a, c.flag("transB")) * c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  return c.has(2) && beta != 0 ? product + (summable(c, 2) * beta) : product;
}

/// This is an operand of an Einsum, with its part of the equation.
struct Term {
  Tensor tensor;
  std::string letters;

  /// Letters after an ellipsis count from the end.
  int64_t axis(size_t place) const {
    return static_cast<int64_t>(place) - (letters.find('.') < place ? std::ssize(letters) : 0);
  }

  /// A letter that stands twice takes the diagonal.
  void take_diagonals() {
    for (size_t place = letters.size(); place-- > 0;) {
      const size_t first = letters.find(letters[place]);
      if (first == place || letters[place] == '.') continue;
      require(tensor.extent(axis(first)) == tensor.extent(axis(place)), tensor.type(), " has no diagonal");
      tensor = sum(where(positions(tensor, axis(first)) == positions(tensor, axis(place)), tensor, 0),
                   axis(place));
      letters.erase(place, 1);
    }
  }
};

/// Gives the letters of `text` that `is_kept` picks, each once and in order, after an ellipsis if it has one.
std::string letters_among(const std::string& text, const auto& is_kept) {
  std::string kept = text.find('.') != std::string::npos ? "..." : "";
  for (const char letter : std::set(text.begin(), text.end()))
    if (letter != '.' && letter != ',' && is_kept(letter)) kept += letter;
  return kept;
}

Tensor einsum_op(const Call& c) {
  const AttributeProto* given = c.attribute("equation");
  require(given != nullptr && given->strings.size() == 1, "it lacks an equation");
  std::string equation = given->strings[0];
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow);
  require(std::ranges::count(rest, ',') + 1 == c.input_count(),
          "its equation must have a term for each input");
  const std::string result =
      arrow != std::string::npos
          ? equation.substr(arrow + 2)
          : letters_among(rest, [&](char letter) { return std::ranges::count(rest, letter) == 1; });
  const auto next_term = [&](int64_t input) {
    Term term{summable(c, input), rest.substr(0, rest.find(','))};
    rest.erase(0, term.letters.size() + 1);
    term.take_diagonals();
    return term;
  };
  Term product = next_term(0);
  if (c.input_count() == 1)
    return einsum(product.letters + ",->" + result, product.tensor,
                  c.model().full({}, 1, product.tensor.dtype()));
  for (int64_t input = 1; input < c.input_count(); ++input) {
    const Term term = next_term(input);
    const std::string both = product.letters + "," + term.letters;
    const auto is_needed = [&](char letter) { return (rest + result).find(letter) != std::string::npos; };
    const std::string kept = input + 1 == c.input_count() ? result : letters_among(both, is_needed);
    product = {einsum(text(both, "->", kept).view(), product.tensor, term.tensor), kept};
  }
  return product.tensor;
}

} // namespace

Definitions linear_ops() {
  return {
      {"Einsum", einsum_op},
      {"Gemm", gemm},
      {"MatMul", [](const Call& c) { return times_second(c, summable(c, 0), false); }},
  };
}

} // namespace fh::onnx
