#pragma once

#include "runtime/cli/commands.h"
#include "runtime/encode/text_encoder.h"
#include "runtime/text/codec.h"
#include "runtime/weights/packed_file.h"

namespace fh::host {

/// Finds a command's weights and tokenizer. It takes the first of these that exists: --weights, the program's
/// own packed file, the checkpoint that the program was built with, and seeded values.
class WeightSource {
public:
  /// This is quick, since nothing is packed until `open_session`.
  explicit WeightSource(const Invocation& invocation);

  Session open_session() const;
  /// Whether the weights came from a checkpoint, directly or through a packed file.
  bool has_checkpoint() const { return packed_ ? !packed_->source().empty() : checkpoint_.has_value(); }
  /// Whether the parameters still have their seeded values.
  bool is_untrained() const;
  std::optional<std::string> text_file(std::string_view name) const;
  /// The settings that fhc recorded as it trained the weights.
  io::Settings recorded_settings() const;
  language::Codec read_codec() const;
  TextEncoder read_encoder(std::string_view entry) const;
  /// Calls `read` with the tokenizer's files, and with their place for messages.
  void
  read_text_files(const std::function<void(const language::FileLookup&, const std::string&)>& read) const;

private:
  /// Calls `read` with a language::FileLookup and the name of its files, and gives its result.
  auto with_text_files(const auto& read) const;
  void open_own_packed_file();

  const Invocation& invocation_;
  std::optional<PackedFile> packed_;
  std::optional<io::Adapter> adapter_; ///< It replaces the one in the packed file.
  std::optional<io::Checkpoint> checkpoint_;
};

/// The checkpoint that --weights names, or else the one that the program was built with, if any.
std::optional<io::Checkpoint> open_checkpoint(const Invocation& invocation);

} // namespace fh::host
