// The expression is a list of nodes, each of which gives an element for a row-major position. For
// gather(table, ids - 1) they are the input `ids`, the constant 1, a view that repeats it, and their
// difference.
//
// Within scans, a tensor stands for its values in all steps, stacked along leading axes. So an element of a
// sequence is that sequence, and a value from outside is repeated for each step.
#include "compiler/passes/instrument/index_expression.h"

#include "compiler/analysis/indexing.h"
#include "runtime/core/model.h"

#include <llvm/ADT/TypeSwitch.h>

namespace fhc {
namespace {

/// The most nodes that one index may visit. It bounds the time of a check and the depth of its recursion.
constexpr int64_t max_visits = 128;

/// Gives the sequence of which `value` is an element in a scan, or null.
Value sequence_of(Value value) {
  auto argument = dyn_cast<mlir::BlockArgument>(value);
  auto scan = argument ? dyn_cast<ScanOp>(argument.getOwner()->getParentOp()) : ScanOp();
  return scan && argument.getArgNumber() >= scan.getCarried() ? scan.getInputs()[argument.getArgNumber()]
                                                              : Value();
}

/// Gives the input of which `indices` holds every element unchanged, or null.
InputOp input_behind(Value indices) {
  while (true) {
    Operation* op = indices.getDefiningOp();
    if (const Value sequence = sequence_of(indices))
      indices = sequence;
    else if (llvm::isa_and_present<ReshapeOp, TransposeOp, BroadcastOp>(op) ||
             (llvm::isa_and_present<ConvertOp>(op) && is_integer(type_of(op->getOperand(0)).dtype)))
      indices = op->getOperand(0);
    else
      return llvm::dyn_cast_if_present<InputOp>(op);
  }
}

/// Tells how often `inner` runs each time that `outer` does.
Dim steps_between(mlir::Block* outer, mlir::Block* inner) {
  Dim steps = 1;
  for (; inner != outer; inner = inner->getParentOp()->getBlock())
    if (auto scan = dyn_cast<ScanOp>(inner->getParentOp()))
      steps = steps * shape_of(scan.getInputs().back())[0];
  return steps;
}

Shape strides_of(const Shape& shape) {
  Shape strides;
  for (int64_t axis = 1; axis <= std::ssize(shape); ++axis)
    strides.push_back(element_count(subshape(shape, axis, std::ssize(shape))));
  return strides;
}

std::optional<fh_index_op> op_of(Function function) {
  switch (function) {
  case Function::add: return FH_INDEX_ADD;
  case Function::sub: return FH_INDEX_SUB;
  case Function::mul: return FH_INDEX_MUL;
  case Function::div: return FH_INDEX_DIV;
  case Function::rem: return FH_INDEX_REM;
  case Function::shl: return FH_INDEX_SHL;
  case Function::shr: return FH_INDEX_SHR;
  case Function::bit_and: return FH_INDEX_AND;
  case Function::bit_or: return FH_INDEX_OR;
  case Function::bit_xor: return FH_INDEX_XOR;
  case Function::eq: return FH_INDEX_EQ;
  case Function::ne: return FH_INDEX_NE;
  case Function::lt: return FH_INDEX_LT;
  case Function::le: return FH_INDEX_LE;
  default: return std::nullopt;
  }
}

/// A node of the expression, with what is known of its elements.
struct Term {
  int64_t node = 0;
  mlir::StringAttr input = {}; ///< Some of the elements come from this input.
  bool is_known = true;        ///< If not, a constant stands in for some elements, which go unchecked.
  int64_t visits = 1;

  bool is_constant() const { return is_known && !input; }
};

class ExpressionBuilder {
public:
  explicit ExpressionBuilder(mlir::MLIRContext* context) : builder_(context) {}

  mlir::ArrayAttr check_of(Operation* op, const IndexUse& use, const std::optional<IndexMask>& mask) {
    Term root = seen_from(op->getBlock(), use.indices);
    if (mask) {
      const Term condition =
          broadcast(seen_from(op->getBlock(), mask->condition), mask->shape, shape_of(use.indices));
      if (condition.is_known)
        root = mask->keeps_if ? select(condition, root, constant(0)) : select(condition, constant(0), root);
    }
    if (!root.input) return {};
    const Dim count = steps_between(op->getParentOfType<EntryOp>().getBody(), op->getBlock()) *
                      element_count(shape_of(use.indices));
    // The runtime starts from the last node, and an operand comes before its user.
    return builder_.getArrayAttr({root.input, attribute(use.limit), attribute(count),
                                  number(type_of(use.indices).dtype),
                                  builder_.getArrayAttr(ArrayRef(nodes_).take_front(root.node + 1))});
  }

private:
  mlir::Attribute attribute(const Dim& dim) { return DimAttr::get(builder_.getContext(), dim); }
  mlir::Attribute number(auto value) { return builder_.getI64IntegerAttr(static_cast<int64_t>(value)); }

  Term leaf(fh_index_op op, ArrayRef<int64_t> operands, const Shape& extents, DType dtype = fh::i64) {
    const auto attributes = llvm::map_to_vector(extents, [&](const Dim& dim) { return attribute(dim); });
    nodes_.push_back(
        builder_.getArrayAttr({number(op), number(dtype), builder_.getDenseI64ArrayAttr(operands),
                               builder_.getArrayAttr(attributes)}));
    return {std::ssize(nodes_) - 1};
  }

  Term constant(const Dim& value) { return leaf(FH_INDEX_CONSTANT, {}, {value}); }
  Term unknown() { return {.node = constant(0).node, .is_known = false}; }

  Term add(fh_index_op op, ArrayRef<Term> operands, const Shape& extents = {}, DType dtype = fh::i64) {
    Term term = leaf(op, llvm::map_to_vector(operands, std::mem_fn(&Term::node)), extents, dtype);
    for (const Term& operand : op == FH_INDEX_SELECT ? operands.drop_front() : operands) {
      if (!term.input) term.input = operand.input;
      term.is_known &= operand.is_known;
    }
    for (const Term& operand : operands)
      term.visits =
          op == FH_INDEX_CONCAT ? std::max(term.visits, operand.visits + 1) : term.visits + operand.visits;
    return term.visits <= max_visits ? term : unknown();
  }

  Term select(const Term& condition, const Term& then, const Term& otherwise) {
    if (!condition.is_known) return unknown();
    Term chosen = add(FH_INDEX_SELECT, {condition, then, otherwise});
    // A choice between constants by an input is itself no constant.
    chosen.is_known &= chosen.input || !condition.input;
    return chosen;
  }

  /// Axes that lie one after the other are merged, which spares the runtime a division for each.
  Term view(const Term& source, const Dim& source_count, const Dim& offset, const Shape& shape,
            const Shape& strides) {
    Shape extents = {offset, source_count};
    for (const auto [extent, stride] : llvm::zip(shape, strides)) {
      if (extent == 1) continue;
      if (extents.back() != extent * stride) {
        extents.push_back(extent);
        extents.push_back(stride);
        continue;
      }
      extents.back() = stride;
      if (const size_t last = extents.size() - 2; last > 0) extents[last] = extents[last] * extent;
    }
    return add(FH_INDEX_VIEW, source, extents);
  }

  Term broadcast(const Term& source, const Shape& from, const Shape& to) {
    Shape strides(to.size() - from.size(), 0);
    for (const auto [extent, stride] : llvm::zip(from, strides_of(from)))
      strides.push_back(extent == 1 ? Dim(0) : stride);
    return from == to ? source : view(source, element_count(from), 0, to, strides);
  }

  /// Some positions along one axis of a tensor.
  struct Part {
    Term term;
    Dim length;
  };

  Part slice(const Term& source, const fh::Type& type, int64_t axis, const Dim& start, const Dim& length,
             int64_t step = 1) {
    Shape strides = strides_of(type.shape);
    const Dim offset = start * strides[axis];
    strides[axis] = strides[axis] * step;
    return {view(source, element_count(type.shape), offset, type.with_extent(axis, length).shape, strides),
            length};
  }

  /// The tree is balanced, so that many parts cost few visits.
  Part concat(ArrayRef<Part> parts, const Dim& stride) {
    if (parts.size() == 1) return parts.front();
    const Part first = concat(parts.take_front(parts.size() / 2), stride);
    const Part second = concat(parts.drop_front(parts.size() / 2), stride);
    return {add(FH_INDEX_CONCAT, {first.term, second.term}, {first.length * stride, second.length * stride}),
            first.length + second.length};
  }

  Term seen_from(mlir::Block* block, Value value) {
    if (!terms_.contains(value)) {
      const Term term = ++depth_ > max_visits || is_float(type_of(value).dtype) ? unknown() : build(value);
      --depth_;
      terms_[value] = term;
    }
    const Dim steps = steps_between(value.getParentBlock(), block), count = element_count(shape_of(value));
    return steps == 1 ? terms_[value] : view(terms_[value], count, 0, {steps, count}, {0, 1});
  }

  Term operand(Operation* op, unsigned number = 0) {
    return seen_from(op->getBlock(), op->getOperand(number));
  }

  Term build(Value value) {
    if (const Value sequence = sequence_of(value))
      return seen_from(value.getParentBlock()->getParentOp()->getBlock(), sequence);
    if (value.getDefiningOp() == nullptr) return unknown();
    return llvm::TypeSwitch<Operation*, Term>(value.getDefiningOp())
        .Case<InputOp, DenseOp, ConvertOp, MapOp, TransposeOp, WindowOp, ConcatOp, UpdateOp>(
            [&](auto op) { return term_of(op); })
        .Case([&](ConstantOp op) { return constant(cast<mlir::IntegerAttr>(op.getValue()).getInt()); })
        .Case([&](SizeOp op) { return constant(op.getValue()); })
        .Case([&](IotaOp op) { return leaf(FH_INDEX_IOTA, {}, shape_of(op)); })
        .Case<ReshapeOp, BarrierOp, StopGradientOp, RecomputeOp>([&](auto op) { return operand(op); })
        .Case([&](BroadcastOp op) { return broadcast(operand(op), shape_of(op.getInput()), shape_of(op)); })
        .Case([&](SliceOp op) {
          return slice(operand(op), type_of(op.getInput()), op.getAxis(), op.getStart(),
                       shape_of(op)[op.getAxis()], op.getStep())
              .term;
        })
        .Default([&](Operation*) { return unknown(); });
  }

  Term term_of(InputOp op) {
    const auto inputs = op->getBlock()->getOps<InputOp>();
    const int64_t input = std::distance(inputs.begin(), llvm::find(inputs, op));
    return {leaf(FH_INDEX_INPUT, input, {}).node, op.getNameAttr()};
  }

  Term term_of(DenseOp op) {
    Shape numbers;
    for (const int64_t number : cast<mlir::DenseI64ArrayAttr>(op.getValues()).asArrayRef())
      numbers.push_back(number);
    return leaf(FH_INDEX_CONSTANT, {}, numbers);
  }

  /// Adding zero wraps the operand to its own type. Its next user, or the check, wraps it to the new one.
  Term term_of(ConvertOp op) {
    const Term source = operand(op);
    return add(type_of(op).dtype == DType::boolean ? FH_INDEX_NE : FH_INDEX_ADD, {source, constant(0)}, {},
               is_float(type_of(op.getInput()).dtype) ? fh::i64 : type_of(op.getInput()).dtype);
  }

  Term term_of(MapOp op) {
    const std::optional<fh_index_op> binary = op_of(op.getFunction());
    if (!binary && op.getFunction() != Function::select && op.getFunction() != Function::neg)
      return unknown();
    SmallVector<Term> terms;
    if (op.getFunction() == Function::neg) terms.push_back(constant(0));
    for (unsigned i = 0; i < op->getNumOperands(); ++i) terms.push_back(operand(op, i));
    if (op.getFunction() == Function::select) return select(terms[0], terms[1], terms[2]);
    // A condition may compare any inputs, but an index has one source, which a refusal can name.
    const bool is_followed = type_of(op).dtype == DType::boolean
                                 ? terms[0].is_known && terms[1].is_known
                                 : terms[0].is_constant() || terms[1].is_constant();
    return is_followed ? add(binary.value_or(FH_INDEX_SUB), terms, {}, type_of(op->getOperand(0)).dtype)
                       : unknown();
  }

  Term term_of(TransposeOp op) {
    const Shape from = strides_of(shape_of(op.getInput()));
    Shape strides;
    for (const int64_t axis : op.getPermutation()) strides.push_back(from[axis]);
    return view(operand(op), element_count(shape_of(op)), 0, shape_of(op), strides);
  }

  Term term_of(WindowOp op) {
    Shape strides = strides_of(shape_of(op.getInput()));
    strides.push_back(strides[op.getAxis()] * op.getDilation());
    strides[op.getAxis()] = strides[op.getAxis()] * op.getStride();
    return view(operand(op), element_count(shape_of(op.getInput())), 0, shape_of(op), strides);
  }

  Term term_of(ConcatOp op) {
    SmallVector<Part, 0> parts;
    for (const Value part : op.getInputs())
      parts.push_back({seen_from(op->getBlock(), part), shape_of(part)[op.getAxis()]});
    return concat(parts, strides_of(shape_of(op))[op.getAxis()]).term;
  }

  Term term_of(UpdateOp op) {
    const int64_t axis = op.getAxis();
    const Term target = operand(op);
    const Part patch{operand(op, 1), shape_of(op.getPatch())[axis]};
    const Dim end = op.getStart() + patch.length;
    return concat({slice(target, type_of(op), axis, 0, op.getStart()), patch,
                   slice(target, type_of(op), axis, end, shape_of(op)[axis] - end)},
                  strides_of(shape_of(op))[axis])
        .term;
  }

  mlir::Builder builder_;
  SmallVector<mlir::Attribute> nodes_;
  DenseMap<Value, Term> terms_;
  int64_t depth_ = 0;
};

} // namespace

mlir::ArrayAttr index_check_of(Operation* op) {
  const IndexUse use = *index_use_of(op);
  const std::optional<IndexMask> mask = index_mask_of(op);
  if (InputOp input = input_behind(use.indices); input && !mask)
    return mlir::Builder(op).getArrayAttr({input.getNameAttr(), DimAttr::get(op->getContext(), use.limit)});
  return ExpressionBuilder(op->getContext()).check_of(op, use, mask);
}

} // namespace fhc
