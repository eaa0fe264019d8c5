#include "compiler/import/cpp/gguf_spelling.h"

#include "compiler/import/cpp/parameters.h"
#include "compiler/ir/attributes.h"

namespace fhc {
namespace {

using fh::io::GgufValue;

ArrayRef<mlir::NamedAttribute> entries_of(mlir::DictionaryAttr dictionary) {
  return dictionary ? dictionary.getValue() : ArrayRef<mlir::NamedAttribute>();
}

GgufValue value_of(mlir::Attribute attribute) {
  if (const auto whole = dyn_cast<mlir::IntegerAttr>(attribute))
    return GgufValue::of_number(GgufValue::Type::u32, static_cast<double>(whole.getInt()));
  if (const auto real = dyn_cast<mlir::FloatAttr>(attribute))
    return GgufValue::of_number(GgufValue::Type::f32, real.getValueAsDouble());
  return GgufValue::of_string(cast<mlir::StringAttr>(attribute).getValue());
}

} // namespace

fh::io::GgufNames gguf_names(ModuleOp model) {
  fh::io::GgufNames names;
  for (const mlir::NamedAttribute entry : entries_of(attrs::gguf_names.of(model))) {
    const auto place = cast<mlir::ArrayAttr>(entry.getValue());
    names[entry.getName().str()] = {cast<mlir::StringAttr>(place[0]).str(),
                                    cast<mlir::IntegerAttr>(place[1]).getInt()};
  }
  return names;
}

GgufSpelling gguf_spelling(ModuleOp model) {
  GgufSpelling spelling{.names = tensor_names(model)};
  for (const mlir::NamedAttribute entry : entries_of(attrs::gguf_metadata.of(model)))
    spelling.metadata.emplace(entry.getName().str(), value_of(entry.getValue()));
  for (const mlir::NamedAttribute entry : entries_of(attrs::gguf_supplied.of(model)))
    for (const auto value : cast<mlir::ArrayAttr>(entry.getValue()).getAsRange<mlir::FloatAttr>())
      spelling.supplied[entry.getName().str()].push_back(static_cast<float>(value.getValueAsDouble()));
  return spelling;
}

} // namespace fhc
