#include "compiler/tools/check/expectation.h"

#include "compiler/analysis/indexing.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/instrument/named_values.h"

namespace fhc::checking {
namespace {

io::Statistics statistics_of(const Array& array) {
  return io::statistics_of(
      {"", is_float(array.dtype) ? "f64" : "i64", {}, std::as_bytes(std::span(array.elements))});
}

std::optional<ClampedIndex> find_clamped(Value value, const Array& indices, const Sizes& sizes) {
  for (Operation* user : value.getUsers()) {
    const std::optional<IndexUse> use =
        attrs::watches_indices.is_on(user) ? index_use_of(user) : std::nullopt;
    if (!use || use->indices != value) continue;
    const int64_t limit = reference::value_of(use->limit, sizes);
    for (const reference::Number index : indices.elements)
      if (index.integer < 0 || index.integer >= limit)
        return {{place_text(user->getLoc()), index.integer, limit}};
  }
  return std::nullopt;
}

} // namespace

mlir::OwningOpRef<ModuleOp> Expectation::with_keys(mlir::OwningOpRef<ModuleOp> model) {
  EntryOp entry = sole_entry(*model);
  // Only the model's own gathers and scatters are watched, and not those whose results it masks. The ops of a
  // backward pass only repeat their indices.
  entry.walk([](Operation* op) {
    if (index_use_of(op) && !index_mask_of(op)) attrs::watches_indices.mark(op);
  });
  const auto exits = llvm::filter_to_vector(llvm::make_pointer_range(*entry.getBody()), is_exit);
  const auto replace = [&](Operation* exit, const std::string& key) {
    OpBuilder builder(exit);
    OutputOp::create(builder, exit->getLoc(), key, exit->getOperand(0));
    places_[key] = place_text(exit->getLoc());
    exit->erase();
  };
  for (OutputOp output : expose_names(entry))
    replace(output, value_key(labels_.emplace_back(host::Label::parse(output.getName())).name));
  for (Operation* exit : exits) {
    auto write = dyn_cast<WriteOp>(exit);
    replace(exit, write ? state_key(write.getVariable()) : output_key(cast<OutputOp>(exit).getName()));
  }
  return model;
}

void Expectation::require_affordable(const Sizes& sizes) const {
  if (const std::string excess = oracle_.excess(sizes); !excess.empty())
    throw std::runtime_error("for entry '" + oracle_.entry().getName().str() + "' the evaluator would need " +
                             excess +
                             ". Check a smaller model (--set, --context), another --entry or smaller sizes "
                             "(--size), or use --against or --trace, which have no such limit");
}

Expectation::Run Expectation::run(const Call& call, Oracle::Load load) const {
  require_affordable(call.sizes);
  Run run;
  mlir::SymbolTableCollection symbols;
  run.results = oracle_.run(call, load, [&](Value value, const Array& array) {
    if (const std::string source = source_read_by(value.getDefiningOp(), symbols); !source.empty())
      run.sources[source] = statistics_of(array).verdict();
    if (!run.clamped) run.clamped = find_clamped(value, array, call.sizes);
  });
  for (const host::Label& label : labels_) {
    const Array& array = run.results.at(value_key(label.name));
    // The value is rounded to its own type, in which it may overflow.
    const auto dtype = static_cast<fh_dtype>(array.dtype);
    run.values.push_back({label, dtype, array.shape,
                          io::statistics_of({"", std::string(io::type_name(dtype)), {}, array.bytes()})});
  }
  return run;
}

} // namespace fhc::checking
