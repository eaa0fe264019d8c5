#include "compiler/tools/inspect/inspect.h"

#include "compiler/tools/inspect/tensor_values.h"
#include "runtime/diagnostics/statistics.h"
#include "runtime/support/nearest.h"
#include "runtime/support/reals.h"

#include <nlohmann/json.hpp>

#include <fnmatch.h>

namespace fhc {
namespace {

namespace io = fh::io;
using std::to_string;

/// What is known of a tensor, or of one row of it.
struct Sighting : io::StatisticsRow {
  io::Verdict verdict = io::Verdict::ordinary;
  bool is_fault = false;
  std::vector<double> row;
};

bool passes_filter(const std::string& name, const std::string& filter) {
  const auto matches = [&](const std::string& pattern) {
    if (pattern.find('*') == std::string::npos) return name.find(pattern) != std::string::npos;
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  };
  return matches(filter) || (name.find('.') == std::string::npos && matches(io::hct_name(filter)));
}

/// A vector is one row.
int64_t row_count(const io::TensorView& tensor) { return tensor.shape.size() < 2 ? 1 : tensor.shape[0]; }

std::vector<io::TensorView> chosen_tensors(const io::Checkpoint& checkpoint, const InspectOptions& options) {
  std::vector<std::string> names;
  std::vector<io::TensorView> chosen;
  for (const io::TensorView& tensor : checkpoint.tensors()) {
    names.push_back(io::printable(tensor.name));
    const auto passes = std::bind_front(passes_filter, tensor.name);
    if (options.filters.empty() || std::ranges::any_of(options.filters, passes)) chosen.push_back(tensor);
  }
  for (const std::string& filter : options.filters)
    if (std::ranges::none_of(chosen, [&](const auto& tensor) { return passes_filter(tensor.name, filter); }))
      throw std::runtime_error(options.weights.string() + " has no tensor that matches '" + filter + "'" +
                               io::suggest(filter, names));
  for (const io::TensorView& tensor : chosen)
    if (options.row && *options.row >= row_count(tensor))
      throw std::runtime_error("tensor '" + io::printable(tensor.name) + "' is " +
                               io::shape_text(tensor.shape) + ", so it has no row " +
                               to_string(*options.row) +
                               (chosen.size() > 1 ? "; choose tensors with --filter" : ""));
  // Numbers within names are compared by value, so that layer 2 comes before layer 10.
  std::ranges::sort(chosen, [](const auto& a, const auto& b) {
    return llvm::StringRef(a.name).compare_numeric(b.name) < 0;
  });
  return chosen;
}

Sighting look_at(const io::Checkpoint& checkpoint, const io::TensorView& tensor, std::optional<int64_t> row) {
  Sighting seen{{tensor.name, tensor.type, tensor.shape}};
  if (!has_readable_values(tensor)) {
    seen.note = "a type that is not read";
    return seen;
  }
  const int64_t count = io::element_count(tensor.shape) / (row ? row_count(tensor) : 1);
  io::Statistics& statistics = seen.statistics.emplace();
  read_values(checkpoint, tensor, row.value_or(0) * count, count, [&](std::span<const double> values) {
    statistics.add(values);
    if (row) seen.row.insert(seen.row.end(), values.begin(), values.end());
  });
  if (tensor.name == io::trained::history_name) return seen;

  seen.verdict = statistics.verdict();
  seen.note = io::verdict_text(seen.verdict);
  // Biases, an adapter's second matrix and an optimizer's moments begin as zeros.
  const bool may_be_zero = tensor.shape.size() < 2 || tensor.name.starts_with(io::trained::prefix) ||
                           tensor.name.ends_with(".lora_B.weight");
  seen.is_fault = seen.verdict > (may_be_zero ? io::Verdict::all_zero : io::Verdict::ordinary);
  return seen;
}

int64_t value_count(std::span<const Sighting> sightings) {
  int64_t count = 0;
  for (const Sighting& seen : sightings) count += io::element_count(seen.shape);
  return count;
}

/// Formats a value with enough digits to read it back exactly.
std::string value_text(double value) {
  if (std::isnan(value)) return "nan";
  if (value == std::trunc(value) && std::abs(value) < 0x1p53) return to_string(static_cast<int64_t>(value));
  return io::real_text(value, static_cast<float>(value) == value ? FH_F32 : FH_F64);
}

/// Gives a line such as "NaN: 'a' and 2 more". It names a fault before a tensor that may have this verdict.
std::string flagged_text(std::span<const Sighting> sightings, io::Verdict verdict) {
  std::vector<std::string> names;
  for (const bool is_fault : {true, false})
    for (const Sighting& seen : sightings)
      if (seen.verdict == verdict && seen.is_fault == is_fault) names.push_back(io::printable(seen.name));
  if (names.empty()) return "";
  return std::string(io::verdict_text(verdict)) + ": '" + names[0] + "'" +
         (names.size() > 1 ? " and " + to_string(names.size() - 1) + " more\n" : "\n");
}

void print_sightings(std::span<const Sighting> sightings, std::optional<int64_t> row) {
  llvm::raw_ostream& out = llvm::outs();
  out << io::statistics_table(std::vector<io::StatisticsRow>(sightings.begin(), sightings.end()));
  for (const Sighting& seen : sightings) {
    if (seen.row.empty()) continue;
    out << "\nrow " << *row << " of " << io::printable(seen.name) << ":\n";
    for (size_t i = 0; i < seen.row.size(); ++i)
      out << value_text(seen.row[i]) << (i % 8 == 7 || i + 1 == seen.row.size() ? '\n' : ' ');
  }
  std::map<std::string, int64_t> by_type;
  for (const Sighting& seen : sightings) by_type[seen.type] += io::element_count(seen.shape);
  out << '\n'
      << sightings.size() << (sightings.size() == 1 ? " tensor, " : " tensors, ") << value_count(sightings)
      << " values";
  const char* separator = ": ";
  for (const auto& [type, count] : by_type)
    out << std::exchange(separator, ", ") << count << " in " << io::printable(type);
  out << '\n';
  for (const io::Verdict verdict : {io::Verdict::nan, io::Verdict::infinite, io::Verdict::all_zero})
    out << flagged_text(sightings, verdict);
}

nlohmann::ordered_json json_of(const Sighting& seen, bool has_row) {
  using Json = nlohmann::ordered_json;
  Json json = {{"name", seen.name}, {"type", seen.type}, {"shape", seen.shape}};
  if (!seen.statistics) return json;
  const auto if_any = [](int64_t count, double value) { return count > 0 ? Json(value) : Json(); };
  const io::Statistics& of = *seen.statistics;
  json["count"] = of.count;
  json["non_zeros"] = of.non_zeros;
  json["non_zero_share"] = if_any(of.count, of.non_zero_share());
  json["min"] = if_any(of.finite_count(), of.min);
  json["max"] = if_any(of.finite_count(), of.max);
  json["mean"] = if_any(of.finite_count(), of.mean());
  json["nans"] = of.nans;
  json["infinities"] = of.infinities;
  json["flag"] = seen.note.empty() ? Json() : Json(seen.note);
  if (!has_row) return json;
  Json& values = json["values"] = Json::array();
  for (const double value : seen.row)
    values.push_back(std::isfinite(value) ? Json(value) : Json(value_text(value)));
  return json;
}

void print_sightings_as_json(std::span<const Sighting> sightings, std::optional<int64_t> row) {
  nlohmann::ordered_json json = {{"tensors", nlohmann::ordered_json::array()},
                                 {"value_count", value_count(sightings)},
                                 {"fault_count", std::ranges::count(sightings, true, &Sighting::is_fault)}};
  for (const Sighting& seen : sightings) json["tensors"].push_back(json_of(seen, row.has_value()));
  llvm::outs() << json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
}

} // namespace

bool inspect(const InspectOptions& options) {
  if (options.weights.extension() == ".fhw")
    throw std::runtime_error(options.weights.string() +
                             " is packed for one program; inspect the checkpoint that it came from");
  const io::Checkpoint checkpoint(options.weights);
  std::vector<Sighting> sightings;
  for (const io::TensorView& tensor : chosen_tensors(checkpoint, options))
    sightings.push_back(look_at(checkpoint, tensor, options.row));

  (options.json ? print_sightings_as_json : print_sightings)(sightings, options.row);
  llvm::outs().flush();
  if (const std::error_code error = llvm::outs().error()) {
    llvm::outs().clear_error();
    throw std::system_error(error, "cannot write the output");
  }
  return !options.is_strict || std::ranges::none_of(sightings, &Sighting::is_fault);
}

} // namespace fhc
