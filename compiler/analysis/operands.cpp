#include "compiler/analysis/operands.h"

#include "compiler/ir/properties.h"

#include <llvm/ADT/StringExtras.h>

#include <numeric>

namespace fhc {
namespace {

/// Goes back through conversions and views, and stops at a buffer or at an op that computes.
void find_buffer(Value value, OperandStorage& storage) {
  storage.source = storage.matrix = value;
  for (Operation* op = value.getDefiningOp(); op != nullptr && !isa<InputOp, ReadOp>(op);
       op = value.getDefiningOp()) {
    if (auto matrix = dyn_cast<DequantizeOp>(op)) {
      storage.quantized = matrix;
      storage.panel_width = matrix.getPanelWidth().value_or(0);
      storage.buffer = matrix.getInput();
      return;
    }
    if (!is_view(op) && !isa<ConvertOp>(op) && op != storage.experts) return;
    const Value input = op->getOperand(0);
    storage.is_exact &= is_exact_conversion(type_of(input).dtype, type_of(value).dtype);
    if (storage.is_exact) storage.source = input;
    if (storage.is_exact && storage.matrix == value && isa<ConvertOp, TransposeOp>(op)) {
      storage.matrix = input;
      storage.is_matrix_transposed ^= isa<TransposeOp>(op);
    }
    value = input;
    if (isa<UnpackOp>(op)) {
      storage.panel_width = shape_of(input).back().value();
      break;
    }
    if (is_view(op)) storage.views.push_back(op);
  }
  storage.buffer = value;
}

/// Whether each matrix of a batch that is reshaped from the panels begins at a panel and has its K.
bool keeps_panels(const fh::Type& operand, const OperandStorage& storage) {
  return operand.rank() >= 2 && operand.extent(-1) == shape_of(storage.buffer)[1] &&
         operand.extent(-2).is_static() && operand.extent(-2).value() % storage.panel_width == 0;
}

OperandLayout layout_in_buffer(const fh::Type& operand, const OperandStorage& storage) {
  if (storage.quantized) {
    const bool is_stack = storage.experts && storage.views.size() == 1 && isa<ReshapeOp>(storage.views[0]) &&
                          operand.extent(-1) == shape_of(storage.quantized->getResult(0)).back();
    return storage.views.empty() || is_stack ? OperandLayout::blocks : OperandLayout::strided;
  }
  const ArrayRef<Operation*> reshapes = ArrayRef(storage.views).drop_while(swaps_last_axes);
  const bool is_transposed = (storage.views.size() - reshapes.size()) % 2 != 0;
  if (!llvm::all_of(reshapes, llvm::IsaPred<ReshapeOp>)) return OperandLayout::strided;
  // Panels of one row are a plain matrix.
  if (storage.panel_width <= 1) return is_transposed ? OperandLayout::transposed : OperandLayout::row_major;
  const bool is_intact = !is_transposed && (reshapes.empty() || keeps_panels(operand, storage));
  return is_intact ? OperandLayout::panels : OperandLayout::strided;
}

/// Whether neighbours along the last axis were neighbours in the view's operand, and no such run is cut.
bool keeps_runs_along_k(Operation* view) {
  const int64_t last = type_of(view->getResult(0)).rank() - 1;
  const Shape& from = shape_of(view->getOperand(0));
  if (from.empty() || !from.back().is_static()) return false;
  if (auto transpose = dyn_cast<TransposeOp>(view)) return transpose.getPermutation().back() == last;
  if (auto slice = dyn_cast<SliceOp>(view)) return slice.getAxis() != last;
  return isa<ReshapeOp, BarrierOp>(view);
}

void find_scaled_bytes(const fh::Type& operand, OperandStorage& storage) {
  auto product = storage.source.getDefiningOp<MapOp>();
  if (!product || product.getFunction() != Function::mul || storage.dtype != operand.dtype ||
      operand.rank() == 0 || !operand.extent(-1).is_static() ||
      !llvm::all_of(storage.views, keeps_runs_along_k))
    return;
  Value codes;
  Value scales;
  for (const Value factor : product.getInputs()) {
    if (auto convert = factor.getDefiningOp<ConvertOp>();
        convert && type_of(convert.getInput()).dtype == DType::i8)
      codes = convert.getInput();
    auto broadcast = factor.getDefiningOp<BroadcastOp>();
    if (broadcast && (shape_of(broadcast.getInput()).empty() || shape_of(broadcast.getInput()).back() == 1))
      scales = factor;
  }
  if (!codes || !scales) return;
  storage.layout = OperandLayout::scaled_bytes;
  storage.codes = codes;
  storage.scales = scales;
  storage.scaled_run = operand.extent(-1).value();
  for (Operation* view : storage.views)
    storage.scaled_run = std::gcd(storage.scaled_run, shape_of(view->getOperand(0)).back().value());
}

std::string layout_words(const OperandStorage& storage) {
  const std::string panels = "panels of " + std::to_string(storage.panel_width);
  switch (storage.layout) {
  case OperandLayout::computed: return ", computed as it is read";
  case OperandLayout::scaled_bytes: return " with a scale for each " + std::to_string(storage.scaled_run);
  case OperandLayout::row_major: return ", row-major";
  case OperandLayout::transposed: return ", transposed";
  case OperandLayout::panels:
  case OperandLayout::blocks: return " in " + panels;
  case OperandLayout::strided: break;
  }
  const auto names = llvm::map_range(llvm::reverse(storage.views),
                                     [](Operation* view) { return view->getName().stripDialect(); });
  return (storage.panel_width > 1 ? " in " + panels : "") + ", through " + llvm::join(names, ", ");
}

} // namespace

bool swaps_last_axes(Operation* view) {
  auto transpose = dyn_cast<TransposeOp>(view);
  if (!transpose || transpose.getPermutation().size() < 2) return false;
  const ArrayRef<int64_t> order = transpose.getPermutation();
  const int64_t rank = std::ssize(order);
  return llvm::is_sorted(order.drop_back(2)) && order[rank - 2] == rank - 1 && order.back() == rank - 2;
}

OperandStorage storage_of(Value operand) {
  OperandStorage storage;
  find_buffer(operand, storage);
  storage.dtype = type_of(storage.source).dtype;
  if (storage.buffer)
    storage.layout = layout_in_buffer(type_of(operand), storage);
  else
    find_scaled_bytes(type_of(operand), storage);
  return storage;
}

bool picks_matrices(GatherOp op) {
  const Shape& stack = shape_of(op.getInput());
  return op.getAxis() == 0 && op.getBatchRank() == 0 && stack.size() == 3 &&
         element_count(stack).is_static() && element_count(stack) != 0;
}

GatherOp experts_of(ContractOp op) {
  Operation* source = op.getRhs().getDefiningOp();
  while (source != nullptr && (isa<ConvertOp>(source) || swaps_last_axes(source)))
    source = source->getOperand(0).getDefiningOp();
  auto gather = llvm::dyn_cast_if_present<GatherOp>(source);
  return gather && picks_matrices(gather) ? gather : GatherOp();
}

OperandStorage right_storage_of(ContractOp op) {
  OperandStorage storage{.experts = experts_of(op)};
  if (storage.experts) find_buffer(op.getRhs(), storage);
  if (!storage.buffer) return storage_of(op.getRhs());
  storage.dtype = type_of(storage.source).dtype;
  storage.layout = layout_in_buffer(type_of(op.getRhs()), storage);
  return storage;
}

Value with_unmerged_k(Value operand) {
  auto reshape = operand.getDefiningOp<ReshapeOp>();
  if (!reshape || !llvm::isa_and_present<TransposeOp, WindowOp>(reshape.getInput().getDefiningOp()))
    return {};
  const Shape& from = shape_of(reshape.getInput());
  const Shape& to = shape_of(operand);
  const int64_t k = std::ssize(to) - 1;
  const bool merges_only_k = std::ssize(from) > k + 1 && subshape(from, 0, k) == subshape(to, 0, k);
  return merges_only_k && to.back().is_static() && element_count(from) != 0 ? reshape.getInput() : Value();
}

std::string stored_type_name(const OperandStorage& storage) {
  if (storage.quantized) return std::string(fh::text(storage.format().name).view());
  return std::string(
      fh::text(storage.layout == OperandLayout::scaled_bytes ? DType::i8 : storage.dtype).view());
}

std::string describe_storage(const OperandStorage& storage) {
  return stored_type_name(storage) + layout_words(storage) +
         (storage.is_exact ? "" : ", rounded on the way") +
         (storage.experts ? ", picked from " + std::to_string(expert_count(storage.experts)) + " experts"
                          : "");
}

} // namespace fhc
