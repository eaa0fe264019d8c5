#pragma once

#include "runtime/text/codec.h"
#include "tests/support/strings.h"

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fh::test {

using Ids = std::vector<language::TokenId>;

Ids to_ids(std::span<const language::TokenId> ids);
std::vector<std::string> split(std::string_view text, std::string_view separator);

/// A `tokenizer.json` with a JSON merge patch applied. Its tokens, from id 0: a, b, c, Ġ, ab, bc, Ġa, aa,
/// the bytes E6, AD and AA that make 歪, and the control tokens <s> (11), </s> (12) and <|user|> (13).
std::string tiny_tokenizer_json(std::string_view patch = "{}");

language::Codec codec_of(const std::map<std::string, std::string>& files);
language::Codec codec_in(const std::filesystem::path& folder);

// These check against what the scripts tests/peers/text_*.py recorded.
void replay_suite(const language::Codec& codec, std::string_view suite_json);
void replay_texts(const language::Tokenizer& tokenizer, std::string_view suite_json);
void replay_suite_with_files(std::string_view suite_json);
void replay_template(std::string_view case_json);
/// This also checks the marks: a user's text has the sign ¤ in each spelling of a control token.
void replay_templates(std::string_view suite_json);

} // namespace fh::test
