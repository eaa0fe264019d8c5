// What every kind of export starts from.
#pragma once

#include "compiler/tools/export/export.h"
#include "compiler/tools/quantize/gguf_contents.h"

namespace fhc {

struct TunedModel {
  /// The checkpoint that has the frozen parameters.
  const fh::io::Checkpoint& base() const {
    return checkpoint.base() != nullptr ? *checkpoint.base() : checkpoint;
  }

  const ExportOptions& options;
  fh::io::Checkpoint checkpoint; ///< It has the model's names.
  GgufSpelling spelling;
  fh::host::FileGuard files;
};

/// A writer that fills a folder checks its files against `files` before it writes.
void write_peft_adapter(TunedModel& model);
void write_gguf_adapter(TunedModel& model);
void write_merged(TunedModel& model);

} // namespace fhc
