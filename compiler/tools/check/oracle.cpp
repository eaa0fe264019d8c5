#include "compiler/tools/check/oracle.h"

#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/comparison.h"

namespace fhc::checking {
namespace {

/// These are sixteen times the error of one rounding.
constexpr double rough_f32 = 0x1p-20;
constexpr double rough_f64 = 0x1p-49;

constexpr Tolerance of_bytes = {2e-2, 0.2};
constexpr Tolerance of_quantized_weights = {0, 0.5};

void remove_dead_ops(EntryOp entry) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(*entry.getBody())))
    if (mlir::isOpTriviallyDead(&op)) op.erase();
}

/// Moves each read to just before its first user, so that a parameter is in memory only from its first use to
/// its last.
void delay_reads(EntryOp entry) {
  llvm::DenseSet<Operation*> placed;
  for (Operation& op : llvm::make_early_inc_range(*entry.getBody()))
    op.walk([&](Operation* user) {
      for (const Value operand : user->getOperands())
        if (auto read = operand.getDefiningOp<ReadOp>(); read && placed.insert(read).second)
          read->moveBefore(&op);
    });
}

Tolerance tolerance_for(Operation* op) {
  if (isa<DequantizeOp>(op)) return of_quantized_weights;
  if (auto product = dyn_cast<ContractOp>(op); product && is_quantized(product)) return of_bytes;
  if (!isa<MapOp, ConvertOp, ContractOp, ReduceOp, AttentionOp>(op)) return {};
  const DType dtype = type_of(op->getResult(0)).dtype;
  if (dtype == DType::i8 && is_staircase(op)) return of_bytes;
  return tolerance_of(dtype);
}

/// Gives the operands whose elements are terms of a sum.
SmallVector<unsigned> summed_operands(Operation* op) {
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && reduce.getFunction() == Function::add) return {0};
  if (auto hero = dyn_cast<Hero>(op)) return hero.getSummedOperands();
  return {};
}

double roughness_of_terms(Operation* op, DType dtype, bool with_tf32) {
  if (dtype == DType::f64) return rough_f64;
  auto product = dyn_cast<ContractOp>(op);
  if (!product || !with_tf32) return rough_f32;
  return right_storage_of(product).dtype == DType::bf16 ? 0x1p-7 : 0x1p-10;
}

} // namespace

mlir::OwningOpRef<ModuleOp> isolate(ModuleOp model, StringRef entry) {
  mlir::OwningOpRef<ModuleOp> copy = ModuleOp::create(model.getLoc());
  for (Operation& op : *model.getBody())
    if (auto other = dyn_cast<EntryOp>(op); !other || other.getName() == entry) copy->push_back(op.clone());
  return copy;
}

bool is_staircase(Operation* op) {
  if (auto map = dyn_cast<MapOp>(op))
    return map.getFunction() == Function::round || map.getFunction() == Function::floor;
  return isa<ConvertOp>(op) && is_float(type_of(op->getOperand(0)).dtype) &&
         !is_float(type_of(op->getResult(0)).dtype);
}

Tolerance tolerance_of(DType dtype) {
  if (dtype == DType::f64) return {1e-11, 1e-9};
  if (dtype == DType::f32) return {1e-5, 1e-4};
  if (dtype == DType::f16) return {1e-3, 1e-2};
  return dtype == DType::bf16 ? Tolerance{8e-3, 0.1} : Tolerance{};
}

Oracle::Oracle(mlir::OwningOpRef<ModuleOp> model) : model_(std::move(model)) {
  remove_dead_ops(entry());
  if (entry().walk([](GradOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    decompose_attention(*model_);
  // Warnings are dropped, since compiling the model prints them. If there is an error, it is the last
  // diagnostic.
  std::string last;
  const mlir::ScopedDiagnosticHandler keep(model_->getContext(), [&](mlir::Diagnostic& diagnostic) {
    last = source_line(diagnostic.getLocation()) + diagnostic.str();
  });
  if (failed(differentiate(*model_))) throw std::runtime_error(last);
  mix_precision(*model_);
  remove_dead_ops(entry());
  delay_reads(entry());
  entry().walk([&](Operation* op) {
    const Tolerance needed = tolerance_for(op);
    tolerance_ = {std::max(tolerance_.same_rounding, needed.same_rounding),
                  std::max(tolerance_.foreign, needed.foreign)};
  });
}

Arrays Oracle::run(const Call& call, Load load, reference::Observer observe) const {
  return reference::evaluate(*model_, entry().getName(), {call.sizes, call.inputs, {}, {}, load}, observe)
      .outputs;
}

Arrays Oracle::run_roughly(const Call& call, Load load, bool with_tf32) const {
  const mlir::OwningOpRef<ModuleOp> rough = model_.get().clone();
  DenseMap<Value, double> terms;
  rough.get().walk([&](Operation* op) {
    OpBuilder builder(op);
    for (const unsigned number : summed_operands(op)) {
      const fh::Type& type = type_of(op->getOperand(number));
      if (!is_float(type.dtype)) continue;
      op->setOperand(number,
                     GraphBuilder(builder, op->getLoc()).create<BarrierOp>(type, op->getOperand(number)));
      terms[op->getOperand(number)] = roughness_of_terms(op, type.dtype, with_tf32);
    }
  });
  const auto disturb = [&](Value value, Array& array) {
    if (terms.contains(value))
      reference::jitter(array, terms[value]);
    else if (array.dtype == DType::f32)
      reference::round_roughly(array, rough_f32);
  };
  return reference::evaluate(*rough, entry().getName(), {call.sizes, call.inputs, {}, {}, load}, disturb)
      .outputs;
}

} // namespace fhc::checking
