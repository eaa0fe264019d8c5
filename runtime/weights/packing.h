// From parameters as a checkpoint holds them to the weights as the code reads them.
#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/session/session.h"

#include <functional>
#include <set>

namespace fh::host {

/// Gives each parameter's plain bytes, or its rows of blocks if it is quantized. They must last until the
/// next is asked for.
using ReadParameter = std::function<io::Bytes(const fh_parameter&)>;

struct ParameterSource {
  ReadParameter read;
  /// This is called with bytes that will not be read again, so that they can leave the resident set.
  std::function<void(io::Bytes)> release = [](io::Bytes) {};
  /// A line on the floats that have been quantized as they were read; empty if none was.
  std::function<std::string()> summary = [] { return std::string(); };
};

/// Whether it is an adapter that has yet to be trained, and so starts from its seeded values.
bool is_new_adapter(const fh_parameter& parameter, const io::Checkpoint& checkpoint);

/// Checks every parameter's name, shape and type at once, but for those in `except`. A narrower float is
/// widened, and floats for a quantized parameter are encoded. The checkpoint must outlive the result.
ParameterSource checkpoint_parameters(const fh_model& model, const io::Checkpoint& checkpoint,
                                      const std::set<std::string>& except = {}, int threads = 1);

/// Each parameter's initial values, seeded by its name and by the setting `train.seed`.
ParameterSource seeded_parameters(const fh_model& model, int threads = 1);

Weights pack_weights(const fh_model& model, const ParameterSource& source, int threads = 1);
Weights pack_weights(const fh_model& model, const ReadParameter& read, int threads = 1);

/// Gives the rank of the model's adapters, or 0 if it has none.
int64_t adapter_rank(const fh_model& model);

/// Packs the adapter into weights that no session uses yet, in place of the one that they have. It must have
/// the model's names and rank. Of a mapped file, only the pages that change are copied, and the file stays as
/// it is.
void swap_adapter(const fh_model& model, const io::Adapter& adapter, const Weights& weights);

/// Holds one parameter or fold at a time, and hands each to `write`. The sources of folds are read again.
void pack_each(const fh_model& model, const ParameterSource& source, int threads,
               const std::function<void(int64_t offset, io::Bytes packed)>& write);

} // namespace fh::host
