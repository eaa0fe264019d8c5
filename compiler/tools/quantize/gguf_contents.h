// What a GGUF file that is made from a checkpoint holds, as the checkpoint's model says.
#pragma once

#include "compiler/import/cpp/gguf_spelling.h"
#include "compiler/import/cpp/model_options.h"
#include "runtime/quantize/gguf_file.h"
#include "runtime/weights/file_guard.h"

namespace fhc {

/// Runs the model's source. The metadata is empty if it does not say how GGUF spells it.
GgufSpelling spelling_of(const ModelOptions& options, fh::host::FileGuard& files);

/// Lists the model's tensors under their GGUF names. Unused tensors are left out, since llama.cpp refuses a
/// file that has any.
fh::quantize::GgufContents as_spelled(fh::io::Checkpoint& checkpoint, const GgufSpelling& spelling);

/// Gives the usual format of the matrix that gives the logits, where the others have this one.
fh::Format output_format_for(const fh::Format& format);

} // namespace fhc
