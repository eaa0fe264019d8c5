// A graph while a recipe is played into the DSL: the choices, the pool of values, and ways to get an operand.
#pragma once

#include "tests/random/recipe.h"

namespace fh::test {

/// C++ leaves open in which order arguments are evaluated, so no call may have two that make choices.
class Draft {
public:
  /// This is called for each new input, with its spelling in C++.
  using Inputs = std::function<Tensor(const Input&, const std::string&)>;

  Draft(const Net& net, Recipe recipe, Inputs inputs);

  /// Plays the whole recipe, and returns the outputs.
  Tensors play();
  /// Adds the arguments to the pool and plays up to `count` further moves. Returns all that the pool has
  /// gained.
  Tensors play_on(const Tensors& arguments, int64_t count);
  /// Does the same within a scan.
  Tensors play_inner(const Tensors& arguments, int64_t count);
  /// Gives the later moves these values in place of those that `play_inner` made.
  void replace_inner(const Tensors& values);
  const Recipe& played() const { return recipe_; }
  const std::vector<Sizes>& calls() const { return calls_; }
  /// Tells whether a later move took this one's value.
  bool is_used(size_t move) const { return used_[move]; }

  // Choices.

  int64_t below(int64_t limit);
  bool one_in(int64_t count) { return below(count) == count - 1; }
  template <typename Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[below(std::ssize(items))];
  }
  int64_t axis_of(const Tensor& x) { return x.rank() - 1 - below(x.rank()); }
  Axes order_of(int64_t rank);
  DType any_dtype();
  DType float_dtype();

  /// Chooses an extent that keeps a tensor within the graph's budget when it joins the axes `beside`.
  Dim extent(const Shape& beside);
  int64_t fixed_extent(const Shape& beside);
  Shape shape(int64_t rank);

  // Operands.

  /// Takes a value from the pool, mostly a recent one.
  Tensor any();
  /// Gives a value of this type: an input, a parameter, state, a constant, or a value of the pool made to
  /// fit.
  Tensor operand(const Type& type);
  Tensor input(const Type& type);
  Tensor input(const Input& input, const std::string& spelling) {
    asked_.push_back(inputs_(input, spelling));
    return asked_.back();
  }
  Tensor parameter(const Type& type);
  Tensor constants(int64_t count, DType dtype);
  /// Gives an input that is checked, or computed indices that may need clamping.
  Tensor indices(const Shape& shape, const Dim& limit);

  /// Converts, and keeps floats near 1 and integers various.
  static Tensor as(const Tensor& x, DType dtype);
  Tensor as_float(const Tensor& x) const { return is_float(x.dtype()) ? x : as(x, usual_float); }
  Tensor as_wide_float(const Tensor& x) const {
    return as(x, widened(is_float(x.dtype()) ? x.dtype() : usual_float));
  }
  Tensor with_rank(Tensor x, int64_t least, int64_t most = 5);
  Tensor resized(const Tensor& x, int64_t axis, const Dim& length);
  Tensor with_fixed_extent(const Tensor& x, int64_t axis) { return resized(x, axis, x.extent(axis).max()); }
  Tensor fitted(Tensor x, const Type& type);

  Text fresh_name() { return text('v', names_++); }
  /// Adds a value to the pool, beside the move's own.
  void offer(const Tensor& x) { pool_.push_back({x}); }
  /// Makes a value an output, beside the move's own.
  void show(const Tensor& x);
  bool is_outermost() const { return depth_ == 0; }
  void require_outermost() const { require(is_outermost(), "a scan cannot write state"); }
  void require_modest(const Type& type) const;
  /// Lists the float values of the pool, inputs, parameters and state that `x` is computed from.
  Tensors sources_of(const Tensor& x) const;

  const Net& net;
  Dim tokens, batch, past;
  DType usual_float = f32;
  /// A graph never has both. How far a NaN gets is left open in attention's gradient, on a GPU, and in
  /// Winograd's form.
  bool has_nan = false, forbids_nan = false;
  bool has_two_entries = false;

private:
  static constexpr size_t no_move = SIZE_MAX;
  struct Pooled {
    Tensor value;
    size_t move = no_move;
  };

  void play_next();
  Tensor take(size_t place);
  int64_t room_beside(const Shape& shape) const;

  Recipe recipe_;
  Inputs inputs_;
  Tensors asked_; ///< the inputs so far
  std::vector<Sizes> calls_;
  int64_t budget_ = 0; ///< the elements of a tensor
  std::vector<Pooled> pool_;
  std::vector<bool> used_;
  Tensors outputs_;
  size_t next_move_ = 0;
  size_t current_move_ = no_move;
  size_t inner_start_ = 0; ///< where the pool has the values of the last `play_inner`
  Choices* choices_;
  size_t next_choice_ = 0;
  int64_t depth_ = 0;
  int64_t names_ = 0;
};

/// Tells, for each node of the graph, whether a root is computed from it.
std::vector<bool> ancestors_of(const Tensors& roots);

} // namespace fh::test
