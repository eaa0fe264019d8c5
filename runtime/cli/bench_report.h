// What `bench` has measured, for people and for programs.
#pragma once

#include "runtime/diagnostics/profile_report.h"

#include <optional>

namespace fh::host {

struct Rate {
  std::string phase;
  std::string count_key;
  int64_t tokens;
  double tokens_per_second;
};

struct Latency {
  std::string entry;
  size_t calls;
  double median_us;
  double p999_us;
};

struct Report {
  int threads = 1;
  std::string instruction_set; ///< empty with a GPU
  int64_t depth = 0;           ///< of the first sequence
  int64_t sequences = 1;       ///< The rate of decoding is the total over these.
  std::vector<Rate> rates;
  std::vector<Latency> latencies;
  std::optional<Ceilings> ceilings;
  std::vector<Profile> profiles;
};

std::string as_text(const Report& report);
std::string as_json(const Report& report);

} // namespace fh::host
