// Feeds tokens to a language model's `next` in chunks of given lengths, and saves the logits after each.
//
//   stepper MODEL.so CHECKPOINT TOKENS.safetensors LOGITS.safetensors THREADS CHUNK...
#include "runtime/host/packing.h"

#include <dlfcn.h>
#include <iostream>

namespace {

using namespace fh;

const fh_model& load_model(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  const void* model = library != nullptr ? dlsym(library, "fh_compiled_model") : nullptr;
  if (model == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const fh_model*>(model);
}

void step(std::span<const std::string> arguments) {
  if (arguments.size() < 6) throw std::runtime_error("too few arguments");
  const fh_model& model = load_model(arguments[0]);
  const io::Checkpoint checkpoint(arguments[1]);
  const io::SafetensorsFile inputs(arguments[2]);
  const io::Bytes tokens = inputs.tensors().at(0).bytes;
  host::Session session(model, host::pack_weights(model, host::checkpoint_parameters(model, checkpoint)),
                        std::stoi(arguments[4]));

  std::vector<std::byte> rows;
  io::Shape shape = {0, 0};
  int64_t past = 0;
  for (const std::string& length : arguments.subspan(5)) {
    const int64_t count = std::stoll(length);
    if ((past + count) * sizeof(int32_t) > tokens.size()) throw std::runtime_error("too few tokens");
    const io::Bytes chunk = tokens.subspan(past * sizeof(int32_t), count * sizeof(int32_t));
    const auto logits = session.call("next", {{"tokens", "i32", {count}, chunk}}, {{"past", past}}).at(0);
    rows.insert(rows.end(), logits.bytes.begin(), logits.bytes.end());
    shape = {shape[0] + 1, logits.shape.at(0)};
    past += count;
  }
  const io::TensorView result{"logits", "f32", shape, rows};
  io::write_safetensors(arguments[3], {&result, 1});
}

} // namespace

int main(int argc, char** argv) try {
  step(std::vector<std::string>(argv + 1, argv + argc));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "stepper: " << error.what() << '\n';
  return 1;
}
