#include "tests/fuzz/chat_codec.h"

#include "runtime/text/byte_spelling.h"

#include <nlohmann/json.hpp>

namespace fh::fuzz {
namespace {

language::Codec codec_with(const std::string& markers) {
  auto tokenizer = nlohmann::json::parse(R"({
    "added_tokens": [{"id": 256, "content": "<s>", "special": true}, {"id": 257, "content": "</s>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false},
    "decoder": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": []}})");
  for (int byte = 0; byte < 256; ++byte)
    tokenizer["model"]["vocab"][language::to_byte_alphabet(std::string(1, static_cast<char>(byte)))] = byte;
  const std::string turns =
      "{% for m in messages %}<s>{{ m.role }}\n{{ m.content or '' }}"
      "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}</s>{% endfor %}"
      "{% if add_generation_prompt %}<s>assistant\n{% endif %}";
  const nlohmann::json config{{"eos_token", "</s>"}, {"chat_template", markers + turns}};
  const std::map<std::string_view, std::string> files{{"tokenizer.json", tokenizer.dump()},
                                                      {"tokenizer_config.json", config.dump()}};
  const auto find = [&](std::string_view name) {
    return files.contains(name) ? std::optional<std::string_view>(files.at(name)) : std::nullopt;
  };
  return language::Codec::from_files(find, "the model");
}

} // namespace

const language::Codec& chat_codec(std::string_view choice) {
  const auto with_tools = [](const std::string& markers) {
    return codec_with("{% if tools %}{{ tools | tojson }}" + markers + "{% endif %}");
  };
  static const std::array codecs{codec_with(""), with_tools("<tool_call><think>"),
                                 with_tools("<|tool_call><|channel>"), with_tools("<|tool_call|><response>"),
                                 with_tools("<|start_header_id|>")};
  return codecs[choice.empty() ? 0 : (choice[0] & 15) % codecs.size()];
}

} // namespace fh::fuzz
