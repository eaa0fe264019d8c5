// Weight prepacking: with panels of 16, f32[4096, 1024] is stored as f32[256, 1024, 16].
//
// A contraction wants its weights so that one vector load fetches the same k of adjacent columns, and
// the next k follows in memory. The parameter is stored like that, and every read of it goes through
// `fh.unpack`, a view. So other readers, such as the lookup in a tied embedding, need no second copy.
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/packers.h"
#include "compiler/passes/passes.h"

#include <llvm/Support/InterleavedRange.h>

namespace fhc {
namespace {

/// How a contraction makes its [N, K] of a parameter: the axes in this order, reshaped.
struct Arrangement {
  Axes order;
  Shape matrix;

  bool keeps_order() const { return llvm::is_sorted(order); }
  Value applied(GraphBuilder& graph, Value plain) const {
    return graph.reshape(graph.transpose(plain, order), matrix);
  }
  Value undone(GraphBuilder& graph, Value arranged, const Shape& plain) const {
    Axes inverse = order;
    for (const auto [place, axis] : llvm::enumerate(order)) inverse[axis] = static_cast<int64_t>(place);
    return graph.transpose(graph.reshape(arranged, extents(plain, order)), inverse);
  }
};

/// Gives the variable that a right operand of two axes rearranges, if there is one.
std::optional<std::pair<ReadOp, Arrangement>> packable_weight(ContractOp op) {
  const OperandStorage right = storage_of(op.getRhs());
  const Shape& matrix = shape_of(op.getRhs());
  auto read = right.buffer && !right.is_packed() ? right.buffer.getDefiningOp<ReadOp>() : ReadOp();
  if (!read) return std::nullopt;
  if (right.is_whole())
    return {{read, {right.layout == OperandLayout::transposed ? Axes{1, 0} : Axes{0, 1}, matrix}}};

  // A convolution's filters have more axes, which are perhaps transposed and then merged.
  const ArrayRef<Operation*> views = right.views;
  auto transpose = dyn_cast<TransposeOp>(views.back());
  if (!isa<ReshapeOp>(views.front()) || views.size() != (transpose ? 2 : 1) || !right.is_exact ||
      type_of(read).rank() <= 2 || !element_count(matrix).is_static())
    return std::nullopt;
  const auto in_order = llvm::to_vector(llvm::seq(type_of(read).rank()));
  return {{read, {to_axes(transpose ? transpose.getPermutation() : ArrayRef(in_order)), matrix}}};
}

DenseMap<mlir::StringAttr, Arrangement> find_weights(ModuleOp module) {
  DenseMap<mlir::StringAttr, Arrangement> weights;
  module.walk([&](ContractOp contract) {
    if (type_of(contract.getRhs()).rank() != 2) return;
    if (auto weight = packable_weight(contract))
      weights.try_emplace(weight->first.getVariableAttr().getAttr(), weight->second);
  });
  for (const mlir::StringAttr name : trained_parameters(module)) weights.erase(name);
  return weights;
}

/// Each block of a matmul's rows would pack the right operand again.
constexpr int64_t many_rows = 256;

/// A matrix that is not frozen is packed in each call, if every iteration of a loop reads it, or if it is a
/// trained parameter that meets many rows in a step of training.
void pack_in_call(ContractOp op, int64_t panel_width) {
  const fh::Type& right = type_of(op.getRhs());
  if (right.rank() != 2 || !element_count(right.shape).is_static() || element_count(right.shape) == 0) return;
  OperandStorage source = storage_of(op.getRhs());
  Operation* reader = source.matrix.getParentBlock()->findAncestorOpInBlock(*op);
  const bool meets_many_rows = panel_width > 1 && source.matrix.getDefiningOp<ReadOp>() &&
                               op->getParentOfType<EntryOp>().getDifferentiated() &&
                               element_count(shape_of(op)).max() >= many_rows * right.extent(0).value();
  if ((reader == op && !meets_many_rows) || (source.is_packed() && source.is_whole())) return;

  OpBuilder builder(reader);
  GraphBuilder graph(builder, op.getLoc());
  const Value matrix = source.is_matrix_transposed ? graph.transpose(source.matrix, {1, 0}) : source.matrix;
  const Value unpacked = graph.create<UnpackOp>(type_of(matrix), to_panels(graph, matrix, panel_width));
  op.getRhsMutable().set(graph.convert(unpacked, right.dtype));
}

void read_through_unpack(ReadOp read, mlir::Type packed, const Arrangement& arrangement) {
  OpBuilder builder(read);
  GraphBuilder graph(builder, read.getLoc());
  const fh::Type& plain = type_of(read);
  const fh::Type matrix{plain.dtype, arrangement.matrix};
  const Value panels = ReadOp::create(builder, read.getLoc(), packed, read.getVariable(), PlaceAttr());
  read.replaceAllUsesWith(arrangement.undone(
      graph, UnpackOp::create(builder, read.getLoc(), graph.type(matrix), panels), plain.shape));
  read.erase();
}

} // namespace

void pack_weights(ModuleOp module, int64_t panel_width) {
  const DenseMap<mlir::StringAttr, Arrangement> weights = find_weights(module);
  Packers packers(module);
  DenseMap<mlir::StringAttr, mlir::Type> packed_types;
  for (ParameterOp parameter : llvm::to_vector(module.getOps<ParameterOp>())) {
    const auto weight = weights.find(parameter.getSymNameAttr());
    // Panels of one row are the matrix as it is.
    if (weight == weights.end() || (panel_width == 1 && weight->second.keeps_order())) continue;
    const Arrangement& arrangement = weight->second;
    fh::Text job = arrangement.keeps_order() ? "" : "transposed ";
    if (arrangement.order.size() > 2)
      job =
          fh::text("by ", llvm::interleaved_array(arrangement.order).str(), " as ", arrangement.matrix, " ");
    packed_types[weight->first] = packers.pack(
        parameter, fh::text(job, "to panels of ", panel_width), [&](GraphBuilder& graph, Value plain) {
          return to_panels(graph, arrangement.applied(graph, plain), panel_width);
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
