// Checkpoints: what they hold, and what they survive.
#include "runtime/checkpoints/checkpoint.h"
#include "tests/runtime/train/toy_trainee.h"

#include <cmath>
#include <csignal>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace fh::test {
namespace {

struct Resuming : ToyForecaster {
  std::string saved_step(const std::string& name) const {
    return io::Checkpoint(path(name + ".safetensors")).metadata().at("fhc.step");
  }

  /// Runs in a child process, after `prepare`, and gives the status of `wait`.
  int in_child(const Arguments& arguments, const std::function<void()>& prepare) const {
    const pid_t child = fork();
    if (child == 0) {
      prepare();
      _exit(run(arguments).status);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
  }

  static void signal_at(int64_t step, int signal) {
    toy_disturbance = [=](int64_t now) {
      if (now == step) kill(getpid(), signal); // The signal is sent twice, as timeout(1) sends it.

      return now == step ? static_cast<float>(kill(getpid(), signal)) : 0;
    };
  }
};

TEST_CASE_METHOD(Resuming, "a run that is killed and resumed ends with the same bits, on any thread count") {
  configure("train = {save_every = 7, steps = 63}");
  const std::string report = output(train("whole", {"--threads", "1"}));
  const int64_t step = GENERATE(1, 8, 11, 35, 63);
  const int status = in_child(train("broken"), [&] { signal_at(step, SIGKILL); });
  REQUIRE(WIFSIGNALED(status));
  CHECK(saved_step("broken") == std::to_string((step - 1) / 7 * 7));
  CHECK(output(train("broken", {"--resume", "--threads", std::to_string(step % 7 + 2)})) == report);
  CHECK(files_of("broken") == files_of("whole"));
}

TEST_CASE_METHOD(Resuming, "a run that is taken a few steps at a time ends with the same bits") {
  output(train("whole", {"--steps", "200"}));
  for (int steps = 0; steps < 200; steps += 13)
    output(train("pieces", {"--resume", "--steps", std::to_string(steps)}));
  for (int twice = 0; twice < 2; ++twice) output(train("pieces", {"--resume", "--steps", "200"}));
  CHECK(files_of("pieces") == files_of("whole"));
  CHECK_THAT(error(train("pieces", {"--resume"})), contains("is at step 200 already"));
}

TEST_CASE_METHOD(Resuming, "Ctrl-C saves the run and exits") {
  output(train("whole"));
  signal_at(24, GENERATE(SIGINT, SIGTERM));
  CHECK_THAT(error(train("stopped", {"--threads", "1"}), 130), contains("stopped after step 24"));
  CHECK(saved_step("stopped") == "24");
  output(train("stopped", {"--resume"}));
  CHECK(files_of("stopped") == files_of("whole"));
}

TEST_CASE_METHOD(Resuming, "a NaN loss stops the run, and leaves the last good checkpoint") {
  configure("train.save_every = 10");
  output(train("good", {"--steps", "20"}));
  toy_disturbance = [](int64_t step) { return step == 27 ? NAN : 0; };
  CHECK_THAT(error(train("bad")), contains("the loss is NaN at step 27") && contains("up to step 20"));
  CHECK(files_of("bad") == files_of("good"));
}

TEST_CASE_METHOD(Resuming, "a full disk does not damage the checkpoint") {
  output(train("run", {"--steps", "20"}));
  const std::vector<std::string> before = files_of("run");
  const int status = in_child(train("run", {"--resume"}), [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{before[0].size() / 2, before[0].size() / 2};
    setrlimit(RLIMIT_FSIZE, &limit);
  });
  CHECK((WIFEXITED(status) && WEXITSTATUS(status) == 1));
  CHECK(files_of("run") == before);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 6); // no temporary file

  output(train("run", {"--resume"}));
  output(train("whole"));
  CHECK(files_of("run") == files_of("whole"));
}

TEST_CASE_METHOD(Resuming, "only the same run is resumed, and nothing is overwritten unasked") {
  output(train("run", {"--steps", "20"}));
  const std::vector<std::string> before = files_of("run");
  const Arguments resume = train("run", {"--resume"});
  CHECK_THAT(error(train("run")), contains("exists; give --resume"));
  CHECK_THAT(error({"train", "--data", path("data"), "--out", path("data"), "--overwrite"}),
             contains("also an input"));
  SECTION("other data") {
    std::vector<std::string> rows = lines();
    rows[50] += "1";
    write_data(rows);
    CHECK_THAT(error(resume), contains("it was trained on other data"));
  }
  SECTION("other settings") {
    configure("train.rate = 0.5");
    CHECK_THAT(error(resume), contains("trained with train.rate = 0.02, and this run has 0.5"));
  }
  SECTION("another split") {
    CHECK_THAT(error(train("run", {"--resume", "--set", "data.split=[70, 30, 20]"})),
               contains("trained with data.split.0 = 80"));
  }
  SECTION("what is compiled in") {
    CHECK_THAT(error(train("run", {"--resume", "--set", "data.history=4"})),
               contains("give it to `fhc build`"));
    CHECK_THAT(error(train("run", {"--resume", "--set", "train.rate=1"})),
               contains("only a new build can change it"));
    CHECK_THAT(error(train("run", {"--resume", "--set", "train.step=1"})), contains("'train.steps'"));
  }
  SECTION("another model") {
    model.variable_count = 2;
    CHECK_THAT(error(resume), contains("it is of another model"));
  }
  CHECK(files_of("run") == before);
  output(train("run", {"--overwrite", "--steps", "5"}));
  CHECK(saved_step("run") == "5");
}

TEST_CASE_METHOD(Resuming, "a second run into one file is refused while the first goes on") {
  output(train("run", {"--steps", "5"}));
  const Arguments resume = train("run", {"--resume", "--threads", "1"});
  std::optional<Outcome> second;
  toy_disturbance = [&, has_tried = false](int64_t) mutable {
    if (!std::exchange(has_tried, true)) second = run(resume);
    return 0.F;
  };
  output(resume);
  REQUIRE(second.has_value());
  CHECK_THAT(second.value_or(Outcome{}).err, contains("another `train` is writing"));
  output(resume);
}

TEST_CASE_METHOD(Resuming, "a checkpoint of another format version, or of no run, is refused") {
  const Floats weight(12);
  const std::vector tensors{tensor("weight", "f32", {2, 6}, weight)};
  io::write_safetensors(path("newer.safetensors"), tensors, {{"fhc.version", "3"}});
  CHECK_THAT(error(predict("newer")),
             contains("has the format version 3, and this program reads versions up to 2"));
  save("plain.safetensors", tensors);
  CHECK_THAT(error(train("plain", {"--resume"})), contains("`train` did not write it"));
}

TEST_CASE_METHOD(Resuming, "training stops early, and the plain names hold the best parameters") {
  configure("train = {patience = 3, steps = 100000}");
  const Outcome outcome = run(train("run"));
  CHECK_THAT(outcome.err, contains("stopped early") && contains("rate 0.02") && contains(" left"));
  const auto best = static_cast<int>(figure_after(outcome.out, "best step: "));
  CHECK(figure_after(outcome.out, "steps: ") == best + 30);

  const std::string short_report = output(train("short", {"--steps", std::to_string(best)}));
  CHECK(load("run.safetensors", "weight") == load("short.safetensors", "weight"));
  CHECK(load("run.safetensors", "weight") != load("run.safetensors", "training.latest.weight"));
  CHECK(figure_after(outcome.out, "test loss: ") == figure_after(short_report, "test loss: "));
  CHECK(output(train("run", {"--resume"})) == outcome.out);
  CHECK(run(predict("run")).err.empty()); // no word of unused tensors
}

TEST_CASE_METHOD(Resuming, "tuning fits the scaling again for a column in other units") {
  output(train("first"));
  std::vector<std::string> rows = lines();
  for (size_t i = 1; i < rows.size(); ++i) rows[i].insert(rows[i].rfind(','), "000");
  rows[1] += "1"; // This moves the mean of the other column a little.
  write_data(rows);
  CHECK_THAT(run(train("tuned", {"--weights", path("first.safetensors")})).err,
             contains("does not suit 1 column"));
  const Floats before = load("first.safetensors", "scaling.past.mean"),
               after = load("tuned.safetensors", "scaling.past.mean");
  CHECK(after[0] == Approx(1000 * before[0]));
  CHECK(after[1] == before[1]);
}

TEST_CASE_METHOD(Resuming, "scaling is fitted unless the weights have it, and narrow floats are widened") {
  const std::vector<uint16_t> halves(12, 0x3555), brains(12, 0xBEAB);
  const Floats means{7, 8};
  save("f16.safetensors",
       {tensor("weight", "f16", {2, 6}, halves), tensor("scaling.past.mean", "f32", {2}, means)});
  output(train("given", {"--weights", path("f16.safetensors"), "--steps", "0"}));
  CHECK(load("given.safetensors", "weight") == Floats(12, 1365.F / 4096));
  CHECK(load("given.safetensors", "scaling.past.mean") == means);

  save("bf16.safetensors", {tensor("weight", "bf16", {2, 6}, brains)});
  output(train("fitted", {"--weights", path("bf16.safetensors"), "--steps", "0"}));
  CHECK(load("fitted.safetensors", "weight") == Floats(12, -171.F / 512));
  CHECK(load("fitted.safetensors", "scaling.past.mean")[1] == 2.5F);
  CHECK(load("fitted.safetensors", "scaling.past.deviation")[1] == std::sqrt(2.F));
}

} // namespace
} // namespace fh::test
