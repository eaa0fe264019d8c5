#include "compiler/tools/explain/report.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Format.h>
#include <llvm/Support/JSON.h>

namespace fhc::explanation {
namespace {

/// Spells a number with a metric prefix, as in "1.53 G".
std::string scaled(double number) {
  size_t power = 0;
  constexpr std::array prefixes = {"", "k", "M", "G", "T", "P"};
  for (; number >= 999.5 && power + 1 < prefixes.size(); ++power) number /= 1000;
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.3g %s", number, prefixes.at(power));
  return text;
}

std::string bytes_text(auto bytes) { return scaled(static_cast<double>(bytes)) + "B"; }

std::string estimate_text(double seconds) {
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.1f us on an H200 (an estimate)", seconds * 1e6);
  return text;
}

std::string work_text(double float_operations, double int8_operations, double bytes) {
  return (int8_operations > 0 ? scaled(int8_operations) + "OP in int8, " : "") + scaled(float_operations) +
         "FLOP, " + bytes_text(bytes) + " moved";
}

/// A name or a line of source must not steer the terminal.
std::string printable(StringRef text) {
  std::string result = llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return result;
}

std::string place_text(const Access& access) {
  if (access.name.empty()) return access.type + " at " + access.space + " + " + std::to_string(access.offset);
  return access.space + " " + access.name + " " + access.type;
}

class TextWriter {
public:
  explicit TextWriter(const Report& report) : report_(report) {}

  std::string write() && {
    out_ << printable(report_.model) << " for " << report_.target << "\n";
    for (const Entry& entry : report_.entries) write(entry);
    write("weights", report_.weights);
    write("state", report_.state);
    return std::move(text_);
  }

private:
  void write(const Entry& entry) {
    out_ << "\nentry " << printable(entry.name) << (entry.variant.empty() ? "" : ", its variant for ")
         << printable(entry.variant) << "\n";
    SmallVector<std::string> sizes;
    for (const auto& [name, size] : entry.sizes)
      sizes.push_back(printable(name) + " = " + std::to_string(size));
    const auto total = [&](double Step::* field) {
      double sum = 0;
      for (const Step& step : entry.steps) sum += step.*field * static_cast<double>(step.iterations);
      return sum;
    };
    out_ << "  " << entry.steps.size() << " kernels" << (sizes.empty() ? "" : "; at ")
         << llvm::join(sizes, ", ") << ": "
         << work_text(total(&Step::float_operations), total(&Step::int8_operations), total(&Step::bytes))
         << "\n";
    if (entry.launches && entry.estimated_seconds)
      out_ << "  " << *entry.launches << " launches: " << estimate_text(*entry.estimated_seconds) << "\n";

    for (const Run& run : entry.runs) {
      if (run.times > 1)
        out_ << "\n  repeated " << run.times << " times, as #" << run.first + 1 << " to #"
             << run.first + (run.length * run.times) << ":\n";
      for (size_t i = run.first; i < run.first + run.length; ++i)
        write(entry, i, run.times > 1 ? "  | " : "  ");
    }
    for (const auto& [space, arena] : entry.arenas) write(entry, space, arena);
  }

  void write(const Entry& entry, size_t number, StringRef margin) {
    const Step& step = entry.steps[number];
    const auto field = [&](const char* name, const std::string& text) {
      if (!text.empty()) out_ << margin << "    " << llvm::left_justify(name, 8) << printable(text) << "\n";
    };
    out_ << margin.rtrim() << "\n" << margin << "#" << number + 1 << " " << printable(step.label) << "\n";
    for (const SourceLine& line : step.lines)
      field(&line == step.lines.begin() ? "source" : "",
            abbreviate(line) + (line.is_node() ? "" : "  ") + report_.text_of(line).str());
    field("ops", step.ops);
    field("work", work_text(step.float_operations, step.int8_operations, step.bytes) +
                      (step.iterations != 1
                           ? ", in each of " + std::to_string(step.iterations) + " iterations of a loop"
                           : ""));
    field("grid", step.grids);
    if (step.estimated_seconds) field("time", estimate_text(*step.estimated_seconds));
    field("storage", llvm::join(step.storage, "; "));
    for (const std::string& slow : step.slow_paths) field("slow", slow);
    field("note", step.note);
    for (const Access& read : step.reads) {
      field(&read == step.reads.data() ? "reads" : "",
            place_text(read) + (read.producer ? ", from #" + std::to_string(*read.producer + 1) : ""));
      if (!read.why_apart.empty()) field("", "  not fused: " + read.why_apart);
    }
    for (const Access& write : step.writes)
      field(&write == step.writes.data() ? "writes" : "",
            place_text(write) + (write.in_place ? ", in place" : ""));
  }

  void write(const Entry& entry, StringRef space, const Arena& arena) {
    out_ << "\n  " << space << ": " << bytes_text(arena.bytes) << " for the largest sizes";
    if (arena.buffers.empty()) return void(out_ << "\n");
    out_ << "; at most " << bytes_text(arena.peak_bytes) << " are live, at #" << arena.peak_step + 1
         << "\n        offset      size  lifetime\n";
    const Run* run = entry.runs.data();
    for (const Buffer& buffer : arena.buffers) {
      while (buffer.first >= run->first + (run->length * run->times)) ++run;
      if (buffer.first >= run->first + run->length) continue;
      out_ << llvm::format_decimal(buffer.offset, 14) << llvm::right_justify(bytes_text(buffer.bytes), 10)
           << "  "
           << llvm::left_justify(
                  "#" + std::to_string(buffer.first + 1) + " to #" + std::to_string(buffer.last + 1), 16)
           << buffer.type << (buffer.updates > 0 ? ", updated in place" : "");
      if (run->times > 1) out_ << " (the first of " << run->times << ")";
      out_ << "\n";
    }
  }

  void write(StringRef name, const Space& space) {
    out_ << "\n" << name << ": " << bytes_text(space.bytes) << "\n";
    if (!space.families.empty()) out_ << "  first offset      size  count\n";
    for (const Family& family : space.families)
      out_ << llvm::format_decimal(family.offsets[0], 14) << llvm::right_justify(bytes_text(family.bytes), 10)
           << llvm::format_decimal(std::ssize(family.offsets), 7) << "  " << printable(family.name) << " "
           << printable(family.type) << "\n";
  }

  const Report& report_;
  std::string text_;
  llvm::raw_string_ostream out_{text_};
};

} // namespace

std::string as_text(const Report& report) { return TextWriter(report).write(); }

} // namespace fhc::explanation
