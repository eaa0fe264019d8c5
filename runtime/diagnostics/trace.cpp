#include "runtime/diagnostics/trace.h"

#include "runtime/checkpoints/tensor_file.h"

#include <algorithm>
#include <set>

namespace fh::host {
namespace {

using io::Verdict;

/// A newline can separate a label's fields, because they hold only printable text.
constexpr char label_separator = '\n';

/// The empty name finds a special entry, which gives the largest magnitude of each parameter and state.
const fh_entry* find_traced_clone(const fh_model& model, std::string_view name) {
  return find_named(table(model.entries, model.entry_count), std::string(traced_prefix).append(name));
}

SourceVerdicts examine_sources(Session& session, const fh_entry& entry, const Sizes& sizes,
                               std::span<const void* const> inputs) {
  SourceVerdicts verdicts;
  if (const fh_entry* magnitudes = find_traced_clone(session.model(), ""))
    for (const Tensor& largest : session.call(*magnitudes, sizes, {}))
      verdicts[largest.name] = io::statistics_of(largest.view()).verdict();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const fh_tensor& input = entry.inputs[i];
    const io::Bytes bytes(static_cast<const std::byte*>(inputs[i]), bytes_of(input, sizes));
    verdicts[source_text("input", input.name)] =
        io::statistics_of({input.name, std::string(io::type_name(dtype_of(input))), {}, bytes}).verdict();
  }
  return verdicts;
}

std::string holding(Verdict verdict) {
  if (verdict == Verdict::all_zero) return "is all zero";
  return verdict == Verdict::nan ? "holds NaN" : "holds an infinity";
}

std::string blame(const Observation& fault, const SourceVerdicts& sources) {
  const bool is_zero = fault.verdict() == Verdict::all_zero;
  std::string text;
  for (const std::string& source : fault.label.sources) {
    const auto found = sources.find(source);
    if (found == sources.end() || found->second == Verdict::ordinary ||
        is_zero != (found->second == Verdict::all_zero))
      continue;
    // State starts as zeros, so zeros in it are blamed only if no other source is. It comes last among the
    // sources.
    if (is_zero && !text.empty() && source.starts_with("the state")) break;
    text += (text.empty() ? "; it reads " : ", and ") + source + ", which " + holding(found->second);
  }
  if (!text.empty() || fault.label.sources.empty()) return text;
  return is_zero ? "; nothing that it reads is all zero"
                 : "; it arises here, from finite parameters and inputs";
}

std::vector<const Observation*> first_faults(std::span<const Observation> values) {
  std::vector<const Observation*> faults;
  std::set<Verdict> seen = {Verdict::ordinary};
  for (const Observation& value : values)
    if (seen.insert(value.verdict()).second) faults.push_back(&value);
  return faults;
}

std::string call_text(const fh_model& model, const fh_entry& entry, const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes_of(entry))
    text += (text.empty() ? " with " : ", ") + std::string(model.sizes[size].name) + " = " +
            std::to_string(sizes[size]);
  return "entry '" + io::printable(entry.name) + "'" + text;
}

} // namespace

Label Label::parse(std::string_view spelling) {
  std::vector<std::string> fields(1);
  for (const char character : spelling) {
    if (character == label_separator)
      fields.emplace_back();
    else
      fields.back() += character;
  }
  return {fields.at(0), fields.at(1), !fields.at(2).empty(), {fields.begin() + 3, fields.end()}};
}

std::string Label::spelling() const {
  std::string text = io::printable(name) + label_separator + io::printable(place) + label_separator +
                     (is_gradient ? "gradient" : "");
  for (const std::string& source : sources) text += label_separator + source;
  return text;
}

std::string source_text(std::string_view kind, std::string_view name) {
  return "the " + std::string(kind) + " '" + io::printable(name) + "'";
}

Verdict Observation::verdict() const {
  const Verdict plain = statistics.verdict();
  return plain == Verdict::all_zero && (dtype > FH_F16 || statistics.count == 1) ? Verdict::ordinary : plain;
}

std::string fault_text(const Observation& fault, const SourceVerdicts& sources) {
  const io::Statistics& numbers = fault.statistics;
  std::string text = "'" + fault.label.name + "' is the first value that " + holding(fault.verdict());
  if (fault.verdict() != Verdict::all_zero)
    text += " (" + std::to_string(numbers.nans > 0 ? numbers.nans : numbers.infinities) + " of " +
            std::to_string(numbers.count) + " elements)";
  return text + blame(fault, sources);
}

Trace::Trace(Session& session, const fh_entry& entry, const Sizes& sizes, std::span<const void* const> inputs)
    : tensors(session.call(*find_traced_clone(session.model(), entry.name), sizes, inputs)) {
  for (Tensor& tensor : tensors) {
    values.push_back(
        {Label::parse(tensor.name), tensor.dtype, tensor.shape, io::statistics_of(tensor.view())});
    tensor.name = values.back().label.name;
  }
  if (std::ranges::any_of(values, &Observation::is_alarming))
    sources = examine_sources(session, entry, sizes, inputs);
}

std::string Trace::table() const {
  const std::vector<const Observation*> faults = first_faults(values);
  std::vector<io::StatisticsRow> rows;
  for (const Observation& value : values) {
    std::string note = std::filesystem::path(value.label.place).filename();
    if (value.verdict() != Verdict::ordinary) note.append("  ").append(io::verdict_text(value.verdict()));
    if (std::ranges::count(faults, &value) != 0) note += "  <-- first";
    rows.push_back(
        {value.label.name, std::string(io::type_name(value.dtype)), value.shape, value.statistics, note});
  }
  return io::statistics_table(rows, "value");
}

std::string Trace::report() const {
  const std::vector<const Observation*> faults = first_faults(values);
  std::string text = table();
  for (const Observation* fault : faults)
    text += fault->label.place + ": " + fault_text(*fault, sources) + "\n";
  return faults.empty() ? text + "No value is all zero, infinite or NaN.\n" : text;
}

void Trace::save(const std::filesystem::path& file) const { write_tensors(file, tensors); }

Session::Watcher tracer(const fh_model& model, std::function<void(const std::string&)> print,
                        std::optional<std::filesystem::path> file) {
  const auto is_traced = [](const fh_entry& entry) {
    return std::string_view(entry.name).starts_with(traced_prefix);
  };
  if (std::ranges::none_of(table(model.entries, model.entry_count), is_traced))
    throw std::runtime_error(
        "this program cannot trace; add --trace to the `fhc build` command that made it");
  return [print = std::move(print), file = std::move(file), calls = std::map<std::string, int64_t>(),
          worst = Verdict::ordinary](Session& session, const fh_entry& entry, const Sizes& sizes,
                                     std::span<const void* const> inputs) mutable {
    if (worst == Verdict::nan || find_traced_clone(session.model(), entry.name) == nullptr) return;
    const Trace trace(session, entry, sizes, inputs);
    const Verdict before = worst;
    for (const Observation& value : trace.values)
      if (value.is_alarming()) worst = std::max(worst, value.verdict());
    const int64_t number = ++calls[entry.name];
    if (number > 1 && worst == before) return;
    print("Call " + std::to_string(number) + " of " + call_text(session.model(), entry, sizes) + ":\n" +
          trace.report());
    if (file) trace.save(*file);
  };
}

} // namespace fh::host
