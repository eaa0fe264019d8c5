#include "tests/runtime/cli/toy_program.h"

#include "runtime/checkpoints/safetensors.h"
#include "runtime/cli/program.h"

#include <cstring>
#include <sstream>

namespace fh::test {

void ToyProgram::build_with(std::string_view checkpoint) {
  checkpoint_ = path(checkpoint);
  model.checkpoint = checkpoint_.c_str();
}

void ToyProgram::save(std::string_view name, const std::vector<io::TensorView>& tensors) const {
  create_directories((folder.path() / name).parent_path());
  io::write_safetensors(path(name), tensors);
}

Floats ToyProgram::load(std::string_view name, std::string_view tensor) const {
  const io::SafetensorsFile file(path(name));
  const io::TensorView* found = file.find(tensor);
  REQUIRE(found != nullptr);
  REQUIRE(found->type == "f32");
  Floats values(io::element_count(found->shape));
  std::memcpy(values.data(), found->bytes.data(), found->bytes.size());
  return values;
}

Outcome ToyProgram::run(const Arguments& arguments, const std::string& input) const {
  std::istringstream in(input);
  std::ostringstream out, err;
  const int status = host::run_program(model, path("toy"), arguments, {in, out, err, reads_from_terminal});
  return {status, out.str(), err.str()};
}

std::string ToyProgram::output(const Arguments& arguments, const std::string& input) const {
  const Outcome outcome = run(arguments, input);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

std::string ToyProgram::error(const Arguments& arguments, int status) const {
  const Outcome outcome = run(arguments);
  INFO(outcome.err);
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
  return outcome.err;
}

} // namespace fh::test
