// From a record of JSONL to the tokens that a model sees, and those of them that it is trained on.
#pragma once

#include "runtime/text/codec.h"
#include "runtime/text/field.h"

namespace fh::training {

struct Example {
  std::vector<language::TokenId> tokens;
  std::vector<bool> is_trained; ///< for each token; never for the first, which nothing predicts
};

/// Whether the record has one of the keys that make it an example.
bool is_example(const language::Field& record);

/// Reads `messages`, `prompt` and `completion`, or `text`. A chat gives several examples if its template
/// rewrites earlier turns, and none if all its replies have the weight 0. Throws a language::Error.
std::vector<Example> examples_of(const language::Field& record, const language::Codec& codec);

/// Gives the text and then the ids, each with the trained parts in brackets.
std::string describe_example(const Example& example, const language::Tokenizer& tokenizer);

} // namespace fh::training
