#include "compiler/driver/library/saving.h"

#include "codegen/common/built_settings.h"
#include "compiler/import/cpp/parameters.h"
#include "compiler/ir/properties.h"
#include "runtime/core/packed.h"
#include "runtime/support/pairs.h"
#include "runtime/weights/built_settings.h"
#include "runtime/weights/file_guard.h"

#include <llvm/Support/xxhash.h>

namespace fhc::library {
namespace {

namespace io = fh::io;

/// Hashes the settings that trained weights must match. A value that equals its default is left out, so that
/// stating it does not change the hash.
uint64_t hash_of_meaning(ArrayRef<fh_built_setting> settings) {
  io::Settings binding;
  for (const fh_built_setting& setting : settings) {
    StringRef name = setting.name;
    name.consume_back(".0");
    if (setting.match_recorded == FH_MATCH_ALWAYS && setting.value != nullptr &&
        (setting.fallback == nullptr || StringRef(setting.value) != setting.fallback))
      binding[name.str()] = setting.value;
  }
  return llvm::xxh3_64bits(io::encode_pairs(binding));
}

/// Gives the metadata that names the base of the `packed` parameters, and notes it in `saving`.
io::Metadata name_base(ModuleOp model, const std::filesystem::path& weights, ArrayRef<std::string> packed,
                       Saving& saving) {
  io::Checkpoint checkpoint(weights);
  checkpoint.rename(tensor_names(model));
  saving.base_records =
      io::encode_pairs({{FH_BASE_RECORD, io::fingerprint(checkpoint, packed)},
                        {FH_SOURCE_RECORD, absolute(weights)},
                        {FH_STAMPS_RECORD, io::encode_pairs(fh::host::stamps_of(checkpoint))}});
  const io::Checkpoint* base = &checkpoint;
  while (llvm::all_of(packed, [&](const std::string& name) { return base->is_from_base(name); }))
    base = base->base();
  return io::metadata_of_base(*base);
}

} // namespace

bool trains(ModuleOp model) {
  return llvm::any_of(model.getOps<ParameterOp>(),
                      [](ParameterOp op) { return op.getStateOffset().has_value(); });
}

Saving plan_saving(ModuleOp model, const std::filesystem::path& weights) {
  if (!trains(model)) return {};
  const std::vector<fh_built_setting> settings = built_settings(model);
  const io::Settings recorded = fh::host::settings_to_record(settings);
  Saving saving{.settings_hash = hash_of_meaning(settings),
                .saved_records = io::encode_pairs(
                    {{FH_ORIGIN_RECORD, FH_ORIGIN_SAVED}, {FH_RECORDED_RECORD, io::encode_pairs(recorded)}})};

  std::vector<std::string> packed;
  std::vector<io::TensorView> tensors;
  std::vector<fh_piece> pieces;
  for (ParameterOp op : declared_parameters(model)) {
    if (op.getPackerAttr()) {
      packed.push_back(op.getSymName().str());
      continue;
    }
    const fh::Type& type = type_of(op.getType());
    io::TensorView& tensor =
        tensors.emplace_back(io::TensorView{op.getSymName().str(), std::string(fh::name(type.dtype))});
    for (const Dim& extent : type.shape) tensor.shape.push_back(extent.value());
    const mlir::IntegerAttr in_state = op.getStateOffsetAttr();
    pieces.push_back(
        {(in_state ? in_state : op.getOffsetAttr()).getInt(), type.max_bytes(), in_state ? 1 : 0});
  }

  io::Metadata metadata = io::metadata_for(recorded);
  if (!weights.empty() && !packed.empty()) metadata.merge(name_base(model, weights, packed, saving));
  std::vector<size_t> order;
  const std::string head = io::safetensors_head("the library's checkpoint", tensors, metadata, order);
  if (!weights.empty() || packed.empty()) saving.checkpoint_head = head;
  for (const size_t index : order) saving.pieces.push_back(pieces[index]);
  return saving;
}

} // namespace fhc::library
