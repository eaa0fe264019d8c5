// One reverse sweep of autodiff. It is seeded with the gradients of some values, visits the ops from the last
// to the first, and lets each op's rule add to the gradients of its inputs. For y = a * b with the gradient
// g, the rule gives g * b to a, and g * a to b. A value is active if it depends on a variable.
#pragma once

#include "compiler/ir/build.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {

class Backward {
public:
  /// `ops` are in order. Only what depends on `variables` gets a gradient. New ops go to the builder's place.
  Backward(OpBuilder& builder, SmallVector<Operation*> ops, mlir::ValueRange variables);

  bool is_active(Value value) const { return active_.contains(value); }
  /// Adds to the gradient of `value`; a null gradient is zero.
  void seed(Value value, Value gradient);
  /// Fails, with a diagnostic, at an op that has no rule.
  llvm::LogicalResult run();
  /// Gives null if no gradient has reached the value.
  Value gradient(Value value);
  Value gradient_or_zeros(Value value);
  /// Lets the forward pass use the ops that rules have put in the place of others. Call it last.
  void finish();

  /// What the rule for one op works with. Inputs are numbered through the op's operands, then its captures.
  struct Step {
    Backward& pass;
    OpBuilder& builder;
    GraphBuilder graph;
    SmallVector<Value> inputs;    ///< as the pass knows them; the rule's op may be a recomputed copy
    SmallVector<Value> gradients; ///< of the results, where null is zero
    bool is_masked;               ///< some of the gradient's zeros come from a branch not taken

    bool wants(size_t input) const { return pass.is_active(inputs[input]); }
    /// Calls `gradient` only if the input wants one.
    void give(size_t input, function_ref<Value()> gradient);
    /// Gives a gradient to the positions from `start` on along `axis` of input 0.
    void give_part(int64_t axis, const Dim& start, Value gradient);
  };

  void replace_when_finished(Operation* old, Operation* replacement) {
    replacements_.emplace_back(old, replacement);
  }

private:
  struct Part {
    int64_t axis;
    Dim start;
    Value gradient;
  };
  /// A value's gradient so far. The gradients of its slices are kept as parts until it is asked for, so that
  /// they become one concat and not a sum of padded tensors.
  struct Sum {
    Value whole;
    SmallVector<Part, 0> parts;
    bool is_masked = false;
  };

  void recompute(RecomputeOp op);
  Value join_parts(const fh::Type& type, SmallVector<Part, 0>& parts);

  OpBuilder& builder_;
  SmallVector<Operation*> ops_;
  llvm::DenseSet<Value> active_;
  DenseMap<Value, Sum> sums_;
  mlir::IRMapping recomputed_;
  SmallVector<std::pair<Operation*, Operation*>> replacements_;
};

/// Applies the op's rule, which is its vector-Jacobian product. Fails if it has none.
llvm::LogicalResult apply_rule(Operation* op, Backward::Step& step);
void differentiate_map(MapOp op, Backward::Step& step);
void differentiate_attention(AttentionOp op, Backward::Step& step);
llvm::LogicalResult differentiate_scan(ScanOp op, Backward::Step& step);

/// Writes attention in simpler ops, which store its scores.
Value decompose(GraphBuilder& graph, AttentionOp op);

} // namespace fhc
