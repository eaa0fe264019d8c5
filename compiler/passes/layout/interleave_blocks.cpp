// Kernels read a quantized matrix only as interleaved panels. A frozen parameter is stored like that, and any
// other bytes are interleaved where they are used.
#include "compiler/ir/interleaving.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/packers.h"
#include "compiler/passes/passes.h"

namespace fhc {

void interleave_blocks(ModuleOp module, int64_t panel_width) {
  mlir::SymbolTable symbols(module);
  Packers packers(module);
  module.walk([&](DequantizeOp op) {
    const Interleaving layout(format_of(op.getFormat()));
    const auto interleave = [&](GraphBuilder& graph, Value rows) {
      return graph.create<InterleaveOp>(layout.panels(shape_of(op), panel_width), rows, op.getFormat(),
                                        panel_width);
    };
    OpBuilder builder(op);
    GraphBuilder graph(builder, op.getLoc());
    auto read = op.getInput().getDefiningOp<ReadOp>();
    auto parameter = read ? symbols.lookup<ParameterOp>(read.getVariable()) : ParameterOp();
    // Nothing but this op reads a parameter that has a format.
    if (!parameter || !parameter.getFormat()) {
      op.getInputMutable().set(interleave(graph, op.getInput()));
    } else {
      const fh::Text job = fh::text(op.getFormat(), " to interleaved panels of ", panel_width);
      read.getResult().setType(packers.pack(parameter, job, interleave));
    }
    op.setPanelWidth(panel_width);
  });
}

} // namespace fhc
