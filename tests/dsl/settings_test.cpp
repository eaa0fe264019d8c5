#include "tests/support/catch.h"

#include <fh/fh.h>

namespace fh::test {
namespace {

Settings with(const char* value) {
  Settings settings;
  settings.set("key", "replaced");
  settings.set("key", value);
  return settings;
}

TEST_CASE("settings are read as the type that the model asks for") {
  CHECK(with("-12").integer("key") == -12);
  CHECK(with("9007199254740993").size("key", 1) == 9'007'199'254'740'993);
  CHECK(with("1e-05").real("key") == 1e-5);
  CHECK(with("10000").real("key", 1) == 10'000);
  CHECK_FALSE(with("false").flag("key", true));
  CHECK(with("bfloat16").float_type("key", f32) == bf16);
  CHECK(with("f16").float_type("key", f32) == f16);
  CHECK(with("two words").string("key") == "two words");
}

TEST_CASE("a missing setting takes its default, or is an error") {
  Settings none;
  CHECK(none.integer("a", -3) == -3);
  CHECK(none.real("b", 0.5) == 0.5);
  CHECK(none.flag("c", true));
  CHECK(none.float_type("d", f64) == f64);
  CHECK_THROWS_WITH(none.size("hidden_size"), contains("the setting 'hidden_size' is missing"));
}

TEST_CASE("a bad setting is named with its value") {
  for (const char* value : {"", "1.5", "12x", "true", "99999999999999999999"})
    CHECK_THROWS_WITH(with(value).integer("key", 1),
                      "the setting 'key' must be a whole number, but is '" + std::string(value) + "'");
  CHECK_THROWS_WITH(with("0").size("key"), "the setting 'key' must be at least 1, but is 0");
  CHECK_THROWS_WITH(with("1,5").real("key"), "the setting 'key' must be a number, but is '1,5'");
  CHECK_THROWS_WITH(with("nan").real("key", 1), "the setting 'key' must be a number, but is 'nan'");
  CHECK_THROWS_WITH(with("1e999").real("key"), contains("must be a number"));
  CHECK_THROWS_WITH(with("yes").flag("key", true), "the setting 'key' must be true or false, but is 'yes'");
  CHECK_THROWS_WITH(with("i8").float_type("key", f32), contains("but is 'i8'"));
}

TEST_CASE("a decoder's sizes are limited before lists of their lengths are made") {
  const auto read = [](const char* key, const char* value) {
    Settings settings;
    for (const char* size :
         {"vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "head_dim"})
      settings.set(size, "2");
    settings.set("rope_scaling.type", "linear");
    settings.set("rope_scaling.factor", "2");
    settings.set(key, value);
    lm::Source source(settings, {{"llama", "llama"}});
    return lm::read_config(source);
  };
  CHECK(read("num_hidden_layers", "8192").layers == 8192);
  for (const char* key : {"num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim"})
    CHECK_THROWS_WITH(read(key, "100000000000"),
                      std::string(key) + " is 100000000000, over the limit of 8192");
}

TEST_CASE("the printed model lists the settings that it asked for") {
  Model m;
  m.settings().set("unused", "1");
  m.entry("main").output("y", m.full({m.settings().size("width", 2)}, m.settings().real("a \"b\"", 0)));
  CHECK_THAT(
      to_mlir(m),
      contains(R"([{key = "a \22b\22", fallback = "0", number}, {key = "width", fallback = "2", number}])"));
}

TEST_CASE("a checkpoint decides how a parameter is stored, but not how it is read") {
  Model m;
  m.store_parameters_as(bf16);
  m.settings().set_stored_type("a.weight", "f16");
  m.settings().set_stored_type("ids", "i64");
  const Tensor stored = (m.root() / "a").parameter("weight", {2}, {});
  CHECK(stored.dtype() == f32);
  m.entry("main").output("y", stored + m.root().parameter("other", {2}, {}));
  CHECK_THAT(to_mlir(m), contains(R"(@"a.weight" : !fh.tensor<f16[2]>)"));
  CHECK_THAT(to_mlir(m), contains(R"(@"other" : !fh.tensor<bf16[2]>)"));
  CHECK_THROWS_WITH(m.root().parameter("ids", {2}, {}),
                    "the checkpoint stores 'ids' as i64, which cannot be read as f32");
}

} // namespace
} // namespace fh::test
