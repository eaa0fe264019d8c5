#include "tests/runtime/train/toy_trainee.h"

#include <algorithm>

namespace fh::test {
namespace {

TEST_CASE_METHOD(ToyForecaster, "a forecaster learns, and is scored beside naive forecasts") {
  const Outcome outcome = run(train("run", {"--steps", "300"}));
  // Later windows take their history from the part before.
  CHECK_THAT(outcome.err, contains("76 examples for training, 19 for validation and 19 for the test"));
  const double loss = figure_after(outcome.out, "test loss: ");
  CHECK(figure_after(outcome.out, "model") == Approx(loss).epsilon(1e-3));
  CHECK(loss < figure_after(outcome.out, "last value") / 20);
  CHECK_THAT(contents("run.metrics.csv"), contains("step,loss,rate,gradient_norm,validation_loss\n1,"));
  CHECK_THAT(contents("run.forecast.svg"), contains(">forecast</text>"));

  const std::string forecast = output(predict("run"));
  CHECK(forecast.starts_with("when,y\n2024-03-16 0:00,"));
  CHECK(figure_after(forecast, " 0:00,") == Approx(1073 + 3).margin(15)); // the wave, and the noise's mean
  CHECK(figure_after(forecast, " 1:00,") == Approx(1012 + 3).margin(15));

  CHECK(outcome.out.ends_with(output(predict("run", {"--test", "--out", path("test.csv")}))));
  CHECK(contents("test.csv").starts_with("when,ahead,y,y_actual\n2024-03-15 4:00,1,"));
  CHECK(std::ranges::count(contents("test.csv"), '\n') == 1 + 19 * 2);
  CHECK_THAT(error(predict("run", {"--out", path("data")})), contains("also an input"));
}

TEST_CASE("a fixed batch size changes no score") {
  const ToyForecaster any, fixed(fixed_batch_forecaster());
  const std::string expected = any.output(any.train("run")), report = fixed.output(fixed.train("run"));
  for (const char* label : {"validation loss: ", "test loss: ", "model"})
    CHECK(figure_after(report, label) == Approx(figure_after(expected, label)));
}

TEST_CASE_METHOD(ToyForecaster, "a spreadsheet's file, newest row first, trains to the same bits") {
  output(train("clean"));
  std::vector<std::string> rows = lines();
  std::reverse(rows.begin() + 1, rows.end());
  for (std::string& row : rows) {
    std::ranges::replace(row, ',', ';');
    std::ranges::replace(row, '.', ',');
    if (row.starts_with("2024")) row = row.substr(8, 2) + ".03.2024" + row.substr(10);
    row += "\r";
  }
  rows.insert(rows.begin(), {"\xEF\xBB\xBFLoad, by the hour;;\r", ";;\r"});
  write_data(rows);
  output(train("saved"));
  CHECK(files_of("saved") == files_of("clean"));
}

TEST_CASE_METHOD(ToyForecaster, "gaps follow the policy") {
  std::vector<std::string> rows = lines();
  rows.erase(rows.begin() + 31, rows.begin() + 33);
  write_data(rows);
  configure("data.split = [78, 20, 20]");
  CHECK_THAT(run(train("skip")).err, contains("1 gap, at line 32") && contains(" 70 examples for training"));
  configure("data.gaps = 'fill'"); // the 3 windows that would forecast a filled row are left out
  CHECK_THAT(run(train("fill")).err, contains(" 73 examples for training"));
  configure("data.gaps = 'ignore'");
  CHECK_THAT(run(train("ignore")).err, contains(" 74 examples for training"));
  configure("data.gaps = 'refuse'");
  CHECK_THAT(error(train("refuse")),
             contains("line 32, column 1 ('when'): the time goes from 2024-03-12 5:00 to 2024-03-12 8:00"));
}

TEST_CASE_METHOD(ToyForecaster, "empty cells follow the policy, and never become zeros") {
  std::vector<std::string> rows = lines();
  const std::string start = rows[31].substr(0, rows[31].rfind(',') + 1);
  rows[31] = start + GENERATE("", "NA");
  write_data(rows);
  CHECK_THAT(error(train("refuse")), contains("line 32, column 3 ('x'): the cell has no value"));
  configure("data.missing = 'skip'");
  CHECK_THAT(run(train("skip")).err,
             contains("1 empty cell, at line 32") && contains(" 71 examples for training"));
  configure("data.missing = 'fill'");
  output(train("filled"));
  rows[31] = start + "4.5"; // as in the row before
  write_data(rows);
  output(train("typed"));
  CHECK(files_of("filled") == files_of("typed"));
}

TEST_CASE_METHOD(ToyForecaster, "bad data and bad settings are refused by their cause") {
  const auto [row, message] = GENERATE(table<std::string, std::string>({
      {"2024-03-11 2:00,1,1", "line 5, column 1 ('when'): line 4 has the time 2024-03-11 2:00 too"},
      {"2024-03-11 3:00,12 kW,1", "line 5, column 2 ('y'): '12 kW' is not a number"},
      {"2024-03-11 3:00,1e39,1", "line 5, column 2 ('y'): '1e39' is too large for f32"},
      {"", "data.split asks for 120 rows"},
  }));
  std::vector<std::string> rows = lines();
  rows[4] = row;
  write_data(rows);
  CHECK_THAT(error(train("run")), contains(message));

  write_data(lines());
  configure("data.history = 4");
  CHECK_THAT(error(train("run")), contains("input 'past' has the shape [4, 4, 2]"));
  configure("data.history = 79");
  CHECK_THAT(error(train("run")), contains("gives training 80 rows, and one window takes 81"));
  configure("data.split = [0.5, 0.2, 0.2]");
  CHECK_THAT(error(train("run")), contains("has no window to train on: one takes 81 rows"));
  configure("data.gaps = 'guess'");
  CHECK_THAT(error(train("run")), contains(R"(data.gaps must be "skip" or)"));
  configure("train.rat = 1");
  CHECK_THAT(error(train("run")), contains("train.rat is read by neither") && contains("'train.rate'"));
  CHECK_FALSE(std::filesystem::exists(path("run.safetensors")));
}

TEST_CASE_METHOD(ToyForecaster, "a value whose square may overflow is named") {
  std::vector<std::string> rows = lines();
  rows[4] = "2024-03-11 3:00,1,-1e20";
  write_data(rows);
  CHECK_THAT(run(train("run")).err, contains("line 5: 'x' is over 1e18"));
}

TEST_CASE_METHOD(ToyForecaster, "a setting past its limit is refused with that limit") {
  const auto [setting, message] = GENERATE(table<std::string, std::string>({
      {"data.history = 10000001", "data.history must be a whole number from 1 to 10000000"},
      {"data.horizon = 10000001", "data.horizon must be a whole number from 1 to 10000000"},
      {"train.accumulate = 65537", "train.accumulate must be a whole number from 1 to 65536"},
      {"train.steps = 100000001", "train.steps must be a whole number from 0 to 100000000"},
  }));
  configure(setting);
  CHECK_THAT(error(train("run")), contains(message));
}

TEST_CASE("several series are forecast from what is known of their future, and names stay text") {
  ToyTrainee toy(quantile_forecaster(), R"([data]
    time = ["day", "hour"]
    series = "shop"
    history = 3
    horizon = 2
    targets = ["=<b>&,"]
    observed = ["x"]
    known_categories = ["sale"]
    categories.sale = ["none", "small", "big"]
    quantiles = [0.1, 0.9]
    split = [5, 0, 2])");
  std::string text = "shop,day,hour,\"=<b>&,\",x,sale\n";
  for (int hour = 17; hour < 24; ++hour)
    for (const int shop : {2, 1})
      text += (shop == 1 ? "a" : "b") + (",2024-12-31," + std::to_string(hour)) + "," +
              std::to_string(shop * hour) + ",0,small\n";
  toy.folder.write("data", text);
  toy.configure("data.scaling = 'none'");

  // The errors are 1 and 2 in one shop and 2 and 4 in the other, and the band reaches 1 to either side.
  const std::string report = toy.output(toy.train("run", {"--steps", "1"}));
  CHECK_THAT(toy.contents("run.scores.csv"),
             contains(",model (p10),3.25,3.4278,0.096296,2.25,0.725,0.25\n") &&
                 contains(",last value,2.25,2.5,0.066667,1.5,1.125,\n"));
  // The deviations of the shops are the roots of 2 and 8.
  CHECK(figure_after(report, "last value") == Approx(2.5 / 2));
  CHECK_THAT(report, !contains("last day"));
  CHECK_THAT(toy.contents("run.forecast.svg"), contains("=&#60;b&#62;&#38;, of b<") && contains("<polygon"));
  CHECK_THAT(toy.error(toy.predict("run")),
             contains("needs 2 rows after 2024-12-31 23 with the known columns"));

  text += "a,2025-01-01,0,,,none\na,2025-01-01,1,,,big\nb,2025-01-01,0,,,big\n";
  toy.folder.write("data", text);
  CHECK_THAT(toy.run(toy.predict("run")).err,
             contains("series 'b' is not forecast") && contains("needs 2 rows"));
  toy.folder.write("data", text + "b,2025-01-01,1,,,huge\n");
  CHECK_THAT(toy.run(toy.predict("run")).err, contains("line 19, column 6 ('sale'): 'huge' is not listed"));
  toy.folder.write("data", text + "b,2025-01-01,1,,,small\n");
  CHECK(toy.output(toy.predict("run")) == "shop,day,hour,\"'=<b>&,_p10\",\"'=<b>&,_p90\"\n"
                                          "a,2025-01-01,0,23,23\n"
                                          "a,2025-01-01,1,21,25\n"
                                          "b,2025-01-01,0,44,48\n"
                                          "b,2025-01-01,1,45,47\n");
}

} // namespace
} // namespace fh::test
