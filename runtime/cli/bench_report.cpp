#include "runtime/cli/bench_report.h"

#include <iomanip>
#include <sstream>

namespace fh::host {

std::string as_json(const Report& report) {
  std::ostringstream json;
  json << R"({"threads": )" << report.threads;
  if (!report.instruction_set.empty())
    json << R"(, "instruction_set": )" << std::quoted(report.instruction_set);
  if (!report.rates.empty())
    json << R"(, "depth": )" << report.depth << R"(, "sequences": )" << report.sequences;
  for (const Rate& rate : report.rates)
    json << ", " << std::quoted(rate.count_key) << ": " << rate.tokens << ", "
         << std::quoted(rate.phase + "_tokens_per_s") << ": " << rate.tokens_per_second;
  json << R"(, "entries": {)";
  for (const Latency& latency : report.latencies)
    json << (&latency == report.latencies.data() ? "" : ", ") << std::quoted(latency.entry)
         << R"(: {"calls": )" << latency.calls << R"(, "median_us": )" << latency.median_us
         << R"(, "p999_us": )" << latency.p999_us << "}";
  json << "}";
  if (report.ceilings) json << R"(, "ceilings": )" << as_json(*report.ceilings);
  if (report.ceilings && !report.profiles.empty())
    json << R"(, "profile": )" << as_json(report.profiles, *report.ceilings);
  json << "}\n";
  return json.str();
}

std::string as_text(const Report& report) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(1) << "threads: " << report.threads << "\n";
  if (!report.instruction_set.empty()) text << "instruction set: " << report.instruction_set << "\n";
  if (report.sequences > 1) text << "sequences in decode: " << report.sequences << "\n";
  for (const Rate& rate : report.rates)
    text << rate.phase << ": " << rate.tokens_per_second << " tokens/s (" << rate.tokens
         << " tokens at depth " << report.depth << ")\n";
  for (const Latency& latency : report.latencies)
    text << latency.entry << ": median " << latency.median_us << " us, p99.9 " << latency.p999_us << " us ("
         << latency.calls << " calls)\n";
  if (!report.ceilings) return text.str();
  text << as_text(*report.ceilings);
  for (const Profile& profile : report.profiles) text << as_text(profile, *report.ceilings);
  return text.str();
}

} // namespace fh::host
