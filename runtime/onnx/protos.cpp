#include "runtime/onnx/protos.h"

#include "runtime/support/halves.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace fh::onnx {
namespace {

struct ElementFacts {
  const char* name;
  int64_t bytes;
};

constexpr auto element_facts = std::to_array<ElementFacts>({{"UNDEFINED", 0},
                                                            {"f32", 4},
                                                            {"u8", 1},
                                                            {"i8", 1},
                                                            {"u16", 2},
                                                            {"i16", 2},
                                                            {"i32", 4},
                                                            {"i64", 8},
                                                            {"STRING", 0},
                                                            {"bool", 1},
                                                            {"f16", 2},
                                                            {"f64", 8},
                                                            {"u32", 4},
                                                            {"u64", 8},
                                                            {"COMPLEX64", 0},
                                                            {"COMPLEX128", 0},
                                                            {"bf16", 2},
                                                            {"FLOAT8E4M3FN", 0},
                                                            {"FLOAT8E4M3FNUZ", 0},
                                                            {"FLOAT8E5M2", 0},
                                                            {"FLOAT8E5M2FNUZ", 0},
                                                            {"UINT4", 0},
                                                            {"INT4", 0},
                                                            {"FLOAT4E2M1", 0},
                                                            {"FLOAT8E8M0", 0},
                                                            {"UINT2", 0},
                                                            {"INT2", 0}});

template <class Number>
Number element_at(io::Bytes bytes, int64_t index) {
  Number number{};
  std::memcpy(&number, &bytes[index * sizeof number], sizeof number);
  return number;
}

} // namespace

std::string element_name(Element element) {
  const auto number = static_cast<size_t>(element);
  return number < element_facts.size() ? element_facts[number].name : "number " + std::to_string(number);
}

int64_t element_bytes(Element element) {
  const auto number = static_cast<size_t>(element);
  return number < element_facts.size() ? element_facts[number].bytes : 0;
}

bool is_real(Element element) {
  return element == Element::f32 || element == Element::f64 || element == Element::f16 ||
         element == Element::bf16;
}

int64_t TensorProto::integer(int64_t index) const {
  switch (element) {
  case Element::boolean: return element_at<uint8_t>(bytes, index) != 0 ? 1 : 0;
  case Element::u8: return element_at<uint8_t>(bytes, index);
  case Element::i8: return element_at<int8_t>(bytes, index);
  case Element::u16: return element_at<uint16_t>(bytes, index);
  case Element::i16: return element_at<int16_t>(bytes, index);
  case Element::i32: return element_at<int32_t>(bytes, index);
  case Element::u32: return element_at<uint32_t>(bytes, index);
  default: return element_at<int64_t>(bytes, index);
  }
}

double TensorProto::real(int64_t index) const {
  switch (element) {
  case Element::f32: return element_at<float>(bytes, index);
  case Element::f64: return element_at<double>(bytes, index);
  case Element::f16: return io::from_f16(element_at<uint16_t>(bytes, index));
  case Element::bf16: return io::from_bf16(element_at<uint16_t>(bytes, index));
  default: return static_cast<double>(integer(index));
  }
}

const AttributeProto* NodeProto::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &AttributeProto::name);
  return found != attributes.end() ? &*found : nullptr;
}

int64_t NodeProto::integer(std::string_view attribute, int64_t otherwise) const {
  const AttributeProto* found = find(attribute);
  return found != nullptr && !found->integers.empty() ? found->integers[0] : otherwise;
}

} // namespace fh::onnx
