#include "runtime/data/text_data.h"

#include "runtime/checkpoints/gguf.h"
#include "runtime/data/example_data.h"
#include "runtime/session/sizes.h"
#include "runtime/support/text_file.h"
#include "runtime/text/byte_spelling.h"
#include "runtime/text/codec.h"

#include <algorithm>
#include <cstring>

namespace fh::training {
namespace fs = std::filesystem;
namespace {

using std::to_string;

constexpr const char* main_file = "tokenizer.json";

/// Makes a tokenizer whose ids are the bytes. It is an ordinary tokenizer.json, so that other tools can read
/// the text of a model that was trained on bytes.
std::string byte_tokenizer() {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling = language::to_byte_alphabet(std::string(1, static_cast<char>(byte)));
    vocabulary.append(byte == 0 ? "\"" : ",\"").append(byte == '"' || byte == '\\' ? "\\" : "");
    vocabulary.append(spelling).append("\":").append(to_string(byte));
  }
  const std::string level =
      R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":false,"use_regex":false})";
  return R"({"version":"1.0","added_tokens":[],"pre_tokenizer":)" + level + R"(,"decoder":)" + level +
         R"(,"model":{"type":"BPE","merges":[],"vocab":{)" + vocabulary + "}}}";
}

language::Codec codec_of(const TextFiles& files) {
  const auto find = [&](std::string_view name) {
    const auto found = files.find(std::string(name));
    return found == files.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  };
  return language::Codec::from_files(find, "");
}

std::vector<language::TokenId> tokens_of(const std::string& contents, const fs::path& path,
                                         const TextFiles& files) {
  if (files.contains(main_file) && files.at(main_file) == byte_tokenizer()) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(contents.data());
    return {bytes, bytes + contents.size()};
  }
  const language::Codec codec = codec_of(files);
  try {
    return codec.tokenizer().encode(io::decode_text(contents, path.string()),
                                    language::ControlTokens::as_tokens);
  } catch (const language::Error& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

void require_tokens(const fh_tensor& input) {
  if (std::string_view(input.name) != "tokens" || input.dtype != FH_I32 || input.rank != 2)
    throw std::runtime_error("a text fills only the input 'tokens', i32[B, T], not '" +
                             std::string(input.name) + "', " + host::type_text(input));
}

} // namespace

TextFiles tokenizer_files(const std::function<std::optional<std::string>(std::string_view name)>& find,
                          const std::string& owner) {
  TextFiles files;
  for (const std::string_view name : io::checkpoint_text_files)
    if (std::optional<std::string> contents = find(name)) files.emplace(name, std::move(*contents));
  if (files.contains(main_file) || files.contains(std::string(io::gguf_vocabulary_file))) return files;
  throw std::runtime_error(owner +
                           " has no tokenizer, so the ids that its weights expect are unknown; put its " +
                           "tokenizer.json beside it, or give `train` --tokenizer PATH or --tokenizer bytes");
}

TextFiles tokenizer_of(const std::optional<io::Checkpoint>& start) {
  if (!start) return {{main_file, byte_tokenizer()}};
  return tokenizer_files(std::bind_front(&io::Checkpoint::text_file, &*start), start->path());
}

std::map<std::string, fs::path> tokenizer_paths(const fs::path& path) {
  if (path == "bytes" && !fs::exists(path)) return {};
  const fs::path main = fs::is_directory(path) ? path / main_file : path;
  std::map<std::string, fs::path> paths{{main_file, main}};
  // A config.json beside the tokenizer is left out, since it describes another model.
  for (const std::string_view name : io::checkpoint_text_files)
    if (name != "config.json") paths.emplace(name, main.parent_path() / name);
  return paths;
}

TextFiles read_tokenizer_files(const fs::path& path) {
  TextFiles files;
  for (const auto& [name, file] : tokenizer_paths(path))
    if (name == main_file || fs::exists(file)) files[name] = io::read_file(file);
  return files.empty() ? tokenizer_of(std::nullopt) : files;
}

std::unique_ptr<Dataset> open_text_data(const DataRequest& request, const TextFiles& tokenizer) {
  const fh_entry& entry = request.entry;
  const host::Sizes sizes = host::largest_sizes(request.model, entry);
  int64_t length = 0;
  for (const fh_tensor& input : host::inputs_of(entry)) {
    if (input.is_optional != 0) continue;
    require_tokens(input);
    length = host::shape_of(input, sizes)[1];
  }
  int64_t vocabulary = INT64_MAX;
  // The indices of a check with nodes need not be the tokens, so each call checks those.
  for (const fh_index_check& check : host::table(entry.index_checks, entry.index_check_count))
    if (check.node_count == 0) vocabulary = std::min(vocabulary, fh_evaluate(&check.limit, sizes.data()));

  const std::string contents = io::read_file(request.path);
  if (holds_examples(request.path, contents))
    return std::make_unique<ExampleData>(request, io::decode_text(contents, request.path.string()),
                                         codec_of(tokenizer), length, vocabulary);
  return std::make_unique<TextData>(request, tokens_of(contents, request.path, tokenizer), length,
                                    vocabulary);
}

TextData::TextData(const DataRequest& request, std::vector<language::TokenId> tokens, int64_t length,
                   int64_t vocabulary)
    : tokens_(std::move(tokens)), length_(length) {
  const fs::path& path = request.path;
  const bool split = request.purpose != Part::query;
  fitted_.fingerprint = Hash().add(std::as_bytes(std::span(tokens_))).text();
  const auto outside = std::ranges::find_if(tokens_, [&](int64_t id) { return id >= vocabulary; });
  if (outside != tokens_.end())
    throw std::runtime_error(path.string() + " has the token " + to_string(*outside) + " at position " +
                             to_string(outside - tokens_.begin()) + ", outside the model's 0.." +
                             to_string(vocabulary - 1));
  if (split)
    bounds_ = Split(request.options, Kind::text).bounds(std::ssize(tokens_), "tokens of " + path.string());
  if (const int64_t usable = split ? bounds_[1] : std::ssize(tokens_); usable < length_)
    throw std::runtime_error(path.string() + " gives " + to_string(usable) + " tokens, and one row takes " +
                             to_string(length_));
}

int64_t TextData::count(Part part) const {
  const auto [begin, end] = stretch_of(part, bounds_, std::ssize(tokens_));
  return end - begin < length_ ? 0 : (end - begin - length_) / stride(part) + 1;
}

io::Shape TextData::row_shape(const fh_tensor& input) const {
  require_tokens(input);
  return {length_};
}

void TextData::write(Part part, int64_t example, const fh_tensor& /*input*/, std::span<std::byte> row) const {
  const int64_t first = stretch_of(part, bounds_, std::ssize(tokens_)).first + example * stride(part);
  std::memcpy(row.data(), &tokens_[first], row.size());
}

} // namespace fh::training
