// Bounds checks, hoisted out of the kernels to the start of a call. An update of T rows at `past` in a cache
// of 4,096 gives the check past + T <= 4096. The pass runs before any op is simplified away, so that which
// calls are refused does not depend on optimisation.
#include "compiler/analysis/indexing.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/instrument/index_expression.h"
#include "compiler/passes/passes.h"

#include <llvm/ADT/SetVector.h>

namespace fhc {
namespace {

class Checks {
public:
  explicit Checks(mlir::MLIRContext* context) : builder_(context) {}

  void add_for(Operation* op) {
    for (const Value result : op->getResults())
      for (const Dim& extent : shape_of(result)) require_at_most(0, extent);
    if (auto slice = dyn_cast<SliceOp>(op))
      require_within(fh::rules::reach(slice.getStart(), shape_of(slice)[slice.getAxis()], slice.getStep()),
                     shape_of(slice.getInput())[slice.getAxis()]);
    if (auto update = dyn_cast<UpdateOp>(op))
      require_within(fh::rules::reach(update.getStart(), shape_of(update.getPatch())[update.getAxis()], 1),
                     shape_of(update)[update.getAxis()]);
    if (auto hero = dyn_cast<Hero>(op))
      for (const auto& [needed, available] : hero.getSizeChecks()) require_at_most(needed, available);
    if (const std::optional<IndexUse> use = index_use_of(op)) {
      require_at_most(1, use->limit);
      if (const mlir::ArrayAttr check = index_check_of(op)) index_checks_.insert(check);
    }
  }

  void attach_to(EntryOp entry) {
    SmallVector<mlir::Attribute> sizes;
    for (const fh::Symbol& symbol : symbols_under(entry)) sizes.push_back(attribute(Dim(symbol)));
    entry.setSizesAttr(builder_.getArrayAttr(sizes));
    entry.setSizeChecksAttr(builder_.getArrayAttr(size_checks_.getArrayRef()));
    entry.setIndexChecksAttr(builder_.getArrayAttr(index_checks_.getArrayRef()));
  }

private:
  DimAttr attribute(const Dim& dim) { return DimAttr::get(builder_.getContext(), dim); }

  void require_at_most(const Dim& needed, const Dim& available) {
    if ((available - needed).min() < 0)
      size_checks_.insert(builder_.getArrayAttr({attribute(needed), attribute(available)}));
  }

  void require_within(const fh::rules::Reach& reach, const Dim& extent) {
    require_at_most(0, reach.begin);
    require_at_most(reach.end, extent);
  }

  mlir::Builder builder_;
  llvm::SetVector<mlir::Attribute> size_checks_;
  llvm::SetVector<mlir::Attribute> index_checks_;
};

} // namespace

void derive_checks(ModuleOp module) {
  for (EntryOp entry : module.getOps<EntryOp>()) {
    Checks checks(module.getContext());
    entry.walk([&](Operation* op) { checks.add_for(op); });
    checks.attach_to(entry);
  }
}

} // namespace fhc
