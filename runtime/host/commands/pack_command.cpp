#include "runtime/host/commands/weight_source.h"

namespace fh::host {

void pack(const Invocation& invocation, const PackOptions& options) {
  if (invocation.weights && PackedFile::recognises(*invocation.weights))
    throw std::runtime_error(invocation.weights->string() + " is packed already; `pack` takes a checkpoint");
  const std::filesystem::path output = options.output.value_or(invocation.packed_file);
  if (is_regular_file(output) && file_size(output) > 0 && !PackedFile::recognises(output))
    throw std::runtime_error("will not replace " + output.string() +
                             ", which is not a file of packed weights");

  const std::optional<io::Checkpoint> checkpoint = open_checkpoint(invocation);
  const std::string summary =
      write_packed_file(output, invocation.model, checkpoint ? &*checkpoint : nullptr, invocation.threads);
  if (!summary.empty()) invocation.note(summary);
}

} // namespace fh::host
