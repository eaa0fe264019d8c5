// The C++ headers of two models, without exceptions. usage: wrapper ONE.fhw
#include "check.h"
#include "one.hpp"
#include "two.hpp"

#include <array>
#include <string_view>

namespace {

bool says(const one::Status& status, one_status code, std::string_view message) {
  return !status && status.code() == code && status.message() == message;
}

} // namespace

int main(int /*argc*/, char** argv) {
  std::array<float, 16> x, y{};
  fill_rows(x.data(), x.size());
  const std::span row = std::span(x).first(8);

  one::Weights weights;
  one::Context first;
  CHECK(says(first.predict(2, x, y), ONE_BAD_ARGUMENT, "the context has not been created"));
  CHECK(says(first.create(weights), ONE_BAD_ARGUMENT, "no weights are loaded"));
  CHECK(weights.load_file(argv[1]) && first.create(weights, {.threads = 2}));

  CHECK(says(first.predict(3, x, y), ONE_BAD_ARGUMENT, "input 'x' has 16 elements, but its shape has 24"));
  CHECK(says(first.predict(1, x, y), ONE_BAD_ARGUMENT, "input 'x' has 16 elements, but its shape has 8"));
  CHECK(says(first.predict(2, x, row), ONE_BAD_ARGUMENT, "output 'y' has 8 elements, but its shape has 16"));
  CHECK(says(first.predict(2, x, x), ONE_BAD_ARGUMENT, "output 'y' overlaps input 'x'"));
  CHECK(says(first.predict(-1, x, y), ONE_REFUSED, "size 'batch' is -1, outside 1..64"));
  CHECK(y[0] == 0 && first.predict(1, row, y) && y[7] != 0 && y[8] == 0);

  CHECK(first.add(row, y));
  one::Context moved = std::move(first);
  CHECK(!first.add(row, y) && moved.add(row, y) && y[0] == 2 * x[0]);

  two::Context other;
  const std::array<int32_t, 1> digit = {1};
  std::array<int32_t, 1> result;
  CHECK(other.create() && other.int_(1, digit, digit, digit, result) && result[0] == 3111);
}
