#include "runtime/cli/weight_source.h"

namespace fh::host {
namespace fs = std::filesystem;
namespace {

/// The checkpoint that the program's own packed file came from, which need not be the one of the build.
std::optional<fs::path> source_of_own_file(const Invocation& invocation) {
  auto records = read_packed_records(invocation.packed_file);
  if (!records || (*records)[FH_SOURCE_RECORD].empty()) return std::nullopt;
  fs::path source = (*records)[FH_SOURCE_RECORD];
  if (!fs::exists(source))
    throw std::runtime_error(invocation.packed_file.string() + " came from " + source.string() +
                             ", which is gone; name a checkpoint with --weights");
  return source;
}

/// An old packed file does not record whether a library trained it. It is safe to replace if its values equal
/// those of its source.
bool is_known_to_be_repeatable(const fs::path& path, const fh_model& model) {
  try {
    return fh_contents_of(path.c_str()) == FH_HOLDS_UNMARKED_PACKED &&
           PackedFile(path, model).equals_its_source();
  } catch (const std::runtime_error&) {
    return false;
  }
}

} // namespace

void pack(const Invocation& invocation, const PackOptions& options) {
  std::optional<PackedFile> old;
  if (invocation.weights && PackedFile::recognises(*invocation.weights) &&
      !old.emplace(*invocation.weights, invocation.model).was_migrated())
    throw std::runtime_error(invocation.weights->string() + " is packed already; `pack` takes a checkpoint");
  Invocation own = invocation;
  if (!own.weights) own.weights = source_of_own_file(invocation);
  const fs::path output = options.output.value_or(invocation.packed_file);
  own.files.reads_weights(own.weights.value_or(own.model.checkpoint));
  own.files.writes(output, FH_HOLDS_PACKED |
                               (is_known_to_be_repeatable(output, own.model) ? FH_HOLDS_UNMARKED_PACKED : 0));
  own.files.check();
  if (is_regular_file(output) && file_size(output) > 0 && !PackedFile::recognises(output))
    throw std::runtime_error("will not replace " + output.string() +
                             ", which is not a file of packed weights");

  if (old) return old->save_as(output);
  const std::optional<io::Checkpoint> checkpoint = open_checkpoint(own);
  const std::string summary =
      write_packed_file(output, own.model, checkpoint ? &*checkpoint : nullptr, own.threads);
  if (!summary.empty()) invocation.note(summary);
}

} // namespace fh::host
