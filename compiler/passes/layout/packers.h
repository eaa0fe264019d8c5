// The entries that bring parameters into the layout in which they are stored.
#pragma once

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

class Packers {
public:
  explicit Packers(ModuleOp module) : module_(module) {}

  /// Has the parameter stored as `body` makes it, and returns that type. `job` must say all that `body` does:
  /// parameters with one type and one job share a packer, and it enters the signature of the packed weights.
  TensorType pack(ParameterOp parameter, const fh::Text& job,
                  function_ref<Value(GraphBuilder&, Value)> body) {
    const std::string name(fh::text(type_of(parameter.getType()), ' ', job).view());
    EntryOp& packer = packers_[name];
    if (!packer) {
      OpBuilder builder = OpBuilder::atBlockEnd(module_.getBody());
      const mlir::Location location = parameter.getLoc();
      packer = EntryOp::create(builder, location, name);
      packer.setPacker(true);
      builder.setInsertionPointToEnd(packer.getBody());
      GraphBuilder graph(builder, location);
      const Value plain = InputOp::create(builder, location, parameter.getType(), "plain", PlaceAttr());
      OutputOp::create(builder, location, "packed", body(graph, plain));
    }
    const TensorType packed = cast<OutputOp>(packer.getBody()->back()).getValue().getType();
    parameter.setPacker(packer.getName());
    parameter.setPacked(packed);
    return packed;
  }

private:
  ModuleOp module_;
  std::map<std::string, EntryOp> packers_;
};

} // namespace fhc
