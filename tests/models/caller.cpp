// Makes many calls on one state, which a generated program does only in fixed ways.
//
//   caller MODEL.so CHECKPOINT INPUTS.safetensors OUTPUTS.safetensors THREADS ENTRY...
//
// With "-" as the checkpoint, the parameters are seeded.
// The tensors of call N are named "N/NAME" in both files. The entry "state" gives every variable. A call
// that is refused has no outputs, and a line on stdout. An i32 input that is named like a size gives that.
#include "tests/models/loaded_model.h"

#include <cstring>
#include <iostream>

namespace {

using namespace fh;
using test::load_model;
using test::read_weights;

std::vector<host::Tensor> state_of(host::Session& session) {
  std::vector<host::Tensor> tensors;
  for (const fh_variable& variable : host::variables_of(session.model())) {
    std::vector<std::byte>& bytes = tensors.emplace_back(variable.tensor, host::Sizes()).bytes;
    std::ranges::copy(session.state().subspan(variable.offset, bytes.size()), bytes.begin());
  }
  return tensors;
}

std::vector<host::Tensor> call(host::Session& session, const std::string& entry,
                               const io::SafetensorsFile& file, const std::string& prefix) {
  if (entry == "state") return state_of(session);
  const auto known_sizes = host::table(session.model().sizes, session.model().size_count);
  std::vector<io::TensorView> inputs;
  host::NamedSizes sizes;
  for (const io::TensorView& tensor : file.tensors()) {
    if (!tensor.name.starts_with(prefix)) continue;
    const std::string name = tensor.name.substr(prefix.size());
    if (int32_t size = 0;
        host::find_named(known_sizes, name) != nullptr && tensor.bytes.size() == sizeof size) {
      std::memcpy(&size, tensor.bytes.data(), sizeof size);
      sizes[name] = size;
    } else {
      inputs.emplace_back(tensor).name = name;
    }
  }
  return session.call(entry, inputs, sizes);
}

void call_all(std::span<const std::string> arguments) {
  if (arguments.size() < 6) throw std::runtime_error("too few arguments");
  const fh_model& model = load_model(arguments[0]);
  const io::SafetensorsFile inputs(arguments[2]);
  const int threads = std::stoi(arguments[4]);
  host::Session session(model, read_weights(model, arguments[1], threads), threads);

  std::vector<host::Tensor> outputs;
  int number = 0;
  for (const std::string& entry : arguments.subspan(5)) {
    const std::string prefix = std::to_string(number++) + "/";
    try {
      for (host::Tensor& output : call(session, entry, inputs, prefix))
        outputs.emplace_back(std::move(output)).name.insert(0, prefix);
    } catch (const std::runtime_error& error) {
      std::cout << prefix << error.what() << '\n';
    }
  }
  std::vector<io::TensorView> views;
  views.reserve(outputs.size());
  for (const host::Tensor& output : outputs) views.push_back(output.view());
  io::write_safetensors(arguments[3], views);
}

} // namespace

int main(int argc, char** argv) try {
  call_all(std::vector<std::string>(argv + 1, argv + argc));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "caller: " << error.what() << '\n';
  return 1;
}
