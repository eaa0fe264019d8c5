#pragma once

#include "runtime/data/time_fields.h"

#include <string>
#include <vector>

namespace fh::io {

/// Learns how a column spells its times, and spells others alike. After "3/31/24 1:30 PM" it writes the next
/// morning as "4/1/24 9:00 AM".
class TimeSpelling {
public:
  /// `fields` are parts of `lowered`, which is the cell in lower case.
  void learn(std::string_view cell, std::string_view lowered, const TimeFields& fields);

  /// Whether the hours run from 1 to 24, so that midnight belongs to the day before.
  bool ends_day_at_24() const { return has_hour_24_ && !has_hour_0_; }
  std::string write(std::chrono::sys_days day, int64_t time_of_day, int16_t offset) const;

private:
  struct Piece {
    std::optional<TimeField> field; ///< none for the text between two fields
    std::string sample;
  };
  /// What all cells together show of a field, where one alone may not: "12" or "May" could be either form.
  struct Form {
    size_t widest = 0;
    bool is_short = false; ///< Some number has one digit, or some name is abbreviated.
    bool has_leading_zero = false;
  };

  const Form& form_of(TimeField field) const { return forms_[static_cast<size_t>(field)]; }
  std::string number(TimeField field, int64_t value) const;
  std::string name(const Piece& piece, std::string_view whole) const;
  std::string date_field(const Piece& piece, std::chrono::sys_days day) const;
  std::string time_field(const Piece& piece, int64_t time) const;

  std::vector<Piece> pieces_; ///< These are of the first cell that has the most fields.
  size_t field_count_ = 0;
  std::array<Form, time_field_count> forms_;
  bool has_hour_0_ = false;
  bool has_hour_24_ = false;
};

} // namespace fh::io
