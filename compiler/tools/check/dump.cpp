#include "compiler/tools/check/dump.h"

#include "compiler/tools/check/calls.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

#include <set>

namespace fhc::checking {
namespace {

ArrayRef<int64_t> without_leading_ones(ArrayRef<int64_t> shape) {
  return shape.drop_while([](int64_t extent) { return extent == 1; });
}

void list(llvm::raw_ostream& out, StringRef heading, const auto& names) {
  if (!names.empty())
    out << heading << ": " << io::printable(llvm::join(names.begin(), names.end(), ", ")) << '\n';
}

} // namespace

double tolerance_against(const io::SafetensorsFile& dump, const Expectation& expectation) {
  double tolerance = expectation.oracle().tolerance().foreign;
  for (const host::Label& label : expectation.labels())
    if (const io::TensorView* saved = dump.find(label.name))
      if (const std::optional<DType> dtype = fh::dtype_named(saved->type))
        tolerance = std::max(tolerance, tolerance_of(*dtype).foreign);
  return tolerance;
}

void check_against(const io::SafetensorsFile& dump, const fh_entry& entry, const Call& call,
                   const host::Trace& trace, std::span<const host::Tensor> results, Judge& judge,
                   llvm::raw_ostream& out) {
  std::set<std::string> only_saved;
  for (const io::TensorView& saved : dump.tensors())
    if (!call.inputs.contains(saved.name)) only_saved.insert(saved.name);
  std::vector<std::string> only_named;
  std::vector<std::string> misshapen;
  std::optional<Failure> first;
  size_t matched = 0;
  for (const auto& [tensor, value] : llvm::zip(trace.tensors, trace.values)) {
    const io::TensorView* saved = dump.find(tensor.name);
    only_saved.erase(tensor.name);
    if (saved == nullptr) {
      only_named.push_back(tensor.name);
      continue;
    }
    if (without_leading_ones(saved->shape) != without_leading_ones(tensor.shape)) {
      misshapen.push_back(tensor.name + " (" + io::shape_text(tensor.shape) + " here, " +
                          io::shape_text(saved->shape) + " there)");
      continue;
    }
    if (matched++ == 0) out << "  error  value\n";
    const auto own = llvm::find_if(
        results, [&, name = output_key(tensor.name)](const host::Tensor& one) { return one.name == name; });
    const Array actual = array_of(own != results.end() ? *own : tensor);
    const fh_tensor* output = host::find_named(host::outputs_of(entry), tensor.name);
    const Array expected =
        converted(output != nullptr ? as_carried(*saved, *output) : *saved, actual.dtype, actual.shape);
    const std::string how = judge.mismatch(value_key(tensor.name), actual, expected);
    out << llvm::formatv("{0,7:e1}  {1}{2}\n", judge.last_error(), tensor.name,
                         how.empty() ? "" : "  differs");
    if (how.empty() || first) continue;
    const std::string sources = llvm::join(value.label.sources, ", ");
    first.emplace(value.label.place, value_key(tensor.name) +
                                         " is the first value that differs from the file\n  " + how +
                                         (sources.empty() ? "" : "\n  it reads " + sources));
  }
  list(out, "Not compared, as the shapes differ", misshapen);
  list(out, "Only in the model", only_named);
  list(out, "Only in the file", only_saved);
  if (first) throw Failure(*first);
  if (matched == 0)
    throw std::runtime_error("no tensor in the file has the name and the shape of a value of " + call.text());
}

} // namespace fhc::checking
