// Models whose tables and code are written by hand, so that the runtime is tested without the compiler.
#pragma once

#include "runtime/core/model.h"

#include <span>
#include <vector>

namespace fh::test {

/// `affine`: x f32[batch, 3] -> y f32[batch, 2] = x weight^T + bias + shift, where `batch` is 1..5 and the
/// size `shift` is 0..9. `weight` is f32[2, 3], which a packer transposes.
/// `count`: no input -> calls i32[], the number of calls so far.
fh_model affine_model();

inline constexpr int toy_vocabulary = 130;
inline constexpr int toy_chunk = 8;
inline constexpr int toy_context = 96;

/// A language model with the parameter `bigram`, f32[vocabulary, vocabulary]. Its logits are the last
/// token's row plus a little that depends on every earlier token and its position.
fh_model cached_language_model();
/// The same, with an entry that gives the logits after each token of a draft.
fh_model speculating_language_model();
/// The same logits, from a running state: it has no `past`.
fh_model recurrent_language_model();

/// The logits that follow `tokens`, with no cache or chunks involved.
std::vector<float> toy_logits(std::span<const float> bigram, std::span<const int32_t> tokens);

/// Counts the tokens that either language model's `next` takes in.
extern int64_t toy_tokens_fed;
/// Counts the calls that feed the cached model's cache.
extern int64_t toy_calls;
/// The cached model's cache after its last call.
extern std::vector<int32_t> toy_last_cache;

} // namespace fh::test
