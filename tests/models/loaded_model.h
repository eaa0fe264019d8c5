// A model that harness.Library has built, with its weights.
#pragma once

#include "runtime/weights/packing.h"

#include <dlfcn.h>

namespace fh::test {

inline const fh_model& load_model(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  const void* model = library != nullptr ? dlsym(library, "fh_compiled_model") : nullptr;
  if (model == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const fh_model*>(model);
}

/// With "-" as the checkpoint, the parameters are seeded.
inline host::Weights read_weights(const fh_model& model, const std::string& path, int threads) {
  if (path == "-") return host::pack_weights(model, host::seeded_parameters(model, threads), threads);
  io::Checkpoint checkpoint(path);
  checkpoint.rename(io::tensor_names_of(model));
  return host::pack_weights(model, host::checkpoint_parameters(model, checkpoint));
}

} // namespace fh::test
