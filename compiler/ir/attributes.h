// Typed access to the dialect's discardable attributes, which dialect.td declares and describes:
// `attrs::weight_bytes.of(module).getInt()`.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc::attrs {

template <typename Helper>
struct Discardable {
  /// Gives null if the op lacks the attribute.
  auto of(Operation* op) const { return Helper(op->getContext()).getAttr(op); }
  bool is_on(Operation* op) const { return Helper(op->getContext()).isAttrPresent(op); }
  void set(Operation* op, auto value) const { Helper(op->getContext()).setAttr(op, value); }
  /// Sets an attribute that has no value.
  void mark(Operation* op) const { set(op, mlir::UnitAttr::get(op->getContext())); }
};

inline constexpr Discardable<FhDialect::SettingsAttrHelper> settings;
inline constexpr Discardable<FhDialect::TensorRulesAttrHelper> tensor_rules;
inline constexpr Discardable<FhDialect::GgufMetadataAttrHelper> gguf_metadata;
inline constexpr Discardable<FhDialect::GgufNamesAttrHelper> gguf_names;
inline constexpr Discardable<FhDialect::GgufSuppliedAttrHelper> gguf_supplied;
inline constexpr Discardable<FhDialect::BuiltSettingsAttrHelper> built_settings;
inline constexpr Discardable<FhDialect::OptionsAttrHelper> options;
inline constexpr Discardable<FhDialect::GpuAttrHelper> gpu;
inline constexpr Discardable<FhDialect::ExplainAttrHelper> explain;
inline constexpr Discardable<FhDialect::WeightBytesAttrHelper> weight_bytes;
inline constexpr Discardable<FhDialect::UnfoldedBytesAttrHelper> unfolded_bytes;
inline constexpr Discardable<FhDialect::StateBytesAttrHelper> state_bytes;
inline constexpr Discardable<FhDialect::SlotsAttrHelper> slots;
inline constexpr Discardable<FhDialect::SlotBytesAttrHelper> slot_bytes;
inline constexpr Discardable<FhDialect::CallStackAttrHelper> call_stack;
inline constexpr Discardable<FhDialect::CountsDrawsAttrHelper> counts_draws;
inline constexpr Discardable<FhDialect::CountsLabelsAttrHelper> counts_labels;
inline constexpr Discardable<FhDialect::OptionalAttrHelper> optional;
inline constexpr Discardable<FhDialect::ElementAttrHelper> element;
inline constexpr Discardable<FhDialect::WaveAttrHelper> wave;
inline constexpr Discardable<FhDialect::FusedWithPreviousAttrHelper> fused_with_previous;
inline constexpr Discardable<FhDialect::PersistentAttrHelper> persistent;
inline constexpr Discardable<FhDialect::VariableAttrHelper> variable;
inline constexpr Discardable<FhDialect::HeldAttrHelper> held;
inline constexpr Discardable<FhDialect::WatchesIndicesAttrHelper> watches_indices;

} // namespace fhc::attrs
