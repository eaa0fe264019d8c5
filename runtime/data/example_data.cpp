#include "runtime/data/example_data.h"

#include "runtime/data/csv.h"
#include "runtime/data/json_lines.h"
#include "runtime/session/seeding.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <cstring>

namespace fh::training {
namespace {

constexpr std::string_view tokens_input = "tokens", starts_input = "starts", ignored_input = "ignored";

int64_t trained_count(const Example& example) { return std::ranges::count(example.is_trained, true); }

/// Counts the records to which something happened, and remembers the first.
struct RecordTally {
  void add(const std::string& place) {
    if (count++ == 0) first = place;
  }
  void tell(const Note& note, const std::string& what) const {
    if (count > 0)
      note(counted(count, "example") + " " + what + (count > 1 ? "; the first is " : ": ") + first);
  }

  int64_t count = 0;
  std::string first;
};

/// Cuts or drops the examples that do not fit a row, and returns whether there was any. Those that have no
/// trained token are dropped too.
bool apply_limit(std::vector<Example>& examples, int64_t length, ExampleRules::TooLong policy) {
  bool was_too_long = false;
  for (Example& example : examples) {
    // What follows the last trained token teaches nothing, and need not fit.
    const int64_t needed = std::find(example.is_trained.rbegin(), example.is_trained.rend(), true).base() -
                           example.is_trained.begin();
    if (needed > length && policy == ExampleRules::TooLong::refuse)
      throw language::Error("the example has " + std::to_string(needed) + " tokens, and a row only " +
                            std::to_string(length) + " (train.length, data.too_long)");
    was_too_long |= needed > length;
    example.tokens.resize(std::min(std::ssize(example.tokens), length));
    example.is_trained.resize(example.tokens.size());
    // The examples stay for the whole run, so they must not keep the memory of what was cut off.
    example.tokens.shrink_to_fit();
    example.is_trained.shrink_to_fit();
  }
  if (was_too_long && policy == ExampleRules::TooLong::skip) examples.clear();
  std::erase_if(examples, [](const Example& example) { return trained_count(example) == 0; });
  return was_too_long;
}

} // namespace

bool holds_examples(const std::filesystem::path& path, std::string_view contents) {
  const std::string extension = io::lower_case(path.extension().native());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  bool begins_with_one = false;
  try {
    for_each_record(io::decode_text(contents, ""), "",
                    [&](const language::Field& record, const std::string&) {
                      begins_with_one = is_example(record);
                      return false;
                    });
    return begins_with_one;
  } catch (const std::runtime_error&) {
    return false;
  }
}

ExampleRules::ExampleRules(const Options& options)
    : too_long(options.choice<TooLong>("data.too_long", {"truncate", "skip", "refuse"})),
      packs(!options.choice<bool>("data.pack", {"true", "false"})) {}

ExampleData::ExampleData(const DataRequest& request, std::string_view text, language::Codec codec,
                         int64_t length, int64_t vocabulary)
    : codec_(std::move(codec)), length_(length) {
  const auto takes = [&](std::string_view input) {
    return host::find_named(host::inputs_of(request.entry), input) != nullptr;
  };
  if (!takes(ignored_input))
    throw std::runtime_error(request.path.string() + " holds examples, but the entry '" + request.entry.name +
                             "' has no input 'ignored' for their masks; add_text_training declares it");
  read(request, text, vocabulary);

  std::vector<int64_t> kept;
  Hash hash;
  int64_t tokens = 0, trained = 0;
  for (int64_t number = 0; number < std::ssize(records_); ++number) {
    if (!records_[number].empty()) kept.push_back(number);
    for (const Example& example : records_[number]) {
      hash.add(std::as_bytes(std::span(example.tokens)))
          .add(std::string(example.is_trained.begin(), example.is_trained.end()));
      tokens += std::ssize(example.tokens);
      trained += trained_count(example);
    }
  }
  fitted_.fingerprint = hash.text();
  // Packed rows have no hashes by which a test could leave out those of training, and a query has no rows.
  if (request.purpose == Part::query || request.test_rule(fitted_.fingerprint).leaves_out_seen)
    throw std::runtime_error(
        request.path.string() +
        " holds examples, which `predict` takes only with --test, from the file and the split of training");
  request.note(counted(std::ssize(kept), "example") + " with " + counted(tokens, "token") + ", of which " +
               std::to_string(trained) + " are trained");

  const RowSplit split(request, Kind::text,
                       {.count = std::ssize(kept), .class_of = [](int64_t) { return 0; }, .hash_of = {}},
                       fitted_);
  for (const Part part : {Part::training, Part::validation, Part::test}) {
    std::vector<int64_t> records;
    for (const int64_t row : split.rows(part)) records.push_back(kept[row]);
    // A file is often sorted, and a row should not be all of one kind.
    std::ranges::sort(records, {}, [](int64_t record) { return host::random_bits(1, record); });
    rows_[static_cast<size_t>(part)] =
        pack(records, ExampleRules(request.options).packs && takes(starts_input));
  }
}

void ExampleData::read(const DataRequest& request, std::string_view text, int64_t vocabulary) {
  const ExampleRules rules(request.options);
  RecordTally cut, too_long, untrained, divided;
  for_each_record(text, request.path, [&](const language::Field& record, const std::string& place) {
    std::vector<Example>& examples = records_.emplace_back(examples_of(record, codec_));
    if (examples.size() > 1) divided.add(place);
    if (apply_limit(examples, length_, rules.too_long))
      (examples.empty() ? too_long : cut).add(place);
    else if (examples.empty())
      untrained.add(place);
    for (const Example& example : examples)
      if (const int64_t token = std::ranges::max(example.tokens); token >= vocabulary)
        throw language::Error("the token " + std::to_string(token) + " is outside the model's 0.." +
                              std::to_string(vocabulary - 1));
    return true;
  });
  const std::string row = std::to_string(length_) + " tokens (train.length, data.too_long)";
  cut.tell(request.note, "cut to " + row);
  too_long.tell(request.note, "left out as longer than " + row);
  untrained.tell(request.note, "left out for having no token to train");
  divided.tell(request.note, "trained turn by turn, as the template rewrites earlier turns");
}

// This is best-fit bin packing: an example goes into the fullest row that has room for it.
std::vector<ExampleData::Row> ExampleData::pack(std::span<const int64_t> records, bool shares_rows) const {
  std::vector<Row> rows;
  std::multimap<int64_t, size_t> rows_by_room;
  for (const int64_t record : records)
    for (const Example& example : records_[record]) {
      const auto fitting = rows_by_room.lower_bound(std::ssize(example.tokens));
      std::pair<int64_t, size_t> place(length_, rows.size());
      if (fitting == rows_by_room.end()) {
        rows.emplace_back();
      } else {
        place = *fitting;
        rows_by_room.erase(fitting);
      }
      rows[place.second].push_back(&example);
      if (shares_rows) rows_by_room.emplace(place.first - std::ssize(example.tokens), place.second);
    }
  return rows;
}

bool ExampleData::fills(const fh_tensor& input) const {
  return input.name == tokens_input || input.name == starts_input || input.name == ignored_input;
}

// Each position of a row's padding is an example of its own, so that attention has nothing to do there.
void ExampleData::write(Part part, int64_t row_number, const fh_tensor& input,
                        std::span<std::byte> row) const {
  int32_t place = 0;
  const auto put = [&](language::TokenId token, int32_t start, bool is_trained) {
    if (input.name == ignored_input)
      row[place] = is_trained ? std::byte{0} : std::byte{1};
    else
      std::memcpy(&row[place * sizeof start], input.name == starts_input ? &start : &token, sizeof start);
    ++place;
  };
  for (const Example* example : rows_of(part)[row_number]) {
    const int32_t start = place;
    for (size_t i = 0; i < example->tokens.size(); ++i)
      put(example->tokens[i], start, example->is_trained[i]);
  }
  while (place < length_) put(0, place, false);
}

std::string ExampleData::shown(int64_t number) const {
  if (number > std::ssize(records_))
    throw std::runtime_error("there is no example " + std::to_string(number) + "; the file has " +
                             std::to_string(records_.size()));
  std::string text;
  for (const Example& example : records_[number - 1]) text += describe_example(example, codec_.tokenizer());
  if (text.empty())
    throw std::runtime_error("example " + std::to_string(number) + " is left out of training");
  return text;
}

} // namespace fh::training
