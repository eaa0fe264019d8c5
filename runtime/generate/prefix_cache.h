// Prefix caching: each slot remembers the tokens that its state holds, so that a new prompt feeds only those
// after the longest prefix that any slot has. If one holds A B C and the prompt is A B D, a transformer goes
// on from `past` = 2, in that slot or in another that gets a copy of the first two positions.
//
// A recurrence cannot step back. So its state is saved in a snapshot at every 256th token, and a prompt goes
// on from the last snapshot within its common prefix. The ring buffer of a sliding window can step back only
// as far as it still holds the window, which is its "reach", and is too large for snapshots.
#pragma once

#include "runtime/generate/language_model.h"

#include <memory>

namespace fh::host {

class PrefixCache {
public:
  static constexpr int64_t snapshot_interval = 256;

  /// Each slot keeps at most `snapshots`.
  PrefixCache(LanguageModel& model, int64_t snapshots);

  TokenSpan tokens_in(int64_t slot) const { return slots_[slot].tokens; }

  /// Prompts share a prefix only if they have the same scope.
  struct Prompt {
    TokenSpan tokens;
    std::string_view scope = {};
    bool may_reuse = true;
  };
  /// Gives the most tokens of the prompt that need not be fed. The last one always is, for its logits.
  int64_t reusable(const Prompt& prompt) const { return best_source(prompt).length; }
  /// Gives the one of the `free` slots in which the prompt destroys the least.
  int64_t choose_slot(const Prompt& prompt, std::span<const int64_t> free) const;
  /// Makes the slot hold the reusable part of the prompt.
  void load(int64_t slot, const Prompt& prompt);

  /// Gives the most tokens that the slot may be fed at once, so that it stops where a snapshot is due.
  int64_t until_snapshot(int64_t slot) const;
  /// Notes that the slot has been fed these tokens.
  void extend(int64_t slot, TokenSpan tokens);
  /// Takes the last tokens back, which must be within the model's reach.
  void retract(int64_t slot, int64_t count) {
    slots_[slot].tokens.resize(slots_[slot].tokens.size() - count);
  }
  /// Empties every slot, for when the model's state is no longer known.
  void forget();

private:
  struct Snapshot {
    int64_t length;
    std::vector<std::byte> bytes;
  };
  struct Slot {
    Tokens tokens;
    std::string scope;
    /// This is the most tokens that it has held since it last started from the first token or a snapshot.
    int64_t furthest = 0;
    int64_t prompt_length = 0; ///< The prompt that was last loaded had this many tokens.
    uint64_t last_use = 0;
    /// They are sorted by length, and slots may share them.
    std::vector<std::shared_ptr<Snapshot>> snapshots;
  };
  struct Source {
    const Slot* slot = nullptr;
    int64_t length = 0;
    Snapshot* snapshot = nullptr; ///< If it is null, the slot's own state serves.
  };

  static int64_t common_length(const Slot& slot, const Prompt& prompt);
  Source source_in(const Slot& slot, const Prompt& prompt) const;
  Source best_source(const Prompt& prompt) const;
  int64_t offset_of(const Slot& slot, const fh_variable& variable) const;
  void copy_caches(const Slot& from, const Slot& to, int64_t begin, int64_t end,
                   std::vector<fh_transfer>& transfers) const;
  void add_whole_variables(fh_transfer_kind kind, const Slot& slot, const Source& source,
                           std::vector<fh_transfer>& transfers) const;
  void take_snapshot(Slot& slot);

  LanguageModel& model_;
  int64_t max_snapshots_;
  std::vector<fh_variable> caches_;
  std::vector<fh_variable> whole_variables_; ///< This is the rest of a sequence's state.
  std::vector<Slot> slots_;
  uint64_t clock_ = 0;
};

} // namespace fh::host
