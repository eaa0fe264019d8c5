// Writes the parameters and inputs of every op case to stdout, as lines of tab-separated fields:
//   case NAME
//   parameter NAME DTYPE EXTENT...   followed by the elements, as f64 or i64
//   call SIZE=VALUE...
//   input NAME DTYPE EXTENT...       likewise
#include "tests/codegen/cases/cases.h"

#include <iostream>

namespace fh::test {
namespace {

void dump(std::string_view kind, const Arrays& arrays) {
  for (const auto& [name, array] : arrays) {
    std::cout << kind << '\t' << name << '\t' << fh::name(array.dtype);
    for (const int64_t extent : array.shape) std::cout << '\t' << extent;
    std::cout << '\n';
    std::cout.write(reinterpret_cast<const char*>(array.elements.data()),
                    array.size() * int64_t{sizeof(Number)});
  }
}

void dump(const Case& one) {
  const Instance instance(one);
  std::cout << "case\t" << one.name << '\n';
  dump("parameter", instance.parameters);
  for (const Instance::Call& call : instance.calls) {
    std::cout << "call";
    for (const auto& [name, value] : call.sizes) std::cout << '\t' << name << '=' << value;
    std::cout << '\n';
    dump("input", call.inputs);
  }
}

} // namespace
} // namespace fh::test

int main() {
  for (const fh::test::Case& one : fh::test::all_cases()) fh::test::dump(one);
  return std::cout.flush() ? 0 : 1;
}
