// A case of the op list: a small model with seeded inputs, and the calls to make on it.
#pragma once

#include "compiler/reference/array.h"

#include <fh/fh.h>

#include <functional>

namespace fh::test {

using fhc::reference::Array;
using fhc::reference::Arrays;
using fhc::reference::Number;
using fhc::reference::Sizes;

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline Dim up_to(const Text& name, int64_t max, int64_t min = 1) { return Dim(Symbol{name, min, max}); }

struct Input {
  /// Uniform: floats in [-2, 2), integers in [-100, 100).
  Input(DType dtype, const Shape& shape);

  Type type;
  /// The element at a row-major position, given a random number in [0, 1).
  std::function<Literal(int64_t position, double random)> element;
};

/// Uniform in [low, high).
Input between(Input input, double low, double high);
/// These values, over and over.
Input cycling(Input input, std::vector<Literal> values);
/// Puts `value` at the positions that `chosen` picks.
Input spoiled(Input input, Literal value, std::function<bool(int64_t)> chosen);
/// A vector of the values at which ops on this type tend to go wrong.
Input edges(DType dtype);

/// For a body that needs more than its inputs. As a scope it is the model's root.
struct Net : Scope {
  Model& model;
  Entry entry;
};

/// Takes a Tensor for each input, after a `const Net&` if it likes, and returns a Tensor or Tensors.
class Body {
public:
  template <typename Lambda>
  Body(const Lambda& lambda)
      : call_([lambda = lambda](const Net& net, const Tensors& inputs) {
          return with_inputs(lambda, net, inputs);
        }) {}

  Tensors operator()(const Net& net, const Tensors& inputs) const { return call_(net, inputs); }

private:
  template <typename Lambda, typename... Taken>
  static Tensors with_inputs(const Lambda& lambda, const Net& net, const Tensors& inputs, Taken... taken) {
    if constexpr (std::is_invocable_v<Lambda, Taken...>) {
      return {lambda(taken...)};
    } else if constexpr (std::is_invocable_v<Lambda, const Net&, Taken...>) {
      return {lambda(net, taken...)};
    } else {
      require(sizeof...(taken) < inputs.size(), "the body takes more tensors than the case has inputs");
      return with_inputs(lambda, net, inputs, taken..., inputs[sizeof...(taken)]);
    }
  }

  std::function<Tensors(const Net&, const Tensors&)> call_;
};

/// How near floats must come to the reference. Integers must always be equal.
enum class Match : uint8_t {
  together, ///< each within the tolerance of its own size plus that of a typical element
  each,     ///< each within the tolerance of its own size
  exact,    ///< the reference rounded to the type, with the sign of a zero
  gradient, ///< as `together`, for sums that cancel: see `mismatch`
};

struct Options {
  Match match = Match::together;
  DType storage = f32; ///< of the parameters
  /// The sizes of each call, with state carried from one to the next. By default they are the lower
  /// bounds, 1, an odd number and the upper bounds.
  std::vector<Sizes> calls;
  /// Moves every second output and write to the entry "other", which is called before each call of "main".
  /// The two then share parameters and state, and may want them in different layouts.
  bool has_two_entries = false;
};

struct Case {
  std::string name;
  std::vector<Input> inputs;
  Body body;
  Options options = {};
};

/// One call for each of these values of a size.
std::vector<Sizes> each_of(const std::string& size, const std::vector<int64_t>& values);

/// What the entry "main" returns.
enum class Form : uint8_t {
  results,
  /// Of the sum of each float result or new state NAME times the further input "weight.NAME". There is a
  /// "d.NAME" for each float input and parameter.
  gradients,
};

/// A case as a model and its data. The entry "main" runs the body, and names inputs and outputs by their
/// numbers. If there is state, the entry "state" returns all of it.
struct Instance {
  explicit Instance(const Case& source, Form form = Form::results);

  struct Call {
    Sizes sizes;
    Arrays inputs;
    std::string entry = "main";
  };

  std::string text; ///< in the fh dialect
  Arrays parameters;
  std::vector<Call> calls;
  bool has_state = false;
  std::vector<std::string> variables; ///< whose gradients it returns
};

void replace_all(std::string& text, std::string_view old, std::string_view replacement);

/// The same with every float in f64.
Instance in_f64(Instance instance);

} // namespace fh::test
