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

/// A contraction makes its [N, K] of a parameter by transposing that to `order`, and reshaping it to
/// `matrix`.
struct Arrangement {
  Axes order;
  Shape matrix;

  bool keeps_order() const { return llvm::is_sorted(order); }
  Value applied(GraphBuilder& graph, Value plain) const {
    return graph.reshape(graph.transpose(plain, order), matrix);
  }
  Value undone(GraphBuilder& graph, Value arranged, const Shape& plain) const {
    return graph.transpose(graph.reshape(arranged, extents(plain, order)), inverse_permutation(order));
  }
};

/// Gives the variable that a right operand rearranges, if there is one. A batch is taken as one tall matrix.
std::optional<std::pair<ReadOp, Arrangement>> packable_weight(ContractOp op, int64_t panel_width) {
  const OperandStorage right = right_storage_of(op);
  Shape matrix = shape_of(op.getRhs());
  if (right.experts) matrix = {expert_count(right.experts), matrix[matrix.size() - 2], matrix.back()};
  auto read = right.buffer && !right.is_packed() ? right.buffer.getDefiningOp<ReadOp>() : ReadOp();
  if (!read) return std::nullopt;
  if (right.is_whole() && (matrix.size() == 2 || fills_panels(type_of(op.getRhs()), right, panel_width))) {
    Axes order = to_axes(llvm::to_vector(llvm::seq(std::ssize(matrix))));
    if (right.layout == OperandLayout::transposed) std::swap(order[order.size() - 2], order.back());
    return {{read, {order, {element_count(subshape(matrix, 0, std::ssize(matrix) - 1)), matrix.back()}}}};
  }
  if (matrix.size() != 2) return std::nullopt;

  // A convolution's filters have more axes, which are perhaps transposed and then merged.
  const ArrayRef<Operation*> views = right.views;
  auto transpose = dyn_cast<TransposeOp>(views.back());
  if (!isa<ReshapeOp>(views.front()) || views.size() != (transpose ? 2 : 1) || !right.is_exact ||
      type_of(read).rank() <= 2 || !element_count(matrix).is_static())
    return std::nullopt;
  const auto in_order = llvm::to_vector(llvm::seq(type_of(read).rank()));
  return {{read, {to_axes(transpose ? transpose.getPermutation() : ArrayRef(in_order)), matrix}}};
}

enum class Which : uint8_t { declared, folded };

/// The packed form of a declared parameter must stay as it is, since stored files hold it. So a batch of
/// matrices is packed only once it is folded.
DenseMap<mlir::StringAttr, Arrangement> find_weights(ModuleOp module, int64_t panel_width, Which which) {
  DenseMap<mlir::StringAttr, Arrangement> weights;
  module.walk([&](ContractOp contract) {
    if (which == Which::declared && (type_of(contract.getRhs()).rank() != 2 || experts_of(contract))) return;
    if (auto weight = packable_weight(contract, panel_width))
      weights.try_emplace(weight->first.getVariableAttr().getAttr(), weight->second);
  });
  for (const mlir::StringAttr name : trained_parameters(module)) weights.erase(name);
  return weights;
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

void pack_parameters(ModuleOp module, int64_t panel_width, Which which) {
  const DenseMap<mlir::StringAttr, Arrangement> weights = find_weights(module, panel_width, which);
  Packers packers(module);
  DenseMap<mlir::StringAttr, mlir::Type> packed_types;
  for (ParameterOp parameter : llvm::to_vector(module.getOps<ParameterOp>())) {
    if (parameter.getSources().has_value() != (which == Which::folded)) continue;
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
}

} // namespace

void pack_weights(ModuleOp module, int64_t panel_width) {
  pack_parameters(module, panel_width, Which::declared);
}

void pack_folded_weights(ModuleOp module, int64_t panel_width) {
  pack_parameters(module, panel_width, Which::folded);
}

} // namespace fhc
