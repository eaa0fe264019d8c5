// Packs a matmul's right operand into panels ahead of the matmul, where it cannot be stored like that.
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/packers.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// Each block of a matmul's rows would pack the right operand again.
constexpr int64_t least_rows_to_pack = 256;

/// Whether the value holds only zeros and the elements of one plain variable, as a convolution's filters do.
bool rearranges_variable(Value value) {
  Operation* op = value.getDefiningOp();
  while (llvm::isa_and_present<View, ConvertOp, ConcatOp>(op) && !reads_panels(op)) {
    const auto sources =
        llvm::filter_to_vector(op->getOperands(), [](Value part) { return !splat_of(part); });
    op = sources.size() == 1 ? sources[0].getDefiningOp() : nullptr;
  }
  return llvm::isa_and_present<ReadOp>(op);
}

/// A matrix that is not frozen is packed in each call, if every iteration of a loop reads it, or if it is a
/// trained parameter that meets many rows in a step of training.
void pack_ahead(ContractOp op, int64_t panel_width) {
  const fh::Type& right = type_of(op.getRhs());
  if (right.rank() != 2 || !element_count(right.shape).is_static() || element_count(right.shape) == 0) return;
  if (is_quantized(op)) return;
  OperandStorage source = storage_of(op.getRhs());
  Operation* reader = source.matrix.getParentBlock()->findAncestorOpInBlock(*op);
  const bool meets_many_rows =
      panel_width > 1 && rearranges_variable(op.getRhs()) &&
      op->getParentOfType<EntryOp>().getDifferentiated() &&
      element_count(shape_of(op)).max() >= least_rows_to_pack * right.extent(0).value();
  if ((reader == op && !meets_many_rows) || (source.is_packed() && source.is_whole())) return;

  OpBuilder builder(reader);
  GraphBuilder graph(builder, op.getLoc());
  const Value matrix = source.is_matrix_transposed ? graph.transpose(source.matrix, {1, 0}) : source.matrix;
  const Value unpacked = graph.create<UnpackOp>(type_of(matrix), to_panels(graph, matrix, panel_width));
  op.getRhsMutable().set(graph.convert(unpacked, right.dtype));
}

} // namespace

void pack_in_call(ModuleOp module, int64_t panel_width) {
  module.walk([&](ContractOp op) { pack_ahead(op, panel_width); });
}

} // namespace fhc
