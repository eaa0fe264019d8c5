// The command line itself, `run` and `bench`.
#include "runtime/cli/program.h"
#include "runtime/settings/settings.h"
#include "tests/runtime/cli/toy_program.h"

#include <sstream>

namespace fh::test {
namespace {

io::Settings bench_report(const ToyProgram& program, Arguments flags) {
  flags.insert(flags.begin(), {"bench", "--json"});
  return io::parse_json_settings(program.output(flags), "the report");
}

TEST_CASE("help lists the commands and the model's entries") {
  const ToyProgram program(affine_model());
  const std::string help = program.output({"--help"});
  for (const char* part : {"generate", "chat", "run", "bench", "tokenize", "perplexity", "pack",
                           "affine(x: f32[batch, 3]) -> (y: f32[batch, 2])", "batch 1..5"})
    CHECK_THAT(help, contains(part));
  CHECK_THAT(program.output({"generate", "--help"}), contains("--top-p"));
}

TEST_CASE("a wrong call exits with 2") {
  const ToyProgram program(cached_language_model());
  CHECK_THAT(program.error({}, 2), contains("a command is required"));
  CHECK_THAT(program.error({"genrate"}, 2), contains("the nearest names are 'generate'"));
  CHECK_THAT(program.error({"generate"}, 2), contains("--prompt"));
  CHECK_THAT(program.error({"bench", "--fast"}, 2), contains("--fast"));
  CHECK_THAT(program.error({"bench", "--threads", "0"}, 2), contains("from 1 to 1024, not '0'"));
  CHECK_THAT(program.error({"bench", "--repeat", "100000001"}, 2), contains("from 1 to 100000000"));
  CHECK_THAT(program.error({"bench", "--depth", "1.5"}, 2), contains("--depth takes a whole number"));
  CHECK_THAT(program.error({"chat", "--seed", "-1"}, 2), contains("--seed takes"));
  CHECK_THAT(program.error({"chat", "--max-tokens", "99999999999999999999"}, 2),
             contains("--max-tokens takes"));
  CHECK_THAT(program.error({"chat", "--temperature", "0,7"}, 2), contains("takes a number, not '0,7'"));
  CHECK_THAT(program.error({"chat", "--temperature", GENERATE("-1", "nan")}, 2), contains("temperature"));
  CHECK_THAT(program.error({"generate", "--prompt", "a", "--system", "b"}, 2), contains("--chat"));
  CHECK_THAT(program.error({"run", "next", "--outputs", "o"}, 2), contains("--inputs is required"));
  CHECK_THAT(program.error({"run", "next", "--outputs", "o", "--size", "past"}, 2), contains("NAME=N"));
}

TEST_CASE("a model for another CPU is refused before anything runs") {
  ToyProgram program(affine_model());
  program.model.cpu_features = "future";
  CHECK_THAT(program.error({"pack"}), contains("CPU feature 'future'"));
}

TEST_CASE("a failure to write stdout is an error") {
  std::istringstream in;
  std::ostream broken(nullptr);
  std::ostringstream err;
  const TemporaryDirectory folder;
  CHECK(host::run_program(affine_model(), folder.path() / "toy", {"bench", "--repeat", "1"},
                          {in, broken, err}) == 1);
  CHECK(err.str() == "toy: error: cannot write to stdout\n");
}

TEST_CASE("run calls an entry on a file of tensors") {
  ToyProgram program(affine_model());
  program.save("w.safetensors", {tensor("weight", "f32", {2, 3}, Floats{1, 2, 3, 4, 5, 6}),
                                 tensor("bias", "f32", {2}, Floats{10, 20})});
  program.build_with("w.safetensors");
  program.save("in", {tensor("x", "f32", {2, 3}, Floats{1, 0, 0, 1, 1, 1})});
  const std::string in = program.path("in"), out = program.path("out");

  CHECK(program.output({"run", "affine", "--inputs", in, "--outputs", out}).empty());
  CHECK(program.load("out", "y") == Floats{11, 24, 16, 35});
  program.output({"run", "--size", "shift=09", "--size", "batch=2", "affine", "--inputs", in, "--outputs",
                  out, "--threads", "3"});
  CHECK(program.load("out", "y") == Floats{20, 33, 25, 44});

  CHECK_THAT(program.error({"run", "afine", "--inputs", in, "--outputs", out}),
             contains("nearest names are 'affine'"));
  program.save("in", {tensor("xs", "f32", {1, 3}, Floats(3))});
  CHECK_THAT(program.error({"run", "affine", "--inputs", in, "--outputs", out}),
             contains("no input 'xs'; the nearest name is 'x'"));
  program.save("in", {tensor("x", "bool", {2}, std::vector<char>{1, 2})});
  CHECK_THAT(program.error({"run", "affine", "--inputs", in, "--outputs", out}),
             contains("where a bool is 0 or 1"));
  CHECK(program.load("out", "y") == Floats{20, 33, 25, 44});

  program.output({"run", "count", "--outputs", out});
  CHECK_THAT(read_file(out), contains("calls"));
}

TEST_CASE("run takes token ids as i64, and checks them") {
  const ToyProgram program(cached_language_model());
  const Arguments call{"run", "logits", "--inputs", program.path("in"), "--outputs", program.path("out")};
  program.save("in", {tensor("tokens", "i32", {2}, std::vector<int32_t>{5, 129})});
  program.output(call);
  const Floats expected = program.load("out", "logits");
  CHECK(expected.size() == size_t{2} * toy_vocabulary);

  const auto save_wide = [&](int64_t last) {
    program.save("in", {tensor("tokens", "i64", {2}, std::vector<int64_t>{5, last})});
  };
  save_wide(129);
  program.output(call);
  CHECK(program.load("out", "logits") == expected);
  save_wide(130);
  CHECK(program.error(call) == "toy: error: input 'tokens' holds 130 at position 1, outside 0..129\n");
  save_wide(int64_t{1} << 32);
  CHECK_THAT(program.error(call), contains("holds 4294967296 at position 1, outside the range of i32"));
}

TEST_CASE("bench times a language model's prefill and decode, with no tokenizer") {
  const ToyProgram program(cached_language_model());
  toy_tokens_fed = 0;
  const io::Settings report =
      bench_report(program, {"--prompt-tokens", "20", "--new-tokens", "3", "--depth", "10", "--repeat", "2"});
  CHECK(toy_tokens_fed == 10 + (1 + 2) * (20 + 3));
  CHECK(toy_last_cache.size() == 10 + 3);
  CHECK(std::stod(report.at("prefill_tokens_per_s")) > 0);
  CHECK(std::stod(report.at("decode_tokens_per_s")) > 0);
  CHECK(report.at("entries.next.calls") == "6");
  CHECK(std::stod(report.at("entries.next.p999_us")) >= std::stod(report.at("entries.next.median_us")));
  CHECK_FALSE(report.contains("entries.logits.median_us"));

  CHECK_FALSE(bench_report(program, {"--prompt-tokens", "0"}).contains("prefill_tokens_per_s"));
  CHECK_THAT(program.output({"bench"}), contains("tokens/s (64 tokens at depth 0)"));
}

TEST_CASE("bench's defaults shrink to the context, but given values must fit") {
  const ToyProgram program(cached_language_model());
  const io::Settings report = bench_report(program, {"--depth", "90"});
  CHECK(report.at("prompt_tokens") == "6");
  CHECK(report.at("new_tokens") == "6");
  CHECK_THAT(program.error({"bench", "--prompt-tokens", "97"}), contains("does not fit the context of 96"));
  CHECK_THAT(program.error({"bench", "--new-tokens", "7", "--depth", "90"}), contains("does not fit"));
  CHECK_THAT(program.error({"bench", "--depth", "96"}), contains("leaves no room"));
  CHECK(bench_report(ToyProgram(recurrent_language_model()), {"--depth", "200"}).at("prompt_tokens") ==
        "512");
}

TEST_CASE("bench times every entry of any other model, on valid inputs") {
  const ToyProgram affine(affine_model());
  const io::Settings report = bench_report(affine, {"--repeat", "7"});
  CHECK(report.at("entries.affine.calls") == "7");
  CHECK(std::stod(report.at("entries.count.median_us")) > 0);
  CHECK_FALSE(report.contains("decode_tokens_per_s"));
  CHECK_THAT(affine.error({"bench", "--depth", "1"}), contains("no entry 'next'"));

  ToyProgram renamed(cached_language_model());
  fh_entry step = renamed.model.entries[0];
  step.name = "step";
  renamed.model.entries = &step;
  renamed.model.entry_count = 1;
  CHECK(bench_report(renamed, {"--repeat", "1"}).contains("entries.step.p999_us"));
  CHECK(toy_last_cache.size() == toy_context);
  CHECK(toy_last_cache.back() != toy_last_cache[toy_context - 2]);
}

} // namespace
} // namespace fh::test
