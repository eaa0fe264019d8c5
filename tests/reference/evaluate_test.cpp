#include "compiler/reference/evaluate.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"

#include <llvm/ADT/APFloat.h>
#include <mlir/Parser/Parser.h>

namespace fh::test {
namespace {

namespace reference = fhc::reference;

Array reals(DType dtype, const std::vector<double>& values) {
  Array array(dtype, {std::ssize(values)});
  std::ranges::transform(values, array.elements.begin(), [](double value) { return Number{.real = value}; });
  return array;
}

TEST_CASE("16-bit floats are read, written and rounded as LLVM does it") {
  const DType dtype = GENERATE(f16, bf16);
  const llvm::fltSemantics& format = dtype == f16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
  const auto llvm_rounded = [&](double value) {
    llvm::APFloat number(value);
    bool inexact = false;
    number.convert(format, llvm::APFloat::rmNearestTiesToEven, &inexact);
    return number.convertToDouble();
  };
  std::vector<uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Array all(dtype, {1 << 16}, std::as_bytes(std::span(patterns)));
  const std::vector<std::byte> written = all.bytes();

  int wrong = 0;
  for (const size_t bits : patterns) {
    const double value = all.elements[bits].real;
    const double known = llvm::APFloat(format, llvm::APInt(16, bits)).convertToDouble();
    if (std::isnan(known) != std::isnan(value)) ++wrong;
    if (std::isnan(known)) continue;
    if (value != known || std::memcmp(&written[2 * bits], &patterns[bits], 2) != 0) ++wrong;
    if (std::isinf(known) || (bits & 0x7FFF) == 0) continue;
    const double half_gap = (value - all.elements[bits - 1].real) / 2;
    for (const double tie : {value - half_gap, value + half_gap})
      for (const double probe : {tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)})
        if (reference::rounded(probe, dtype) != llvm_rounded(probe)) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a call of the evaluator") {
  const Instance instance({"", {{f32, {up_to("T", 4)}}}, [](const Net& n, Tensor x) {
                             const State total = n.state("total", f32, {});
                             n.entry.write(total, total + sum(x));
                             return at(x, 0, 1) * n.parameter("scale", {}, Fill::constant(1));
                           }});
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<fhc::FhDialect>();
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(instance.text, &context);
  const Arrays inputs = {{"0", reals(f32, {1, 0x1p-30})}};
  const auto call = [&](const Sizes& sizes, const Arrays& given, reference::Observer observe = nullptr) {
    return reference::evaluate(*module, "main", {sizes, given, instance.parameters, {}}, observe);
  };

  SECTION("keeps f32 results in f64") {
    CHECK(call({{"T", 2}}, inputs).state.at("total").elements[0].real == 1 + 0x1p-30);
  }
  SECTION("shows every value to an observer") {
    int values = 0;
    module.get().walk([&](fhc::EntryOp entry) {
      if (entry.getName() == "main") entry.walk([&](mlir::Operation* op) { values += op->getNumResults(); });
    });
    int seen = 0;
    call({{"T", 2}}, inputs, [&](mlir::Value, const Array&) { ++seen; });
    CHECK(seen == values);
  }
  SECTION("names what does not fit") {
    CHECK_THROWS_WITH(call({}, inputs), "the size 'T' has no value");
    CHECK_THROWS_WITH(call({{"T", 5}}, inputs), "the size 'T' is 5, but must be from 1 to 4");
    CHECK_THROWS_WITH(call({{"T", 2}}, {}), "the input '0' is missing");
    CHECK_THROWS_WITH(call({{"T", 3}}, inputs), "the input '0' must be f32[3], but is f32[2]");
    CHECK_THROWS_WITH(call({{"T", 1}}, {{"0", reals(f32, {1})}}),
                      "position 1 is outside axis 0, whose extent is 1");
    CHECK_THROWS_WITH(reference::evaluate(*module, "other", {{}, {}, {}, {}}),
                      "the model has no entry 'other'");
    CHECK_THROWS_WITH(reference::evaluate(*module, "main", {{{"T", 2}}, inputs, {}, {}}),
                      "the parameter 'scale' is missing");
  }
}

TEST_CASE("the comparison with the reference catches what it should") {
  const auto passes = [](DType dtype, const std::vector<double>& actual, const std::vector<double>& expected,
                         Match match = Match::together) {
    return mismatch(reals(dtype, actual), reals(dtype, expected), match).empty();
  };
  CHECK(passes(f32, {1.000005, 1e-6}, {1, 0}));
  CHECK_FALSE(passes(f32, {1.000005, 1e-6}, {1, 0}, Match::each));
  CHECK_FALSE(passes(f32, {1.000015}, {1}));
  CHECK_FALSE(passes(f64, {1 + 1e-10}, {1}));
  CHECK_FALSE(passes(f32, {not_a_number, 1}, {1, 1}));
  CHECK_FALSE(passes(f32, {1, 1}, {not_a_number, 1}));
  CHECK_FALSE(passes(f32, {-infinity}, {infinity}));
  CHECK_FALSE(passes(f16, {infinity}, {65504}));
  CHECK_FALSE(passes(f32, {0.0}, {-0.0}, Match::exact));
  CHECK(passes(bf16, {1 + 0x1p-7, 1}, {1, 1}));
  CHECK_FALSE(passes(bf16, {1 + 0x1p-7, 1 + 0x1p-7}, {1, 1}));
  CHECK_FALSE(passes(bf16, {1 + 0x1p-6}, {1}));
}

} // namespace
} // namespace fh::test
