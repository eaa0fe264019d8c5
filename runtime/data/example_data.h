// Examples from JSONL, packed into rows. dsl/fh/train/text.h describes the inputs that they fill.
#pragma once

#include "runtime/data/examples.h"
#include "runtime/data/split.h"

namespace fh::training {

/// Tells by the file's extension, or else by its first record.
bool holds_examples(const std::filesystem::path& path, std::string_view contents);

/// The settings of how examples become rows.
struct ExampleRules {
  enum class TooLong : uint8_t { truncate, skip, refuse };

  explicit ExampleRules(const Options& options);

  TooLong too_long;
  bool packs;
};

class ExampleData final : public Dataset {
public:
  /// Rows have `length` tokens, each of which must be below `vocabulary`.
  ExampleData(const DataRequest& request, std::string_view text, language::Codec codec, int64_t length,
              int64_t vocabulary);

  int64_t count(Part part) const override { return std::ssize(rows_of(part)); }
  std::string unit() const override { return "rows"; }
  bool fills(const fh_tensor& input) const override;
  io::Shape row_shape(const fh_tensor& /*input*/) const override { return {length_}; }
  void write(Part part, int64_t row_number, const fh_tensor& input, std::span<std::byte> row) const override;
  std::string shown(int64_t number) const override;

private:
  using Row = std::vector<const Example*>;

  const std::vector<Row>& rows_of(Part part) const { return rows_[static_cast<size_t>(part)]; }
  void read(const DataRequest& request, std::string_view text, int64_t vocabulary);
  std::vector<Row> pack(std::span<const int64_t> records, bool shares_rows) const;

  language::Codec codec_;
  int64_t length_;
  std::vector<std::vector<Example>> records_; ///< One that is left out has no examples.
  std::array<std::vector<Row>, 4> rows_;
};

} // namespace fh::training
