#include "tests/runtime/cli/toy_program.h"
#include "tests/runtime/core/tables.h"

#include <cstring>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fh::test {
namespace {

namespace fs = std::filesystem;

/// Every checkpoint gives a different y, so a result tells which weights were used.
struct Affine : ToyProgram {
  Affine() : ToyProgram(affine_model()) {
    save("in", {tensor("x", "f32", {1, 3}, Floats{0, 1, 0})});
    save_checkpoint("built/model.safetensors", 10);
    build_with("built");
  }

  void save_checkpoint(std::string_view name, float bias) const {
    save(name, {tensor("weight", "f32", {2, 3}, Floats{1, 2, 3, 4, 5, 6}),
                tensor("bias", "f32", {2}, Floats{bias, 0})});
  }

  Arguments call(const Arguments& flags = {}) const {
    Arguments arguments{"run", "affine", "--inputs", path("in"), "--outputs", path("out")};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return arguments;
  }

  float y(const Arguments& flags = {}) {
    const Outcome outcome = run(call(flags));
    notes = outcome.err;
    INFO(notes);
    REQUIRE(outcome.status == 0);
    return load("out", "y")[0];
  }

  std::string notes;
};

TEST_CASE_METHOD(Affine, "the program's own packed file is used while its checkpoint is unchanged or gone") {
  CHECK(y() == 12);
  folder.write("built/config.json", "{}");
  output({"pack"});

  // Alters the packed bias, so that the file's use shows.
  std::string packed = read_file(path("toy.fhw"));
  REQUIRE(packed.size() == 65536 + 128);
  const float mark = 100;
  std::memcpy(&packed[65536 + 64], &mark, sizeof mark);
  folder.write("toy.fhw", packed);
  CHECK(y() == 102);

  fs::remove_all(path(GENERATE("built", "built/model.safetensors", "built/config.json")));
  CHECK(y() == 102);
  CHECK(notes.empty());
}

TEST_CASE_METHOD(Affine, "the packed file is run, with a note, when its checkpoint has changed") {
  const std::string file = path("built/model.safetensors");
  fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  output({"pack"});
  SECTION("saved again") { save_checkpoint("built/model.safetensors", 20); }
  SECTION("saved under another name") {
    fs::remove(file);
    save_checkpoint("built/tuned.safetensors", 20);
  }
  SECTION("half written") {
    fs::resize_file(file, 20);
    CHECK(y() == 12);
    save_checkpoint("built/model.safetensors", 20);
  }
  CHECK(y() == 12);
  CHECK_THAT(notes, contains("built has changed since"));
  output({"pack"});
  CHECK(y() == 22);
  CHECK(notes.empty());

  folder.write("built/chat_template.jinja", "new");
  CHECK(y() == 22);
  CHECK_THAT(notes, contains("has changed since"));
}

TEST_CASE_METHOD(Affine, "a bare pack renews the packed file from the checkpoint that it came from") {
  save_checkpoint("tuned/model.safetensors", 30);
  output({"pack", "--weights", path("tuned")});
  save_checkpoint("tuned/model.safetensors", 40);
  output({"pack"});
  CHECK(y() == 42);
  fs::remove_all(path("tuned"));
  CHECK_THAT(error({"pack"}), contains("tuned, which is gone"));
  CHECK(y() == 42);
}

TEST_CASE_METHOD(Affine, "--weights takes another checkpoint or a packed file") {
  save_checkpoint("other/model.safetensors", 30);
  output({"pack"});
  CHECK(y({"--weights", path("other")}) == 32);
  output({"pack", "--weights", path("other"), "-o", path("other.bin")});
  CHECK(y({"--weights", path("other.bin")}) == 32);
  CHECK(y() == 12);
  output({"pack", "--weights", path("other")});
  CHECK(y() == 32);
}

TEST_CASE_METHOD(Affine, "a checkpoint must agree with the settings that are compiled in") {
  save_checkpoint("other/model.safetensors", 30);
  folder.write("other/config.json", R"({"theta": 500, "comment": "not compiled in"})");
  output({"pack", "--weights", path("other"), "-o", path("other.fhw")});
  const auto refusal = [&](const fh_built_setting& built, const char* weights) {
    model.setting_count = 1;
    model.settings = &built;
    return run(call({"--weights", path(weights)})).err;
  };
  for (const char* weights : {"other", "other.fhw"}) {
    CHECK(refusal({"theta", "500"}, weights).empty());
    CHECK(refusal({"theta", nullptr, "500"}, weights).empty());
    CHECK(refusal({"theta.0", "500"}, weights).empty());
    CHECK(refusal({"theta", "10", nullptr, FH_MATCH_NEVER}, weights).empty());
    CHECK(refusal({"scaling", nullptr}, weights).empty());
    CHECK(refusal({"scaling", "2", "2"}, weights).empty());
    CHECK(refusal({"scaling", "2", nullptr, FH_MATCH_IF_PRESENT}, weights).empty());
    CHECK_THAT(refusal({"theta", "10"}, weights),
               contains("has theta = 500, but this program has theta = 10"));
    CHECK_THAT(refusal({"theta", nullptr, "10"}, weights),
               contains("this program has the default theta = 10"));
    CHECK_THAT(refusal({"theta", nullptr}, weights), contains("this program has no theta"));
    CHECK_THAT(refusal({"scaling", "2"}, weights), contains("has no scaling, but"));
  }
}

TEST_CASE_METHOD(Affine, "an unusable packed file is refused, and no other weights stand in for it") {
  output({"pack"});
  std::string packed = read_file(path("toy.fhw"));
  std::string reason;
  SECTION("another model's") {
    ++model.signature;
    reason = "signature differs";
  }
  SECTION("a newer version") {
    packed[8] = 2;
    reason = "newer format version 2";
  }
  SECTION("truncated") {
    packed.resize(GENERATE(0, 5, 20, 1000, 65536 + 127));
    reason = "toy.fhw is truncated";
  }
  SECTION("corrupt") {
    packed[GENERATE(31, 32, 39, 55)] = '\xFF';
    reason = "toy.fhw is corrupt";
  }
  SECTION("something else") {
    packed[0] = 'X';
    reason = "is not a file of packed weights";
  }
  folder.write("toy.fhw", packed);
  CHECK_THAT(error(call({"--weights", path("toy.fhw")})), contains(reason));
  CHECK_THAT(error(call()), contains(reason) && contains("`toy pack` writes it again"));
}

TEST_CASE_METHOD(Affine, "a checkpoint that does not fit is refused, and no file is replaced") {
  output({"pack"});
  const std::string before = read_file(path("toy.fhw"));
  const Floats six(6), two(2);
  const auto refusal = [&](const io::TensorView& weight) {
    save("bad.safetensors", {weight, tensor("bias", "f32", {2}, two)});
    const std::string message = error({"pack", "--weights", path("bad.safetensors")});
    CHECK(error(call({"--weights", path("bad.safetensors")})) == message);
    return message;
  };
  CHECK_THAT(refusal(tensor("weights", "f32", {2, 3}, six)),
             contains("no tensor 'weight'") && contains("'weights'"));
  CHECK_THAT(refusal(tensor("weight", "f32", {3, 2}, six)), contains("[3, 2], but the model needs [2, 3]"));
  CHECK_THAT(refusal(tensor("weight", "f64", {2, 3}, Floats(12))),
             contains("is f64, but this program was built for f32; rebuild"));
  CHECK_THAT(error({"pack", "--weights", path("toy.fhw")}), contains("packed already"));
  CHECK_THAT(error({"pack", "-o", path("built/model.safetensors")}), contains("also an input"));
  CHECK_THAT(error({"pack", "-o", path("in"), "--overwrite"}), contains("not a file of packed weights"));
  CHECK(read_file(path("toy.fhw")) == before);

  save("deeper.safetensors", {tensor("weight", "f32", {2, 3}, six), tensor("bias", "f32", {2}, two),
                              tensor("layer2", "f32", {2}, two)});
  CHECK(y({"--weights", path("deeper.safetensors")}) == 0);
  CHECK_THAT(notes, contains("does not use 1 of the tensors") && contains("'layer2'"));
  save("deeper.safetensors", {tensor("weight", "f32", {2, 3}, six), tensor("bias", "f32", {2}, two),
                              tensor("bias2", "f32", {2}, two)});
  CHECK_THAT(error({"pack", "--weights", path("deeper.safetensors")}), contains("belong to another model"));
}

TEST_CASE_METHOD(Affine, "seeded values serve only a model that was built with no checkpoint") {
  model.checkpoint = "";
  const float seeded = y();
  CHECK(seeded != 0.5F);
  CHECK(std::abs(seeded - 0.5F) < 1);
  output({"pack", "--threads", "3"});
  CHECK(y() == seeded);

  build_with("built");
  CHECK_THAT(error(call()), contains("holds seeded values, not the checkpoint"));
  fs::remove(path("toy.fhw"));
  CHECK(y() == 12);
  fs::remove_all(path("built"));
  CHECK_THAT(error(call()), contains("is gone; name its new place with --weights"));
}

/// How far the resident set of a child process grows, in MB, while it runs a command.
long peak_growth(const ToyProgram& program, const Arguments& arguments) {
  const auto peak_of = [&](const Arguments& command) {
    const pid_t child = fork();
    if (child == 0) _exit(program.run(command).status);
    int status = -1;
    rusage usage{};
    wait4(child, &status, 0, &usage);
    REQUIRE(status == 0);
    return usage.ru_maxrss / 1024;
  };
  return peak_of(arguments) - peak_of({"--help"});
}

TEST_CASE("packing holds little more than the weights, and a packed file is not copied") {
  constexpr int64_t unit = 8 << 20;
  static constexpr fh_extent small = fixed(unit), large = fixed(5 * unit);
  static constexpr fh_tensor plain{"f", FH_I8, 1, &large};
  static constexpr fh_entry packer{.name = "pack",
                                   .code =
                                       [](const fh_frame* frame, fh_worker* worker) {
                                         for_each_task(worker, 1, [&](int64_t) {
                                           std::memcpy(frame->outputs[0], frame->inputs[0], 5 * unit);
                                         });
                                       },
                                   .input_count = 1,
                                   .inputs = &plain,
                                   .output_count = 1,
                                   .outputs = &plain};
  std::vector<fh_parameter> parameters;
  for (const char* name : {"a", "b", "c", "d", "e"})
    parameters.push_back({{name, FH_I8, 1, &small}, std::ssize(parameters) * unit, unit});
  parameters.push_back({plain, 5 * unit, 5 * unit, &packer});

  ToyProgram program(affine_model());
  program.model.parameters = parameters.data();
  program.model.parameter_count = std::ssize(parameters);
  program.model.weight_bytes = 10 * unit;
  if (GENERATE(true, false)) {
    const std::vector<std::byte> ones(5 * unit, std::byte{1});
    std::vector<io::TensorView> tensors;
    tensors.reserve(parameters.size());
    for (const fh_parameter& parameter : parameters)
      tensors.push_back(
          {parameter.tensor.name, "i8", {parameter.bytes}, std::span(ones).first(parameter.bytes)});
    program.save("large.safetensors", tensors);
    program.build_with("large.safetensors");
  }

  // The weights are 80 MB. Taking the large one last would need 120, and keeping the source 160.
  const Arguments start{"run", "count", "--outputs", program.path("out")};
  CHECK(peak_growth(program, start) < 105);
  CHECK(peak_growth(program, {"pack"}) < 105);
  CHECK(peak_growth(program, start) < 10);
}

} // namespace
} // namespace fh::test
