// A contraction wants its weights so that one vector load fetches the same k of adjacent columns, and
// the next k follows in memory. The parameter is stored like that, and every read of it goes through
// `fh.unpack`, a view. So other readers, such as the lookup in a tied embedding, need no second copy.
#include "compiler/ir/properties.h"
#include "compiler/passes/packers.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// Whether the contraction reads the parameter as [K, N] rather than [N, K].
using Transposed = bool;

DenseMap<mlir::StringAttr, Transposed> find_weights(ModuleOp module) {
  DenseMap<mlir::StringAttr, Transposed> weights;
  module.walk([&](ContractOp contract) {
    if (type_of(contract.getRhs()).rank() != 2) return;
    const RightSource source = right_source(contract);
    if (auto read = source.value.getDefiningOp<ReadOp>())
      weights.try_emplace(read.getVariableAttr().getAttr(), source.transposed);
  });
  for (const mlir::StringAttr name : trained_parameters(module)) weights.erase(name);
  return weights;
}

Value oriented(GraphBuilder& graph, Value matrix, Transposed transposed) {
  return transposed ? graph.transpose(matrix, {1, 0}) : matrix;
}

Value to_panels(GraphBuilder& graph, Value matrix, int64_t panel_width) {
  const fh::Type& type = type_of(matrix);
  const Dim panels = ceil_div(type.extent(0), panel_width);
  if (const Dim padding = (panels * panel_width) - type.extent(0); padding != 0)
    matrix = graph.concat({matrix, graph.zeros(type.with_extent(0, padding))}, 0);
  return graph.transpose(graph.reshape(matrix, {panels, panel_width, type.extent(1)}), {0, 2, 1});
}

/// Each block of a matmul's rows would stage the right operand again.
constexpr int64_t many_rows = 256;

/// A matrix that is not frozen is packed in each call, if every turn of a loop reads it, or if it is a
/// trained parameter that meets many rows in a step of training.
void pack_in_call(ContractOp op, int64_t panel_width) {
  const fh::Type& right = type_of(op.getRhs());
  if (right.rank() != 2 || !element_count(right.shape).is_static() || element_count(right.shape) == 0) return;
  RightSource source = right_source(op);
  Operation* reader = source.value.getParentBlock()->findAncestorOpInBlock(*op);
  const bool meets_many_rows = panel_width > 1 && source.value.getDefiningOp<ReadOp>() &&
                               op->getParentOfType<EntryOp>()->hasAttr("fh.differentiated") &&
                               element_count(shape_of(op)).max() >= many_rows * right.extent(0).value();
  if ((reader == op && !meets_many_rows) || !source.is_exact ||
      llvm::isa_and_present<UnpackOp, DequantizeOp>(source.value.getDefiningOp()))
    return;

  OpBuilder builder(reader);
  GraphBuilder graph(builder, op.getLoc());
  const Value matrix = oriented(graph, source.value, source.transposed);
  const Value unpacked = graph.create<UnpackOp>(type_of(matrix), to_panels(graph, matrix, panel_width));
  op.getRhsMutable().set(graph.convert(unpacked, right.dtype));
}

void read_through_unpack(ReadOp read, mlir::Type packed, Transposed transposed) {
  OpBuilder builder(read);
  GraphBuilder graph(builder, read.getLoc());
  const fh::Type& plain = type_of(read);
  const fh::Type matrix{plain.dtype, {plain.extent(transposed ? 1 : 0), plain.extent(transposed ? 0 : 1)}};
  const Value panels = ReadOp::create(builder, read.getLoc(), packed, read.getVariable(), PlaceAttr());
  read.replaceAllUsesWith(
      oriented(graph, UnpackOp::create(builder, read.getLoc(), graph.type(matrix), panels), transposed));
  read.erase();
}

} // namespace

void pack_weights(ModuleOp module, int64_t panel_width) {
  const DenseMap<mlir::StringAttr, Transposed> weights = find_weights(module);
  Packers packers(module);
  DenseMap<mlir::StringAttr, mlir::Type> packed_types;
  for (ParameterOp parameter : llvm::to_vector(module.getOps<ParameterOp>())) {
    const auto weight = weights.find(parameter.getSymNameAttr());
    // Panels of one row are the matrix as it is.
    if (weight == weights.end() || (panel_width == 1 && !weight->second)) continue;
    const fh::Text job = fh::text(weight->second ? "transposed " : "", "to panels of ", panel_width);
    packed_types[weight->first] = packers.pack(parameter, job, [&](GraphBuilder& graph, Value matrix) {
      return to_panels(graph, oriented(graph, matrix, weight->second), panel_width);
    });
  }

  module.walk([&](ReadOp read) {
    const mlir::StringAttr name = read.getVariableAttr().getAttr();
    if (const mlir::Type packed = packed_types.lookup(name))
      read_through_unpack(read, packed, weights.at(name));
  });
  module.walk([&](ContractOp op) { pack_in_call(op, panel_width); });
}

} // namespace fhc
