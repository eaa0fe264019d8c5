#include "codegen/common/built_settings.h"

#include "compiler/ir/attributes.h"

namespace fhc {

void set_built_settings(ModuleOp model, ArrayRef<fh_built_setting> settings) {
  mlir::Builder builder(model);
  const auto text = [&](const char* value) -> mlir::Attribute {
    if (value == nullptr) return builder.getUnitAttr();
    return builder.getStringAttr(value);
  };
  const auto rows = llvm::map_to_vector(settings, [&](const fh_built_setting& row) -> mlir::Attribute {
    return builder.getArrayAttr(
        {text(row.name), text(row.value), text(row.fallback),
         builder.getDenseI64ArrayAttr({row.match_stated, row.match_recorded, row.source, row.is_recorded})});
  });
  attrs::built_settings.set(model, builder.getArrayAttr(rows));
}

std::vector<fh_built_setting> built_settings(ModuleOp model) {
  const auto rows = attrs::built_settings.of(model);
  if (!rows) return {};
  // MLIR ends every string with a zero byte.
  const auto text = [](mlir::Attribute value) {
    const auto string = dyn_cast<mlir::StringAttr>(value);
    return string ? string.data() : nullptr;
  };
  std::vector<fh_built_setting> settings;
  for (const auto row : rows.getAsRange<mlir::ArrayAttr>()) {
    const auto numbers = cast<mlir::DenseI64ArrayAttr>(row[3]);
    settings.push_back(
        {text(row[0]), text(row[1]), text(row[2]), numbers[0], numbers[1], numbers[2], numbers[3]});
  }
  return settings;
}

} // namespace fhc
