// A model: entries that share named parameters and named state.
#pragma once

#include "fh/model/scope.h"

namespace fh {

/// An entry is a function that the compiled program offers.
class Entry {
public:
  constexpr Entry(detail::Declarations& model, size_t index) : model_(&model), index_(index) {}

  constexpr Tensor input(const Text& name, DType dtype, const Shape& shape,
                         Site site = Site::current()) const {
    const Attribution here(model_->graph, site);
    return add_input(name, {dtype, shape}, {}, site);
  }

  /// Declares an input that is all zeros for a caller who leaves it out.
  constexpr Tensor optional_input(const Text& name, DType dtype, const Shape& shape,
                                  Site site = Site::current()) const {
    const Attribution here(model_->graph, site);
    return add_input(name, {dtype, shape}, "fh.optional", site);
  }

  constexpr void output(const Text& name, const Operand& value) const {
    const Attribution here(model_->graph, value.site);
    require(&value.graph() == &model_->graph, "the output '", name, "' belongs to a different model");
    detail::require_usable(model_->graph, value, "output");
    detail::add_named(body().outputs, {name, value, value.site}, "output");
    if (const auto annotate = model_->graph.annotate) annotate("output", body().outputs.back().attributes);
  }

  /// Gives state or a parameter its value for later calls. Within this call it still reads as before.
  constexpr void write(const State& state, const Operand& value) const {
    const Attribution here(model_->graph, value.site);
    require(&value.graph() == &model_->graph, "write: the new value belongs to a different model");
    detail::require_usable(model_->graph, value, "write");
    require(state.type() == value.type(), "write: the state '", state.name, "' is ", state.type(),
            ", but its new value is ", value.type());
    for (const detail::Named& write : body().writes)
      require(write.name != state.name, "write: the entry '", body().name, "' writes '", state.name,
              "' twice; if an optimizer is one of the writers, freeze the parameter before `grad`");
    body().writes.push_back({state.name, guarded(value, state), value.site});
  }

  /// Writes a parameter, given as Scope::parameter returned it. The value is rounded to the stored type. A
  /// frozen parameter that is written, such as a running mean, is saved in checkpoints, and optimizers leave
  /// it alone.
  constexpr void write(const Tensor& parameter, const Operand& value) const {
    const Attribution here(model_->graph, value.site);
    require(&parameter.graph() == &model_->graph, "write: the parameter belongs to a different model");
    const Node& node = model_->graph.nodes[parameter.id()];
    const int64_t read = node.op == "convert" ? node.operands[0] : parameter.id();
    const detail::Variable* found = nullptr;
    for (const detail::Variable& variable : model_->variables)
      if (variable.value.id() == read) found = &variable;
    require(found != nullptr,
            "write: only state and parameters that are not quantized can be written, but this ",
            parameter.type(), " is computed");
    require(parameter.type() == value.type(), "write: '", found->name, "' is ", parameter.type(),
            ", but its new value is ", value.type());
    write(State{found->value, found->name}, convert(value, found->value.dtype()));
  }

  /// Makes a call in which `condition` is false change no state. That covers all the entry's writes, whether
  /// they come before this or after it.
  constexpr void write_only_if(const Operand& condition) const {
    const Attribution here(model_->graph, condition.site);
    require(condition.type() == Type{boolean, {}},
            "write_only_if: the condition must be one boolean, but is ", condition.type());
    require(!body().condition.is_set(), "the entry '", body().name,
            "' has a condition on its writes already; an optimizer sets one");
    body().condition = condition;
    for (detail::Named& write : body().writes)
      write.value = guarded(write.value, model_->variables[*model_->variable_index.find(write.name)].value);
  }

  /// Makes the entry a step of training: see fh/train/optimizers.h.
  template <typename Optimizer, typename Gradients>
  constexpr void apply(const Optimizer& optimizer, const Gradients& gradients,
                       Site site = Site::current()) const {
    const Attribution here(model_->graph, site);
    optimizer.step(*this, Scope(*model_, "training"), gradients);
  }

private:
  constexpr detail::EntryBody& body() const { return model_->entries[index_]; }

  constexpr Tensor add_input(const Text& name, const Type& type, const Text& attributes, Site site) const {
    const Tensor value = detail::add_node(model_->graph, "input", type, {}, attributes, detail::quoted(name));
    detail::add_named(body().inputs, {name, value, site}, "input");
    return value;
  }

  constexpr Tensor guarded(const Tensor& value, const Tensor& old) const {
    if (!body().condition.is_set() || value.id() == old.id()) return value;
    return where(body().condition, value, old);
  }

  detail::Declarations* model_;
  size_t index_;
};

struct Bounds {
  int64_t min = 1;
  int64_t max = 1;
};

class Model {
public:
  constexpr Settings& settings() { return model_.settings; }
  constexpr Scope root() { return {model_, {}}; }

  /// Chooses the type in which f32 parameters are stored when no checkpoint gives one.
  constexpr void store_parameters_as(DType dtype) { model_.storage = dtype; }

  /// Stores the parameters that follow in the type that they are read as, even if a checkpoint has them in a
  /// narrower one. Training needs this, since small steps are lost in 16 bits.
  constexpr void widen_parameters() { model_.widens_parameters = true; }

  /// Gives the linear layers that follow these adapters, and freezes all else.
  constexpr void adapt(const Adapters& adapters) { model_.adapters = adapters; }

  /// Offers a format of the model's own to `--quantize`. Call it before the parameters are declared.
  constexpr void add_format(const Format& format, Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    rules::require_valid(format);
    detail::add_named(model_.own_formats, format, "format");
  }

  /// Makes the contractions that follow read quantized matrices as floats, which is exact and slow.
  constexpr void keep_activations_exact() { model_.graph.rounds_activations = false; }

  /// Returns the float parameters that are declared so far and neither frozen nor quantized, in order.
  constexpr Parameters parameters() const {
    Parameters found;
    for (const detail::Variable& variable : model_.variables)
      if (variable.fill && !variable.is_frozen && is_float(variable.value.dtype()) &&
          (variable.is_adapter || model_.adapters.rank == 0))
        found.push_back({{variable.value, variable.name}});
    return found;
  }

  /// Declares a size that each call chooses. Memory is planned for `max`, so keep it modest.
  constexpr Dim dim(const Text& name, Bounds bounds, Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    constexpr std::string_view allowed = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    require(!name.empty() && name.view()[0] > '9' &&
                name.view().find_first_not_of(allowed) == std::string_view::npos,
            "the size '", name, "' must be named like a C++ variable");
    require(bounds.min >= 0 && bounds.min <= bounds.max, "the size '", name, "' cannot range from ",
            bounds.min, " to ", bounds.max);
    require(bounds.max <= rules::max_extent, "the size '", name, "' has the bound ", bounds.max,
            ", over the limit of ", rules::max_extent);
    const Symbol symbol{name, bounds.min, bounds.max};
    if (std::find(model_.symbols.begin(), model_.symbols.end(), symbol) == model_.symbols.end())
      detail::add_named(model_.symbols, symbol, "size");
    return Dim(symbol);
  }

  constexpr Entry entry(const Text& name, Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    detail::add_named(model_.entries, {name, site, {}, {}, {}}, "entry");
    return {model_, model_.entries.size() - 1};
  }

  constexpr Tensor full(const Shape& shape, const Literal& value, DType dtype = f32,
                        Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    return broadcast(detail::constant(model_.graph, value, dtype), shape);
  }

  /// Makes a vector of numbers, from a list in braces or from any container. They are compiled into the code.
  template <typename Numbers = std::initializer_list<Literal>>
  constexpr Tensor constants(const Numbers& values, DType dtype = f32, Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    return detail::dense(model_.graph, values, dtype);
  }

  /// Returns the i32 numbers begin, begin + 1, ... below `end`.
  constexpr Tensor range(const Dim& begin, const Dim& end, Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    for (const Dim& number : {begin, end - 1}) require_i32(number, "begin at 0, and add an offset in i64");
    return detail::iota(model_.graph, end - begin) + scalar(begin);
  }

  /// Turns a size into a tensor of one number.
  constexpr Tensor scalar(const Dim& size, DType dtype = i32, Site site = Site::current()) {
    const Attribution here(model_.graph, site);
    if (dtype == i32) require_i32(size, "ask for i64 or a float");
    return convert(detail::size(model_.graph, size), dtype);
  }

  constexpr detail::Declarations& declarations() { return model_; }

private:
  static constexpr void require_i32(const Dim& size, std::string_view remedy) {
    require(size.min() >= INT32_MIN && size.max() <= INT32_MAX, size, " may not fit in i32; ", remedy);
  }

  detail::Declarations model_;
};

/// In a static_assert, this builds the model while the C++ compiler runs, so a shape error is a C++ error.
template <typename Define, typename... Arguments>
constexpr bool well_formed(Define define, const Arguments&... arguments) {
  Model model;
  define(model, arguments...);
  detail::require_complete(model.declarations());
  return true;
}

} // namespace fh
