#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/data/split.h"
#include "runtime/text/token.h"

namespace fh::training {

/// A tokenizer's files, by name.
using TextFiles = std::map<std::string, std::string>;

/// Collects the tokenizer's files that `find` has, and throws if the main one is missing. `owner` is for the
/// message.
TextFiles tokenizer_files(const std::function<std::optional<std::string>(std::string_view name)>& find,
                          const std::string& owner);
/// The tokenizer of the checkpoint that a run starts from. Without a checkpoint, ids are bytes.
TextFiles tokenizer_of(const std::optional<io::Checkpoint>& start);

/// Where the files of --tokenizer may be, by name. It is a tokenizer.json under any name, a folder that holds
/// one, or the word `bytes`, which has no files.
std::map<std::string, std::filesystem::path> tokenizer_paths(const std::filesystem::path& path);
TextFiles read_tokenizer_files(const std::filesystem::path& path);

/// Windows of a text's tokens, as long as the entry takes. In training a window starts at every token. In the
/// other parts each starts on the last token of the one before, so that no token is predicted twice.
class TextData final : public Dataset {
public:
  /// Rows have `length` tokens, each of which must be below `vocabulary`.
  TextData(const DataRequest& request, std::vector<language::TokenId> tokens, int64_t length,
           int64_t vocabulary);

  int64_t count(Part part) const override;
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;

private:
  int64_t stride(Part part) const { return part == Part::training ? 1 : std::max<int64_t>(length_ - 1, 1); }

  std::vector<language::TokenId> tokens_;
  int64_t length_ = 0;
  Split::Bounds bounds_{};
};

/// Reads a plain text, or the examples of a JSONL file.
std::unique_ptr<Dataset> open_text_data(const DataRequest& request, const TextFiles& tokenizer);

} // namespace fh::training
