// Parameters and state, which a model declares by name.
#pragma once

#include "fh/model/declarations.h"
#include "fh/ops/elementwise.h"
#include "fh/ops/quantized.h"

namespace fh {

/// State outlives a call, and starts as zeros. Used as a tensor, it gives its value from before the call.
struct State : Tensor {
  Text name;
};

/// Refers to a parameter in the type in which it is stored.
struct Parameter : State {};
using Parameters = List<Parameter>;

/// Whether the setting "quantize" applies to a parameter. One that a checkpoint holds quantized stays so.
enum class Quantizing : uint8_t { if_matrix, as_stack, never };

/// A scope is a prefix of names, such as "model.layers.3".
class Scope {
public:
  constexpr Scope(detail::Declarations& model, Text path) : model_(&model), path_(std::move(path)) {}

  constexpr Scope operator/(const Text& name) const { return {*model_, full_name(name)}; }
  constexpr Scope operator/(int64_t number) const { return *this / text(number); }

  constexpr Graph& graph() const { return model_->graph; }
  constexpr const Text& path() const { return path_; }
  constexpr Scope root() const { return {*model_, {}}; }

  constexpr bool in_checkpoint(const Text& name) const {
    return model_->settings.stored_type(full_name(name)) != nullptr;
  }

  /// Declares a parameter, and reads it as `dtype` however it is stored. Asking for the name again shares it.
  constexpr Tensor parameter(const Text& name, const Shape& shape, const Fill& fill, DType dtype = f32,
                             Site site = Site::current()) const {
    const Attribution here(graph(), site);
    return parameter_kept(Quantizing::if_matrix, name, shape, fill, dtype, site);
  }

  /// Does the same for a stack of matrices [experts, N, K], or for a matrix that must stay exact.
  constexpr Tensor parameter_kept(Quantizing quantizing, const Text& name, const Shape& shape,
                                  const Fill& fill, DType dtype = f32, Site site = Site::current()) const {
    const Attribution here(graph(), site);
    const Text full = full_name(name);
    if (!std::is_constant_evaluated() && is_float(dtype))
      if (const Tensor matrix = quantized_parameter(full, shape, fill, quantizing); matrix.is_set())
        return convert(reshape(matrix, shape), dtype);
    DType stored = dtype == f32 ? model_->storage : dtype;
    if (const Text* found = model_->settings.stored_type(full)) {
      const std::optional<DType> known = dtype_named(found->view());
      require(known && is_float(*known) == is_float(dtype), "the checkpoint stores '", full, "' as ", *found,
              ", which cannot be read as ", dtype);
      stored = known.value_or(stored);
    }
    if (model_->trains_all() && is_float(dtype) && byte_width(stored) < byte_width(dtype)) stored = dtype;
    return convert(variable(full, {stored, shape}, fill), dtype);
  }

  constexpr const Adapters& adapters() const { return model_->adapters; }

  /// Tells whether one of the adapters' targets names this scope's layer.
  constexpr bool is_targeted(Adapting adapting) const {
    if (adapters().rank == 0) return false;
    const Text own = text('.', path_);
    const Text in_gguf = text('.', model_->settings.gguf().place_of(path_).gguf_scope);
    bool is_named = false;
    for (const Text& target : adapters().targets) {
      const Text end = text('.', target);
      if (!own.view().ends_with(end.view()) && !in_gguf.view().ends_with(end.view()) &&
          (target.view() != Adapters::all_linear || adapting != Adapting::among_all))
        continue;
      model_->met_targets.set(target, true);
      is_named = true;
    }
    return is_named;
  }

  /// Declares an f32 parameter that a checkpoint may lack. Once a model has adapters, they alone are trained.
  constexpr Tensor adapter(const Text& name, const Shape& shape, const Fill& fill,
                           Site site = Site::current()) const {
    const Attribution here(graph(), site);
    const Tensor value = variable(full_name(name), {f32, shape}, fill);
    model_->variables[*model_->variable_index.find(full_name(name))].is_adapter = true;
    return value;
  }

  /// Leaves the parameters that this scope holds so far out of Model::parameters, so no optimizer trains or
  /// decays them. An entry may still write them.
  constexpr void freeze(Site site = Site::current()) const {
    const Attribution here(graph(), site);
    const Text prefix = full_name("");
    bool found = false;
    for (detail::Variable& variable : model_->variables) {
      if (!variable.fill || (variable.name != path_ && !variable.name.view().starts_with(prefix.view())))
        continue;
      variable.is_frozen = found = true;
    }
    require(found, "freeze: no parameter is named '", path_, "' or lies under it");
  }

  /// Gives a parameter that is declared already other initial values.
  constexpr void refill(const Text& name, const Fill& fill, Site site = Site::current()) const {
    const Attribution here(graph(), site);
    const size_t* index = model_->variable_index.find(full_name(name));
    require(index != nullptr && model_->variables[*index].fill.has_value(), "refill: no parameter is named '",
            full_name(name), "'");
    model_->variables[*index].fill = fill;
  }

  constexpr State state(const Text& name, DType dtype, const Shape& shape,
                        Site site = Site::current()) const {
    const Attribution here(graph(), site);
    return {variable(full_name(name), {dtype, shape}, std::nullopt), full_name(name)};
  }

private:
  constexpr Text full_name(const Text& name) const { return text(path_, path_.empty() ? "" : ".", name); }

  /// Returns the parameter's format in the checkpoint, or else the one that the setting "quantize" asks for.
  std::optional<Format> format_of(const Text& name, const Axes& shape, Quantizing quantizing) const {
    Settings& settings = model_->settings;
    const List<Format> known = joined(model_->own_formats, formats::writable());
    const Format* wanted = formats::named(settings.string("quantize", "").view(), known);
    if (settings.has("quantize") && wanted == nullptr) {
      List<Text> names;
      for (const Format& format : known) names.push_back(format.name);
      require(false, "there is no format '", settings.string("quantize"), "' to quantize to; there are ",
              names);
    }
    if (const Text* stored = settings.stored_type(name); stored != nullptr && shape.size() >= 2)
      if (const Format* format = formats::named(stored->view())) return *format;
    // A narrow matrix would grow, and one that is trained has to stay exact.
    const size_t rank = quantizing == Quantizing::as_stack ? 3 : 2;
    if (wanted == nullptr || quantizing == Quantizing::never || shape.size() != rank || shape[0] == 0 ||
        shape.back() < Format::unit || model_->trains_all() || settings.stays_plain(name))
      return std::nullopt;
    // A format with one scale for each channel would give a whole expert only one.
    return formats::fitting(rank == 3 && wanted->has_header() ? formats::q8_0() : *wanted, shape.back());
  }

  /// Returns an unset tensor if the parameter is not quantized.
  Tensor quantized_parameter(const Text& name, const Shape& shape, const Fill& fill,
                             Quantizing quantizing) const {
    graph().rounds_activations = model_->settings.flag("quantize_activations", graph().rounds_activations);
    Axes extents;
    for (const Dim& extent : shape) extents.push_back(extent.max());
    const std::optional<Format> format = format_of(name, extents, quantizing);
    if (!format) return {};
    const int64_t row_length = format->row_length(extents);
    require(format->divides(row_length), "'", name, "' is declared with the shape ", shape, ", which the ",
            format->name, " in the checkpoint cannot have");
    const Tensor rows =
        variable(name, {i8, {element_count(shape) / row_length, format->row_bytes(row_length)}}, fill);
    detail::Variable& declared = model_->variables[*model_->variable_index.find(name)];
    declared.format = formats::spell(*format);
    declared.shape = extents;
    return dequantize(rows, *format, row_length);
  }

  constexpr Tensor variable(const Text& name, const Type& type, const std::optional<Fill>& fill) const {
    if (const size_t* index = model_->variable_index.find(name)) {
      const detail::Variable& known = model_->variables[*index];
      require(known.fill.has_value() == fill.has_value(), "'", name, "' names both a parameter and state");
      require(known.value.type() == type, "'", name, "' is declared as ", type, ", but was ",
              known.value.type());
      return known.value;
    }
    require(!name.empty(), "a parameter or state has no name");
    for (const Dim& extent : type.shape)
      require(extent.is_static(), "'", name, "' is declared as ", type, ", but its shape must be fixed");
    const Tensor value = detail::add_node(graph(), "read", type, {}, {}, text('@', detail::quoted(name)));
    model_->variable_index.set(name, model_->variables.size());
    model_->variables.push_back({{name, value, graph().nodes.back().site}, fill});
    return value;
  }

  detail::Declarations* model_;
  Text path_;
};

} // namespace fh
