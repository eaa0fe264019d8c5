// A JSON Schema, and bytes that steer a reply under it.
#include "runtime/text/schema/matcher.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  using language::schema::Matcher;
  const std::vector<std::string_view> parts = parts_of(input, 2);
  const language::schema::Grammar grammar = language::schema::compile_schema(parts[0], "schema");
  Matcher matcher(grammar);
  // Each step takes the first byte that fits, from the wanted one on. Long replies could reach the limit of
  // nesting.
  for (const char wanted : parts[1].substr(0, 200)) {
    int offset = 0;
    while (offset < 256 && !Matcher(matcher).accept(static_cast<char>(wanted + offset))) ++offset;
    if (offset == 256) return check(matcher.is_complete(), "a reply that has started can end");
    matcher.accept(static_cast<char>(wanted + offset));
  }
}
