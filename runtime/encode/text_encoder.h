// Drives the entries `embed` and `score` of any model, by the protocol that docs/embeddings.md describes.
// Each text is a call of its own, so it pays for no padding, and its result does not depend on other texts.
#pragma once

#include "runtime/encode/framing.h"
#include "runtime/encode/sentence_settings.h"
#include "runtime/session/session.h"

namespace fh::host {

class TextEncoder {
public:
  /// Throws, saying what is amiss, if the entry does not keep to the protocol. `origin` names the files.
  TextEncoder(const fh_model& model, std::string_view entry, const language::FileLookup& files,
              const std::string& origin);

  int64_t max_tokens() const { return max_tokens_; }
  int64_t width() const { return width_; }
  /// Gives the checkpoint's prompt of that name, or without a name its default one, which may be empty.
  std::string prompt(const std::optional<std::string>& name) const;

  /// Any thread may call these. As in transformers, the spelling of a control token stands for that token.
  FramedText frame(std::string_view text) const;
  FramedText frame(std::string_view first, std::string_view second) const;

  std::vector<float> embed(Session& session, const FramedText& text) const;
  struct Scores {
    std::vector<float> logits;
    std::vector<float> probabilities;
  };
  Scores score(Session& session, const FramedText& text) const;

private:
  TextEncoder(const fh_model& model, std::string_view entry, SentenceSettings settings,
              language::TokenizerDescription description);
  std::vector<Tensor> call(Session& session, const FramedText& text) const;

  const fh_entry& entry_;
  SentenceSettings settings_;
  language::Frame single_frame_;
  language::Frame pair_frame_;
  language::Tokenizer tokenizer_;
  int64_t max_tokens_ = 0;
  int64_t width_ = 0;
};

} // namespace fh::host
