// The entries that bring parameters into the layout in which they are stored.
#pragma once

#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"

#include <map>

namespace fhc {

/// Rearranges [N, K] to [panels, K, panel_width], which `fh.unpack` undoes.
inline Value to_panels(GraphBuilder& graph, Value matrix, int64_t panel_width) {
  const fh::Type& type = type_of(matrix);
  const Dim panels = ceil_div(type.extent(0), panel_width);
  if (const Dim padding = (panels * panel_width) - type.extent(0); padding != 0)
    matrix = graph.concat({matrix, graph.zeros(type.with_extent(0, padding))}, 0);
  return graph.transpose(graph.reshape(matrix, {panels, panel_width, type.extent(1)}), {0, 2, 1});
}

/// Whether a batch of matrices [..., N, K] can be packed as one, so that each begins at a panel of its own.
inline bool fills_panels(const fh::Type& batch, const OperandStorage& storage, int64_t panel_width) {
  return panel_width > 1 && batch.extent(-2).value() % panel_width == 0 &&
         (storage.layout == OperandLayout::row_major || storage.layout == OperandLayout::transposed);
}

/// Does for the parameters that `fold_weights` has made what `pack_weights` does for the model's own.
void pack_folded_weights(ModuleOp module, int64_t panel_width);

class Packers {
public:
  explicit Packers(ModuleOp module) : module_(module) {}

  /// Has the parameter stored as `body` makes it, and returns that type. `job` must say all that `body` does:
  /// parameters with one type and one job share a packer, and it enters the signature of the packed weights.
  /// A folded parameter gets a packer that folds first.
  TensorType pack(ParameterOp parameter, const fh::Text& job,
                  function_ref<Value(GraphBuilder&, Value)> body) {
    const fh::Text source = parameter.getSources() ? fh::Text(std::string_view(*parameter.getPacker()))
                                                   : fh::text(type_of(parameter.getType()));
    const std::string name(fh::text(source, ' ', job).view());
    EntryOp& packer = packers_[name];
    if (!packer) {
      packer = parameter.getSources() ? clone_entry(entry_named(*parameter.getPacker()), name)
                                      : identity(parameter, name);
      auto output = cast<OutputOp>(packer.getBody()->back());
      OpBuilder builder(output);
      GraphBuilder graph(builder, parameter.getLoc());
      output.getValueMutable().set(body(graph, output.getValue()));
    }
    const TensorType packed = cast<OutputOp>(packer.getBody()->back()).getValue().getType();
    parameter.setPacker(packer.getName());
    parameter.setPacked(packed);
    return packed;
  }

private:
  EntryOp entry_named(StringRef name) {
    return *llvm::find_if(module_.getOps<EntryOp>(),
                          [&](EntryOp entry) { return entry.getPacker() && entry.getName() == name; });
  }

  EntryOp identity(ParameterOp parameter, StringRef name) {
    const mlir::Location location = parameter.getLoc();
    OpBuilder builder = begin_entry(module_, location, name);
    OutputOp::create(builder, location, "packed",
                     InputOp::create(builder, location, parameter.getType(), "plain", PlaceAttr()));
    auto packer = cast<EntryOp>(builder.getBlock()->getParentOp());
    packer.setPacker(true);
    return packer;
  }

  ModuleOp module_;
  std::map<std::string, EntryOp> packers_;
};

} // namespace fhc
