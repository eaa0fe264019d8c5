#include "compiler/import/cpp/parameters.h"

#include "compiler/import/cpp/gguf_spelling.h"
#include "compiler/ir/attributes.h"

namespace fhc {
namespace {

std::vector<fh::io::TensorRule> tensor_rules(ModuleOp model) {
  std::vector<fh::io::TensorRule> rules;
  const auto listed = attrs::tensor_rules.of(model);
  if (!listed) return rules;
  for (const auto rule : listed.getAsRange<mlir::ArrayAttr>()) {
    const auto word = [&](unsigned index) { return cast<mlir::StringAttr>(rule[index]).str(); };
    rules.push_back({word(0), word(1), word(2), cast<mlir::IntegerAttr>(rule[3]).getInt()});
  }
  return rules;
}

} // namespace

fh::io::TensorNames tensor_names(ModuleOp model) { return {tensor_rules(model), gguf_names(model)}; }

bool apply_tensor_rules(ModuleOp model, fh::io::Checkpoint& checkpoint) {
  const std::vector<fh::io::TensorView> before = checkpoint.tensors();
  checkpoint.rename({tensor_rules(model)});
  constexpr auto name = &fh::io::TensorView::name;
  return !checkpoint.untied().empty() || !std::ranges::equal(before, checkpoint.tensors(), {}, name, name);
}

void match_parameters(ModuleOp model, fh::io::Checkpoint& checkpoint) {
  checkpoint.rename(tensor_names(model));
  std::vector<std::string> names;
  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    const auto shape = llvm::map_to_vector(parameter.getListedType().shape,
                                           [](const Dim& extent) { return extent.value(); });
    const std::string& name = names.emplace_back(parameter.getSymName());
    if (!parameter.getAdapter() || !checkpoint.lacks_adapter(name)) checkpoint.require(name, shape);
  }
  if (const std::string warning = checkpoint.check_unused(names); !warning.empty())
    llvm::errs() << "fhc: warning: " << warning << '\n';
}

} // namespace fhc
