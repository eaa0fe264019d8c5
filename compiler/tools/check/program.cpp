#include "compiler/tools/check/program.h"

#include "compiler/passes/instrument/tracing.h"
#include "compiler/tools/check/jit.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

namespace fhc::checking {
namespace {

mlir::OwningOpRef<ModuleOp> lower_some(ModuleOp source, const Target& target, ArrayRef<std::string> entries,
                                       bool with_traced_clones) {
  mlir::OwningOpRef<ModuleOp> model = source.clone();
  if (with_traced_clones) add_traced_clones(*model);
  lower(*model, target);
  for (EntryOp entry : llvm::make_early_inc_range(model->getOps<EntryOp>())) {
    StringRef name = entry.getName();
    name.consume_front(host::traced_prefix);
    if (!entry.getPacker() && !name.empty() && !llvm::is_contained(entries, name)) entry.erase();
  }
  return model;
}

const fh_variable* find_variable(const fh_model& model, StringRef name) {
  for (const fh_variable& variable : host::variables_of(model))
    if (name == variable.tensor.name) return &variable;
  return nullptr;
}

} // namespace

std::string Call::text() const {
  std::string list;
  for (const auto& [name, value] : sizes)
    list += (list.empty() ? " with " : ", ") + name + " = " + std::to_string(value);
  return "entry '" + io::printable(entry) + "'" + list;
}

EntryOp find_entry(ModuleOp model, StringRef name) {
  return *llvm::find_if(model.getOps<EntryOp>(), [&](EntryOp entry) { return entry.getName() == name; });
}

std::shared_ptr<const fh_model> compile_here(ModuleOp lowered, const Target& target) {
  llvm::LLVMContext context;
  std::shared_ptr<const fh_model> tables = load_code(*compile(lowered, target, "", context), target.host);
  if (fh_message message; tables->device != nullptr)
    host::throw_unless_ok(fh_check_device(tables.get(), &message), message);
  return tables;
}

host::Sizes in_order(const fh_model& model, const Sizes& sizes) {
  host::Sizes values = host::smallest_sizes(model);
  for (const auto [value, size] : llvm::zip(values, host::table(model.sizes, model.size_count)))
    if (const auto given = sizes.find(size.name); given != sizes.end()) value = given->second;
  return values;
}

host::ReadParameter Parameters::reader(const fh_model& model) {
  if (!path_.empty() && !checkpoint_) checkpoint_.emplace(path_).rename(io::tensor_names_of(model));
  const int threads = fh_default_threads();
  const host::ParameterSource source = checkpoint_
                                           ? host::checkpoint_parameters(model, *checkpoint_, {}, threads)
                                           : host::seeded_parameters(model, threads);
  return [this, source](const fh_parameter& parameter) -> io::Bytes {
    if (parameter.format == nullptr) return source.read(parameter);
    const auto [known, is_new] = quantized_.try_emplace(parameter.tensor.name);
    if (is_new) llvm::append_range(known->second, source.read(parameter));
    return known->second;
  };
}

Program::Program(ModuleOp source, const Target& target, Parameters& parameters, ArrayRef<std::string> entries,
                 bool with_traced_clones)
    : target_(target), lowered_(lower_some(source, target, entries, with_traced_clones)),
      tables_(compile_here(*lowered_, target)), read_(parameters.reader(*tables_)),
      weights_(host::pack_weights(*tables_, read_, fh_default_threads())),
      session_(*tables_, weights_, fh_default_threads()) {}

template <typename Function>
auto Program::with_arguments(const Call& call, Function function) {
  const fh_entry& entry = host::require_entry(*tables_, call.entry);
  std::vector<Bytes> inputs;
  std::vector<const void*> addresses;
  for (const fh_tensor& input : host::inputs_of(entry))
    addresses.push_back(inputs.emplace_back(call.inputs.at(input.name).bytes()).data());
  llvm::copy(call.state, session_.state().begin());
  return function(entry, in_order(*tables_, call.sizes), addresses);
}

std::vector<host::Tensor> Program::run(const Call& call) {
  std::vector<host::Tensor> results =
      with_arguments(call, [&](const auto&... all) { return session_.call(all...); });
  for (host::Tensor& output : results) output.name = output_key(output.name);
  for (WriteOp write : find_entry(*lowered_, call.entry).getOps<WriteOp>()) {
    const fh_variable& variable = *find_variable(*tables_, write.getVariable());
    host::Tensor& value = results.emplace_back(variable.tensor, host::Sizes());
    value.name = state_key(value.name);
    std::copy_n(session_.state().begin() + variable.offset, value.bytes.size(), value.bytes.begin());
  }
  return results;
}

host::Trace Program::trace(const Call& call) {
  return with_arguments(call, [&](const auto&... all) { return host::Trace(session_, all...); });
}

Bytes Program::state() {
  const io::Bytes bytes = session_.state();
  return {bytes.begin(), bytes.end()};
}

Array Program::variable(StringRef name, const Call& call) const {
  const auto array = [](const fh_tensor& declared, io::Bytes bytes) {
    return Array(static_cast<DType>(declared.dtype), host::shape_of(declared),
                 bytes.first(host::bytes_of(declared)));
  };
  if (const fh_variable* variable = find_variable(*tables_, name))
    return array(variable->tensor, call.state.subspan(variable->offset));
  const fh_parameter& parameter = *llvm::find_if(
      host::parameters_of(*tables_), [&](const fh_parameter& one) { return name == one.tensor.name; });
  return array(parameter.format != nullptr ? parameter.packer->inputs[0] : parameter.tensor,
               read_(parameter));
}

} // namespace fhc::checking
