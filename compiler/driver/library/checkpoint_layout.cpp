#include "compiler/driver/library/checkpoint_layout.h"

#include "runtime/io/checkpoint.h"

#include <llvm/Support/Endian.h>
#include <llvm/Support/JSON.h>

namespace fhc::library {
namespace {

std::string as_unicode(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

/// A base may not have one itself.
std::string base_of(const std::filesystem::path& weights) {
  const fh::io::Checkpoint checkpoint(weights);
  return std::filesystem::absolute(checkpoint.base() != nullptr ? checkpoint.base()->path() : weights);
}

} // namespace

CheckpointLayout checkpoint_layout(ModuleOp model, const std::filesystem::path& weights) {
  auto parameters = llvm::to_vector(model.getOps<ParameterOp>());
  const auto is_frozen = [](ParameterOp op) { return !op.getStateOffsetAttr(); };
  if (llvm::all_of(parameters, is_frozen)) return {};
  const auto is_packed = [](ParameterOp op) { return op.getPackerAttr() || op.getFormatAttr(); };
  const bool has_base = !weights.empty() && llvm::any_of(parameters, is_packed);
  llvm::erase_if(parameters, is_packed);

  CheckpointLayout layout;
  llvm::json::Object head;
  if (has_base)
    head["__metadata__"] = llvm::json::Object{{fh::io::trained::base_key, as_unicode(base_of(weights))}};
  int64_t end = 0;
  // The widest first, which keeps every tensor aligned.
  for (const int64_t width : {8, 4, 2, 1})
    for (ParameterOp op : parameters) {
      const fh::Type& type = type_of(op.getType());
      if (byte_width(type.dtype) != width) continue;
      const mlir::IntegerAttr offset = is_frozen(op) ? op.getOffsetAttr() : op.getStateOffsetAttr();
      layout.pieces.push_back({offset.getInt(), type.max_bytes(), is_frozen(op) ? 0 : 1});
      const int64_t begin = std::exchange(end, end + type.max_bytes());
      head[as_unicode(op.getSymName())] = llvm::json::Object{
          {"dtype", StringRef(fh::name(type.dtype)).upper()},
          {"shape",
           llvm::json::Array(llvm::map_to_vector(type.shape, [](const Dim& dim) { return dim.value(); }))},
          {"data_offsets", {begin, end}}};
    }

  layout.head.resize(8);
  llvm::raw_string_ostream(layout.head) << llvm::json::Value(std::move(head));
  layout.head.resize(llvm::alignTo(layout.head.size(), 8), ' ');
  llvm::support::endian::write64le(layout.head.data(), layout.head.size() - 8);
  return layout;
}

} // namespace fhc::library
