// Reads a Codec from the files that transformers saves, or from the vocabulary of a GGUF file.
#include "runtime/checkpoints/gguf.h"
#include "runtime/support/text_file.h"
#include "runtime/text/codec.h"
#include "runtime/text/gguf_vocabulary.h"
#include "runtime/text/json.h"
#include "runtime/text/tokenizer_config.h"
#include "runtime/text/tokenizer_json.h"

#include <utility>

namespace fh::language {
namespace {

/// Settings such as `eos_token_id` hold one id or a list. A negative one stands for none.
std::vector<TokenId> token_ids(const Json& setting) {
  std::vector<TokenId> ids;
  for (const Json& value :
       setting.is_array() || setting.is_null() ? setting.elements() : std::vector{setting}) {
    if (value.integer() >= std::int64_t{max_vocabulary_size}) value.fail("is too large for a token id");
    if (value.integer() >= 0) ids.push_back(static_cast<TokenId>(value.integer()));
  }
  return ids;
}

/// `chat_template` holds one template, or several by name, as a list or as an object.
std::string template_named(const std::string& name, const Json& setting) {
  if (setting.is_object()) return setting[name].string_or("");
  if (!setting.is_array()) return name == "default" ? setting.string_or("") : "";
  for (const Json& entry : setting.elements())
    if (entry["name"].string() == name) return entry["template"].string();
  return {};
}

class TextFiles {
public:
  TextFiles(const FileLookup& files, std::string_view origin) : files_(files), origin_(origin) {}

  Json json(std::string_view name) const {
    const auto contents = files_(name);
    return contents ? Json::parse(*contents, path(name)) : Json();
  }

  TokenizerDescription read_tokenizer() const {
    const auto contents = files_("tokenizer.json");
    if (!contents) throw Error(origin_ + " has no tokenizer.json and no GGUF vocabulary");
    return read_tokenizer_json(*contents, path("tokenizer.json"));
  }

  TokenizerSettings read_settings() const {
    return {json("tokenizer_config.json"), json("special_tokens_map.json"), json("added_tokens.json"),
            json("config.json")};
  }

  void read_template(Conventions& conventions) const {
    if (const auto source = files_("chat_template.jinja")) {
      conventions.chat_template = io::decode_text(*source, path("chat_template.jinja"));
      conventions.chat_template_name = path("chat_template.jinja");
      return;
    }
    for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
      const Json setting = json(name)["chat_template"];
      conventions.chat_template = template_named("default", setting);
      conventions.tool_template = template_named("tool_use", setting);
      conventions.chat_template_name = "the chat template in " + path(name);
      if (!conventions.chat_template.empty()) return;
    }
  }

private:
  std::string path(std::string_view name) const {
    return (origin_ + (origin_.empty() || origin_.ends_with('/') ? "" : "/")).append(name);
  }

  const FileLookup& files_;
  std::string origin_;
};

} // namespace

TokenizerDescription describe_tokenizer(const FileLookup& files, std::string_view origin) {
  const TextFiles texts(files, origin);
  TokenizerDescription description = texts.read_tokenizer();
  apply_tokenizer_settings(texts.read_settings(), description);
  return description;
}

Codec Codec::from_files(const FileLookup& files, std::string_view origin) {
  if (const auto gguf = files(io::gguf_vocabulary_file); gguf && !files("tokenizer.json"))
    return read_gguf_vocabulary(*gguf, std::string(origin.empty() ? io::gguf_vocabulary_file : origin));
  const TextFiles texts(files, origin);
  TokenizerDescription description = texts.read_tokenizer();
  const TokenizerSettings settings = texts.read_settings();
  Conventions conventions{.named_tokens = apply_tokenizer_settings(settings, description)};
  Tokenizer tokenizer(std::move(description));

  if (settings.tokenizer_config.is_null())
    for (const std::string role : {"bos_token", "eos_token"})
      if (const std::vector<TokenId> ids = token_ids(settings.model_config[role + "_id"]); !ids.empty())
        conventions.named_tokens.emplace(role, tokenizer.bytes(ids[0]));
  texts.read_template(conventions);

  for (const Json& config : {texts.json("generation_config.json"), settings.model_config})
    for (const TokenId id : token_ids(config["eos_token_id"])) conventions.end_tokens.push_back(id);
  if (const auto named = conventions.named_tokens.find("eos_token"); named != conventions.named_tokens.end())
    if (const auto id = tokenizer.find(named->second)) conventions.end_tokens.push_back(*id);
  return {std::move(tokenizer), std::move(conventions)};
}

} // namespace fh::language
