// What a graph should give, by the f64 evaluator, and how far from that a right program may be.
#pragma once

#include "compiler/tools/check/program.h"

namespace fhc::checking {

/// Gives a copy of the model with only this entry.
mlir::OwningOpRef<ModuleOp> isolate(ModuleOp model, StringRef entry);
inline EntryOp sole_entry(ModuleOp model) { return *model.getOps<EntryOp>().begin(); }

/// Whether the op rounds to whole numbers, so that its slope is zero wherever it has one.
bool is_staircase(Operation* op);

/// Both bound the norm of the error, relative to the norm of the expected value.
struct Tolerance {
  double same_rounding; ///< for a program that rounds where the graph says, though now and then the other way
  double foreign;       ///< for another framework, which rounds elsewhere
};
Tolerance tolerance_of(DType dtype);

class Oracle {
public:
  /// `model` has one entry, and may have requests for gradients.
  explicit Oracle(mlir::OwningOpRef<ModuleOp> model);

  EntryOp entry() const { return sole_entry(*model_); }
  /// The tolerance follows from the coarsest type that anything is rounded to.
  Tolerance tolerance() const { return tolerance_; }

  /// Says which limit of the evaluator a call of these sizes would pass, or gives an empty text. A size that
  /// is missing counts as its minimum. So does one outside its bounds, which the program refuses by itself.
  std::string excess(Sizes sizes) const;

  using Load = function_ref<Array(StringRef name)>;
  Arrays run(const Call& call, Load load, reference::Observer observe = nullptr) const;

  /// Evaluates the same in arithmetic that is a few times rougher than a kernel's. How far that moves a
  /// result shows what cancellation makes of rounding errors.
  Arrays run_roughly(const Call& call, Load load, bool with_tf32) const;

private:
  mlir::OwningOpRef<ModuleOp> model_;
  Tolerance tolerance_ = tolerance_of(DType::f64);
};

} // namespace fhc::checking
