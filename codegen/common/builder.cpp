#include "codegen/common/builder.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace fhc {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

SmallVector<Value> values_of(const Vals& vals) {
  return llvm::map_to_vector(vals, [](const Val& val) { return val.value(); });
}

Vals vals_of(Builder& builder, mlir::ValueRange values) {
  Vals vals;
  for (const Value value : values) vals.emplace_back(builder, value);
  return vals;
}

bool is_float(Value value) { return isa<mlir::FloatType>(mlir::getElementTypeOrSelf(value)); }

template <typename IntegerOp, typename FloatOp = IntegerOp>
Val binary(const Operand& a, const Operand& b) {
  Builder* builder = nullptr;
  const SmallVector<Value> x = unify({a, b}, builder);
  return is_float(x[0]) ? builder->emit<FloatOp>(x[0], x[1]) : builder->emit<IntegerOp>(x[0], x[1]);
}

Val compare(arith::CmpIPredicate of_integers, arith::CmpFPredicate of_floats, const Operand& a,
            const Operand& b) {
  Builder* builder = nullptr;
  const SmallVector<Value> x = unify({a, b}, builder);
  return is_float(x[0]) ? builder->emit<arith::CmpFOp>(of_floats, x[0], x[1])
                        : builder->emit<arith::CmpIOp>(of_integers, x[0], x[1]);
}

} // namespace

mlir::Type Val::with_element(mlir::Type element) const { return Builder::vector_of(element, lanes()); }

Val Val::spread(int64_t count) const {
  if (lanes() == count) return *this;
  assert(!is_vector());
  return builder_->emit<mlir::vector::BroadcastOp>(Builder::vector_of(type(), count), value_);
}

mlir::Type Builder::vector_of(mlir::Type element, int64_t lanes) {
  return lanes == 1 ? element : mlir::VectorType::get({lanes}, element);
}

Val Builder::constant(mlir::Type type, const Operand& number) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  mlir::TypedAttr value;
  if (isa<mlir::FloatType>(element))
    value = ops.getFloatAttr(element, number.real);
  else
    value =
        ops.getIntegerAttr(element, llvm::APInt(64, number.integer).trunc(element.getIntOrFloatBitWidth()));
  if (auto vector = dyn_cast<mlir::VectorType>(type)) value = mlir::DenseElementsAttr::get(vector, value);
  return emit<arith::ConstantOp>(value);
}

Val Builder::lane_numbers(int64_t lanes, int64_t step) {
  if (lanes == 1) return i64(0);
  SmallVector<int64_t> numbers;
  for (int64_t lane = 0; lane < lanes; ++lane) numbers.push_back(lane * step);
  return emit<arith::ConstantOp>(
      mlir::DenseElementsAttr::get(mlir::VectorType::get({lanes}, ops.getI64Type()), ArrayRef(numbers)));
}

Vals Builder::loop(Val begin, Val end, Operand step, const Vals& carried,
                   function_ref<Vals(Val, const Vals&)> body) {
  auto loop = scf::ForOp::create(ops, location, begin.value(), end.value(),
                                 (step.value ? step.value : i64(step.integer)).value(), values_of(carried),
                                 [](OpBuilder&, mlir::Location, Value, mlir::ValueRange) {});
  const OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPointToEnd(loop.getBody());
  const Vals next = body({*this, loop.getInductionVar()}, vals_of(*this, loop.getRegionIterArgs()));
  scf::YieldOp::create(ops, location, values_of(next));
  return vals_of(*this, loop.getResults());
}

void Builder::repeat(function_ref<Val()> next, function_ref<Val(Val)> proceed, function_ref<void(Val)> body) {
  const mlir::Type type = ops.getI64Type();
  auto loop = scf::WhileOp::create(ops, location, mlir::TypeRange(type), mlir::ValueRange());
  const OpBuilder::InsertionGuard guard(ops);
  ops.createBlock(&loop.getBefore());
  const Val value = next();
  scf::ConditionOp::create(ops, location, proceed(value).value(), value.value());
  body({*this, ops.createBlock(&loop.getAfter(), {}, type, location)->getArgument(0)});
  scf::YieldOp::create(ops, location);
}

Vals Builder::branch(Val condition, function_ref<Vals()> then, function_ref<Vals()> otherwise) {
  // The result types are known only once an arm is emitted, so the arms move into a second op.
  auto draft = scf::IfOp::create(ops, location, mlir::TypeRange(), condition.value(), true, true);
  const auto emit_arm = [&](mlir::Block* block, function_ref<Vals()> arm) {
    const OpBuilder::InsertionGuard guard(ops);
    ops.setInsertionPointToEnd(block);
    return scf::YieldOp::create(ops, location, values_of(arm()));
  };
  const scf::YieldOp yield = emit_arm(draft.thenBlock(), then);
  emit_arm(draft.elseBlock(), otherwise);
  auto whole = scf::IfOp::create(ops, location, yield->getOperandTypes(), condition.value(), false, false);
  whole.getThenRegion().takeBody(draft.getThenRegion());
  whole.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return vals_of(*this, whole.getResults());
}

void Builder::when(Val condition, function_ref<void()> then) {
  branch(condition, [&] { return then(), Vals(); }, [] { return Vals(); });
}

bool Builder::is_visible(Value value) const {
  // Code is only ever added at the end of an open block, so all that these blocks hold comes before.
  return value.getParentRegion()->isAncestor(ops.getInsertionBlock()->getParent());
}

void Builder::hoist(ArrayRef<Value> needed) {
  while (auto loop = dyn_cast<scf::ForOp>(ops.getInsertionBlock()->getParentOp())) {
    if (llvm::any_of(needed, [&](Value value) { return value.getParentBlock() == loop.getBody(); })) return;
    ops.setInsertionPoint(loop);
  }
}

SmallVector<Value> unify(ArrayRef<Operand> operands, Builder*& builder) {
  int64_t lanes = 1;
  mlir::Type element;
  for (const Operand& operand : operands) {
    if (!operand.value) continue;
    builder = &operand.value.builder();
    lanes = std::max(lanes, operand.value.lanes());
    element = operand.value.element();
  }
  return llvm::map_to_vector(operands, [&](const Operand& operand) {
    return (operand.value ? operand.value.spread(lanes)
                          : builder->constant(Builder::vector_of(element, lanes), operand))
        .value();
  });
}

Val operator+(Operand a, Operand b) { return binary<arith::AddIOp, arith::AddFOp>(a, b); }
Val operator-(Operand a, Operand b) { return binary<arith::SubIOp, arith::SubFOp>(a, b); }
Val operator*(Operand a, Operand b) { return binary<arith::MulIOp, arith::MulFOp>(a, b); }
Val operator/(Operand a, Operand b) { return binary<arith::DivSIOp, arith::DivFOp>(a, b); }
Val operator%(Operand a, Operand b) { return binary<arith::RemSIOp>(a, b); }
Val operator-(const Val& x) { return x.is_float() ? x.builder().emit<arith::NegFOp>(x.value()) : 0 - x; }
Val operator&(Operand a, Operand b) { return binary<arith::AndIOp>(a, b); }
Val operator|(Operand a, Operand b) { return binary<arith::OrIOp>(a, b); }
Val operator^(Operand a, Operand b) { return binary<arith::XOrIOp>(a, b); }
Val operator~(const Val& x) { return x ^ -1; }
Val operator<<(Operand a, Operand b) { return binary<arith::ShLIOp>(a, b); }
Val operator>>(Operand a, Operand b) { return binary<arith::ShRSIOp>(a, b); }
Val shift_right_unsigned(Operand a, Operand b) { return binary<arith::ShRUIOp>(a, b); }
Val divide_unsigned(Operand a, Operand b) { return binary<arith::DivUIOp>(a, b); }

Val operator<(Operand a, Operand b) {
  return compare(arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT, a, b);
}
Val operator<=(Operand a, Operand b) {
  return compare(arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE, a, b);
}
Val eq(Operand a, Operand b) { return compare(arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ, a, b); }
Val ne(Operand a, Operand b) { return compare(arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE, a, b); }

Val select(Val condition, Operand then, Operand otherwise) {
  Builder* builder = nullptr;
  const SmallVector<Value> x = unify({condition, then, otherwise}, builder);
  return builder->emit<arith::SelectOp>(x[0], x[1], x[2]);
}

Val max(Operand a, Operand b) { return binary<arith::MaxSIOp, arith::MaximumFOp>(a, b); }
Val min(Operand a, Operand b) { return binary<arith::MinSIOp, arith::MinimumFOp>(a, b); }
Val abs(Val x) { return x.is_float() ? x.builder().emit<mlir::LLVM::FAbsOp>(x.value()) : max(x, -x); }

Val mul_add(Operand a, Operand b, Operand c) {
  Builder* builder = nullptr;
  const SmallVector<Value> x = unify({a, b, c}, builder);
  return builder->emit<mlir::LLVM::FMulAddOp>(x[0], x[1], x[2]);
}

Val reinterpret(mlir::Type element, Val x) {
  const int64_t lanes = x.lanes() * x.element().getIntOrFloatBitWidth() / element.getIntOrFloatBitWidth();
  return x.builder().emit<mlir::LLVM::BitcastOp>(Builder::vector_of(element, lanes), x.value());
}

Val opaque(Val x) {
  Builder& code = x.builder();
  const bool is_index = x.type().isInteger(64);
  const char* in_vector_register = code.is_for_arm ? "=w,0" : "=v,0";
  return code.emit<mlir::LLVM::InlineAsmOp>(x.type(), x.value(), "", is_index ? "=r,0" : in_vector_register,
                                            /*has_side_effects=*/true, /*is_align_stack=*/false,
                                            mlir::LLVM::TailCallKind::None, mlir::LLVM::AsmDialectAttr(),
                                            mlir::ArrayAttr());
}

Val as_factor(Val x, int64_t lanes) {
  Builder& code = x.builder();
  if (!code.is_for_arm || x.lanes() == lanes) return x.spread(lanes);
  const Val unset = code.emit<mlir::LLVM::PoisonOp>(Builder::vector_of(x.type(), lanes));
  const Val first = opaque(code.emit<mlir::vector::InsertOp>(x.value(), unset.value(), 0));
  return pick_lanes(first, first, SmallVector<int64_t>(lanes, 0));
}

Val lane_of(Val x, int64_t lane) {
  return x.is_vector() ? x.builder().emit<mlir::vector::ExtractOp>(x.value(), lane) : x;
}

Val each_lane(int64_t lanes, function_ref<Val(int64_t)> part) {
  if (lanes == 1) return part(0);
  const Vals parts = llvm::map_to_vector(llvm::seq(lanes), part);
  return parts[0].builder().emit<mlir::vector::FromElementsOp>(Builder::vector_of(parts[0].type(), lanes),
                                                               values_of(parts));
}

Val pick_lanes(Val a, Val b, ArrayRef<int64_t> lanes) {
  return a.builder().emit<mlir::vector::ShuffleOp>(a.value(), b.value(), lanes);
}

Val fold_lanes(Val x, function_ref<Val(Val, Val)> combine) {
  const auto part = [&](int64_t begin, int64_t end) {
    if (end - begin == 1) return lane_of(x, begin);
    return pick_lanes(x, x, llvm::to_vector(llvm::seq(begin, end)));
  };
  while (x.lanes() > 1) {
    const Val low = part(0, x.lanes() / 2);
    x = combine(low, part(x.lanes() / 2, x.lanes()));
  }
  return x;
}

Val any_lane(Val mask) {
  if (!mask.is_vector()) return mask;
  return mask.builder().emit<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR, mask.value());
}

} // namespace fhc
