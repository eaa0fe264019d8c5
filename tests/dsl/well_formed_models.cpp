// This file is compiled, and never run. It builds the shipped models in constant expressions. They do not do
// so themselves, because that takes a quarter of the time that `fhc build` spends compiling one.
#include <fh/fh.h>

#include <cmath>

// Each model has a namespace of its own, because they all define `Config` and `main`.
namespace bert_source {
#include "models/bert.cpp"
static_assert(well_formed(bert, Config{}));
} // namespace bert_source

namespace gemma_source {
#include "models/gemma.cpp"
static_assert(well_formed(gemma, Gemma{}));
} // namespace gemma_source

namespace gpt2_source {
#include "models/gpt2.cpp"
static_assert(well_formed(gpt2, Config{}));
} // namespace gpt2_source

namespace granite_source {
#include "models/granite.cpp"
static_assert(well_formed(granite, Granite{}));
} // namespace granite_source

namespace llama_source {
#include "models/llama.cpp"
static_assert(well_formed(llama, lm::Config{}));
} // namespace llama_source

namespace mamba2_source {
#include "models/mamba2.cpp"
static_assert(well_formed(language_model, LanguageModel{}));
} // namespace mamba2_source

namespace mlp_source {
#include "models/mlp.cpp"
static_assert(well_formed(mlp, Config{.table = {.is_trained = false}}));
} // namespace mlp_source

namespace resnet_source {
#include "models/resnet.cpp"
static_assert(well_formed(resnet, Config{}));
} // namespace resnet_source

namespace t5_source {
#include "models/t5.cpp"
static_assert(well_formed(t5, Config{}));
} // namespace t5_source

namespace whisper_source {
#include "models/whisper.cpp"
// All the entries together take more steps than Clang allows.
static_assert(well_formed(add_spectrogram, Config{}));
static_assert(well_formed(add_encoder, Config{}));
static_assert(well_formed(add_decoder, Config{}));
} // namespace whisper_source
