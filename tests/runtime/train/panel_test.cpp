// Files of several series: the split, the scores, and what one series may do to the others.
#include "runtime/checkpoints/checkpoint.h"
#include "tests/runtime/train/toy_trainee.h"

#include <algorithm>

namespace fh::test {
namespace {

/// This fixture's model forecasts two quantiles: the last value minus and plus the known category.
struct Panel : ToyTrainee {
  Panel()
      : ToyTrainee(quantile_forecaster(), R"(train.steps = 1
          [data]
          time = "day"
          series = ["shop", "item"]
          history = 3
          horizon = 2
          targets = ["y"]
          observed = ["x"]
          calendar = ["weekday"]
          quantiles = [0.1, 0.9]
          split = [0.5, 0.25, 0.25])") {}

  /// Adds the days of January 2024 from `first` to `last`, which sell `slope` times their number.
  void add(const std::string& id, int first, int last, int slope = 1, const std::string& sale = "none") {
    for (int day = first; day <= last; ++day)
      text.append(id)
          .append(day < 10 ? ",2024-01-0" : ",2024-01-")
          .append(std::to_string(day) + "," + std::to_string(slope * day) + ",0,")
          .append(sale)
          .append("\n");
    folder.write("data", text);
  }
  void start_again() { text.resize(text.find('\n') + 1); }
  Outcome backtest(const Arguments& more = {}) const {
    Arguments arguments = predict("run", {"--test"});
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run(arguments);
  }

  std::string text = "shop,item,day,y,x,sale\n";
};

int64_t rows_in(const std::string& csv) { return std::ranges::count(csv, '\n') - 1; }

TEST_CASE_METHOD(Panel, "series that end at different dates are cut at one date") {
  add("a,1", 1, 16);
  add("b,1", 1, 24);
  CHECK_THAT(run(train("run")).err,
             contains("validation begins at 2024-01-11; the test begins at 2024-01-16") &&
                 contains("series 'a, 1' misses some or all of the test"));
  CHECK(backtest().out.starts_with("shop,item,day,ahead,y_p10,y_p90,y_actual\nb,1,2024-01-16,1,14,16,16\n"));

  CHECK_THAT(
      run(train("run", {"--overwrite", "--set", "data.split=[2024-01-08, 2024-01-13, 2024-01-15]"})).err,
      contains("6 examples for training, 8 for validation and 2 for the test"));
  CHECK(rows_in(backtest().out) == 4); // with no --set, as the weights remember it
}

TEST_CASE_METHOD(Panel, "each series is scored in its own units, and the worst is named") {
  configure("data = {calendar = ['month'], split = [14, 0, 2]}");
  add("big,1", 1, 16, 1000);
  add("small,1", 1, 14);
  add("small,1", 15, 16, 2);
  // The big series is missed by 1000 and 2000, and its weekly change is 7000. The small series is missed by
  // 16 and 18, and its weekly change is 7.
  const std::string report = output(train("run"));
  CHECK_THAT(
      contents("run.scores.csv"),
      contains("shop,item,target,forecast,mae,rmse,wape,mase,pinball,coverage\n,,y,model (p10),758.5,1118.1,"
               "0.097676,1.3214,379.25,0\n") &&
          contains("big,1,y,model (p10),1500,1581.1,0.096774,0.21429,750,0\n") &&
          contains("big,1,y,last week,7000,7000,0.45161,1,3500,\n") &&
          contains("small,1,y,model (p10),17,17.029,0.54839,2.4286,8.5,0\n"));
  CHECK(report.find("'small, 1'") < report.find("'big, 1'"));
  CHECK(backtest({"--scores", path("again.csv")}).status == 0);
  CHECK(contents("again.csv") == contents("run.scores.csv"));
}

TEST_CASE_METHOD(Panel, "a bad series is named, and the others go on") {
  add("good,1", 1, 20);
  add("short,1", 19, 20);
  add("twice,1", 1, 20);
  add("twice,1", 4, 4);
  text += "typo,1,2024-01-01,12 kg,0,none\nundated,1,soon,1,0,none\n";
  folder.write("data", text);
  const Outcome training = run(train("run")), outcome = run(predict("run"));
  for (const std::string& notes : {training.err, outcome.err})
    CHECK_THAT(notes, contains("series 'twice, 1' is left out: ") && contains("'12 kg' is not a number") &&
                          contains("series 'undated, 1' is left out: "));
  CHECK_THAT(training.err, contains("series 'short, 1' is not trained on"));
  CHECK_THAT(outcome.err, contains("series 'short, 1' is not forecast"));
  // The 21st is a Sunday, whose number is 6.
  CHECK(outcome.out == "shop,item,day,y_p10,y_p90\ngood,1,2024-01-21,14,26\ngood,1,2024-01-22,20,20\n");
  CHECK_THAT(run(train("own", {"--set", "data.split_by=order", "--set", "data.split=[10, 5, 5]"})).err,
             contains("series 'short, 1' is not trained on") && contains("6 examples for training"));
  CHECK_THAT(error(predict("run", {"--set", "data.gaps=refuse"})), contains("has the time 2024-01-04 too"));
}

TEST_CASE_METHOD(Panel, "a test scores only rows that the model has not seen") {
  add("a,1", 1, 20);
  output(train("run"));
  const std::string own = backtest().out;
  CHECK(rows_in(own) == 2 * 4);

  add("a,1", 21, 30); // The file has grown, which would move a split by shares.
  CHECK(backtest().out.starts_with(own));
  CHECK(rows_in(backtest().out) == 2 * 14);
  start_again();
  add("a,1", 21, 26);
  CHECK(rows_in(backtest().out) == 2 * 2);
  start_again();
  add("a,1", 1, 15);
  CHECK_THAT(backtest().err, contains("has nothing to test on") && contains("trained up to 2024-01-15"));
}

TEST_CASE_METHOD(ToyForecaster, "rows with no times are recognised by their values") {
  configure("data.time = []");
  output(train("run"));
  std::vector<std::string> rows = lines();
  rows.erase(rows.begin() + 1, rows.begin() + 51);
  rows.resize(rows.size() - 5);
  write_data(rows);
  CHECK(rows_in(output(predict("run", {"--test"}))) == 2 * 14);
  rows.resize(40);
  write_data(rows);
  CHECK_THAT(error(predict("run", {"--test"})), contains("has nothing to test on"));
}

TEST_CASE_METHOD(Panel, "absent days may be zeros, up to the file's last day") {
  for (const int day : {1, 2, 4, 7, 8, 9, 13}) add("rare,1", day, day);
  CHECK_THAT(error(train("run", {"--set", "data.split=[1, 0, 0]"})), contains(R"(set data.gaps to "zero")"));
  add("steady,1", 1, 20);
  CHECK_THAT(run(train("run", {"--set", "data.gaps=zero"})).err, contains("12 examples for training"));
  CHECK_THAT(output(predict("run")), contains("rare,1,2024-01-22,0,0\n"));
  CHECK_THAT(backtest().out, contains("rare,1,2024-01-16,1,-1,1,0\n"));

  folder.write("data", text + "steady,1,2204-01-21,1,0,none\n");
  CHECK_THAT(error(predict("run")), contains("to 2204-01-21, and filling that would make too many rows") &&
                                        contains("and 1000 in one gap"));
}

TEST_CASE_METHOD(Panel, "labels are learnt and kept, and an unseen one is named") {
  configure("data = {calendar = [], known_categories = ['sale'], max_labels = 3, split = [1, 0, 0]}");
  add("a,1", 1, 6, 1, "none");
  add("a,1", 7, 8, 1, "big");
  output(train("run"));
  CHECK(io::Checkpoint(path("run.safetensors")).metadata().at("fhc.setting.fitted.labels.sale") ==
        "big\nnone\n");
  CHECK_THAT(error(predict("run")), contains("needs 2 rows after 2024-01-08 with the known columns filled"));

  // This file has no "big", so "none" would be 0 if the labels came from it.
  start_again();
  add("a,1", 1, 3, 1, "NONE");
  add("b,1", 1, 3, 1, "NONE");
  folder.write(
      "data",
      text + "a,1,2024-01-04,,,NONE\na,1,2024-01-05,,,NONE\nb,1,2024-01-04,,,huge\nb,1,2024-01-05,,,NONE\n");
  output({"pack", "--weights", path("run.safetensors")});
  const Outcome outcome = run({"predict", "--data", path("data")});
  CHECK(outcome.out == "shop,item,day,y_p10,y_p90\na,1,2024-01-04,2,4\na,1,2024-01-05,2,4\n");
  CHECK_THAT(
      outcome.err,
      contains("series 'b, 1' is not forecast: training never saw the label 'huge' of the column 'sale'"));

  add("a,1", 4, 6, 1, "small");
  output(train("tuned", {"--weights", path("run.safetensors")}));
  CHECK(io::Checkpoint(path("tuned.safetensors")).metadata().at("fhc.setting.fitted.labels.sale") ==
        "big\nnone\nsmall\n");
  add("a,1", 7, 8, 1, "tiny");
  CHECK_THAT(error(train("full", {"--weights", path("run.safetensors")})),
             contains("has 4 labels") && contains("data.max_labels"));
}

TEST_CASE_METHOD(Panel, "a plot says how many series it leaves out") {
  for (int item = 0; item < 15; ++item) add("a," + std::to_string(item), 1, 20);
  output(train("run"));
  CHECK_THAT(contents("run.forecast.svg"), contains("3 of the 15 series are not shown"));
}

} // namespace
} // namespace fh::test
