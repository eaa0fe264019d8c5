#pragma once

#include "runtime/data/csv_layout.h"
#include "runtime/data/dataset.h"

namespace fh::training {

/// What the settings under `data.` say about a table. The features come first, and then the answers: the
/// column of classes, or the targets.
struct TableLayout : CsvLayout {
  explicit TableLayout(const Options& options);

  std::span<const Column> answers() const { return std::span(columns).subspan(features); }

  size_t features = 0;
  bool classifies = false;
};

/// Gives the settings that `given` lacks to describe the table in a file: which columns hold numbers and
/// which categories, and the classes. It notes what it takes each column for, and why it leaves one out.
io::Settings describe_table(const std::filesystem::path& path, const Options& given, const Note& note);

} // namespace fh::training
