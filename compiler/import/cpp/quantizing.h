// The driver's part in `fhc build --quantize`. The model chooses each parameter's format, and the program
// encodes it as it packs; but only the driver can tell the model what a checkpoint's values rule out.
#pragma once

#include "compiler/ir/dialect.h"
#include "runtime/checkpoints/checkpoint.h"

namespace fhc {

/// The matrices that have to stay floats, by name, each with the reason.
using PlainTensors = std::map<std::string, std::string>;

/// Empty unless the settings ask for a format.
PlainTensors find_plain_tensors(const fh::io::Checkpoint& checkpoint, const fh::io::Settings& settings);

/// Tells the user of the matrices that do not get that format.
void mention_other_formats(ModuleOp model, const fh::io::Settings& settings, const PlainTensors& plain);

} // namespace fhc
