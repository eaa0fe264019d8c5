#include "runtime/generate/prefix_cache.h"

#include <algorithm>
#include <cmath>

namespace fh::host {

PrefixCache::PrefixCache(LanguageModel& model, int64_t snapshots)
    : model_(model), max_snapshots_(model.next().reach == 0 ? snapshots : 0), slots_(model.slot_count()) {
  for (const fh_variable& variable : variables_of(model.tables()))
    if (variable.is_per_sequence != 0 && bytes_of(variable.tensor) > 0)
      (variable.is_cache != 0 ? caches_ : whole_variables_).push_back(variable);
}

int64_t PrefixCache::common_length(const Slot& slot, const Prompt& prompt) {
  if (!prompt.may_reuse || slot.scope != prompt.scope) return 0;
  return std::ranges::mismatch(slot.tokens, prompt.tokens.first(prompt.tokens.size() - 1)).in1 -
         slot.tokens.begin();
}

PrefixCache::Source PrefixCache::source_in(const Slot& slot, const Prompt& prompt) const {
  const int64_t common = common_length(slot, prompt);
  if (slot.furthest - common <= model_.next().reach) return {&slot, common};
  Source source{&slot};
  for (const std::shared_ptr<Snapshot>& snapshot : slot.snapshots)
    if (snapshot->length <= common) source = {&slot, snapshot->length, snapshot.get()};
  return source;
}

PrefixCache::Source PrefixCache::best_source(const Prompt& prompt) const {
  Source best;
  for (const Slot& slot : slots_)
    if (const Source source = source_in(slot, prompt); source.length > best.length) best = source;
  return best;
}

// A prompt that continues most of a slot's text is the next turn of that conversation, and takes its place.
// Any other goes to the slot that has been idle the longest, and gets a copy of what it can reuse.
int64_t PrefixCache::choose_slot(const Prompt& prompt, std::span<const int64_t> free) const {
  return *std::ranges::min_element(free, {}, [&](int64_t number) {
    const Slot& slot = slots_[number];
    const int64_t common = common_length(slot, prompt);
    const bool continues = common > 0 && common >= slot.prompt_length - (slot.prompt_length / 8) - 1;
    return std::pair(continues ? -common : 0, slot.last_use);
  });
}

int64_t PrefixCache::offset_of(const Slot& slot, const fh_variable& variable) const {
  return variable.offset + ((&slot - slots_.data()) * model_.tables().slot_bytes);
}

void PrefixCache::copy_caches(const Slot& from, const Slot& to, int64_t begin, int64_t end,
                              std::vector<fh_transfer>& transfers) const {
  if (begin >= end) return;
  for (const fh_variable& cache : caches_) {
    const io::Shape shape = shape_of(cache.tensor);
    const int64_t lines = io::element_count(io::Shape(shape.begin(), shape.begin() + cache.token_axis));
    const int64_t line_bytes = bytes_of(cache.tensor) / lines;
    const int64_t token_bytes = line_bytes / shape[cache.token_axis];
    for (int64_t line = 0; line < lines; ++line) {
      const int64_t within = (line * line_bytes) + (begin * token_bytes);
      transfers.push_back({FH_TRANSFER_COPY, offset_of(to, cache) + within, (end - begin) * token_bytes,
                           offset_of(from, cache) + within});
    }
  }
}

void PrefixCache::add_whole_variables(fh_transfer_kind kind, const Slot& slot, const Source& source,
                                      std::vector<fh_transfer>& transfers) const {
  int64_t in_snapshot = 0;
  for (const fh_variable& variable : whole_variables_) {
    const int64_t bytes = bytes_of(variable.tensor);
    transfers.push_back({kind, offset_of(slot, variable), bytes,
                         source.slot != nullptr ? offset_of(*source.slot, variable) : 0,
                         source.snapshot != nullptr ? &source.snapshot->bytes[in_snapshot] : nullptr});
    in_snapshot += bytes;
  }
}

void PrefixCache::load(int64_t number, const Prompt& prompt) {
  Slot& slot = slots_[number];
  Source source = best_source(prompt);
  if (const Source own = source_in(slot, prompt); own.length == source.length) source = own;

  std::vector<fh_transfer> transfers;
  copy_caches(*source.slot, slot, common_length(slot, prompt), source.length, transfers);
  if (source.snapshot != nullptr)
    add_whole_variables(FH_TRANSFER_WRITE, slot, source, transfers);
  else if (source.slot != &slot)
    add_whole_variables(FH_TRANSFER_COPY, slot, source, transfers);
  else if (source.length == 0 && !model_.next().past_size) // A model with `past` starts anew when that is 0.
    add_whole_variables(FH_TRANSFER_CLEAR, slot, source, transfers);
  model_.transfer(transfers);

  slot.furthest = source.snapshot != nullptr || source.length == 0 ? source.length : source.slot->furthest;
  if (source.slot != &slot) slot.snapshots = source.slot->snapshots;
  std::erase_if(slot.snapshots, [&](const auto& snapshot) { return snapshot->length > source.length; });
  slot.tokens.assign(prompt.tokens.begin(), prompt.tokens.begin() + source.length);
  slot.scope = prompt.scope;
  slot.prompt_length = std::ssize(prompt.tokens);
  slot.last_use = ++clock_;
}

int64_t PrefixCache::until_snapshot(int64_t slot) const {
  if (max_snapshots_ == 0) return INT64_MAX;
  return snapshot_interval - (std::ssize(slots_[slot].tokens) % snapshot_interval);
}

void PrefixCache::extend(int64_t number, TokenSpan tokens) {
  Slot& slot = slots_[number];
  slot.tokens.insert(slot.tokens.end(), tokens.begin(), tokens.end());
  slot.furthest = std::max(slot.furthest, std::ssize(slot.tokens));
  slot.last_use = ++clock_;
  if (max_snapshots_ > 0 && slot.tokens.size() % snapshot_interval == 0) take_snapshot(slot);
}

// A slot that has all the snapshots it may keep evicts one. The next turn most likely diverges from this one
// at the end of the reply, or at its start if the template drops the reasoning. So a snapshot's worth is the
// gap that its eviction would open, divided by its distance to the next of those two places.
void PrefixCache::take_snapshot(Slot& slot) {
  const int64_t length = std::ssize(slot.tokens);
  std::vector<std::shared_ptr<Snapshot>>& kept = slot.snapshots;
  if (std::ssize(kept) == max_snapshots_) {
    const auto worth = [&](size_t i) {
      const int64_t own = kept[i]->length;
      const int64_t gap = own - (i > 0 ? kept[i - 1]->length : 0);
      const int64_t end = own < slot.prompt_length ? slot.prompt_length : length;
      const bool is_last_of_prompt =
          own < slot.prompt_length && own + snapshot_interval >= slot.prompt_length;
      return is_last_of_prompt ? INFINITY : static_cast<double>(gap) / static_cast<double>(end - own);
    };
    size_t least = 0;
    for (size_t i = 1; i < kept.size(); ++i)
      if (worth(i) < worth(least)) least = i;
    kept.erase(kept.begin() + static_cast<ptrdiff_t>(least));
  }

  int64_t bytes = 0;
  for (const fh_variable& variable : whole_variables_) bytes += bytes_of(variable.tensor);
  auto snapshot = std::make_shared<Snapshot>(Snapshot{length, std::vector<std::byte>(bytes)});
  std::vector<fh_transfer> transfers;
  add_whole_variables(FH_TRANSFER_READ, slot, {.snapshot = snapshot.get()}, transfers);
  model_.transfer(transfers);
  kept.push_back(std::move(snapshot));
}

void PrefixCache::forget() { slots_.assign(slots_.size(), {}); }

} // namespace fh::host
