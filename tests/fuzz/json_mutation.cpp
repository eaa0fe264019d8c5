#include "tests/fuzz/json_mutation.h"

#include "tests/fuzz/target.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

namespace fh::fuzz {
namespace {

using nlohmann::json;

constexpr size_t length_bytes = 8;

void gather_values(json& value, std::vector<json*>& values) {
  values.push_back(&value);
  if (value.is_structured())
    for (json& member : value) gather_values(member, values);
}

void mutate_a_value(json& root, std::minstd_rand& random, const MutateBytes& mutate_bytes) {
  std::vector<json*> values;
  gather_values(root, values);
  json& value = *values[random() % values.size()];
  const json other = *values[random() % values.size()];
  if (random() % 8 == 0) {
    value = other;
  } else if (value.is_string()) {
    value = mutate_bytes(value);
  } else if (value.is_number()) {
    value = random() % 4 != 0 ? random() % 9 : (uint64_t{1} << random() % 64) - (random() % 2);
  } else if (!value.is_structured()) {
    value = value != true;
  } else if (!value.empty()) {
    const auto member = std::next(value.begin(), static_cast<ptrdiff_t>(random() % value.size()));
    const json copy = random() % 2 == 0 ? other : *member;
    if (random() % 3 == 0)
      value.erase(member);
    else if (value.is_array())
      value.insert(member, copy);
    else
      value[mutate_bytes(member.key())] = copy;
  }
}

/// Gives the tensors of a safetensors header consecutive offsets, and returns the length of their data.
uint64_t lay_out_tensors(json& header) {
  uint64_t end = 0;
  for (json& tensor : header) {
    if (!tensor.contains("data_offsets")) continue;
    const std::string type = tensor.at("dtype");
    uint64_t bits = type.size() > 1 ? std::strtoull(&type[type[0] == 'B' ? 2 : 1], nullptr, 10) : 0;
    if (bits == 0) bits = 8;
    for (const json& extent : tensor.at("shape"))
      if (extent.is_number_unsigned()) bits *= extent.get<uint64_t>();
    tensor["data_offsets"] = {end, end + (bits / 8)};
    end += bits / 8;
  }
  return end;
}

std::string text_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

std::string mutate_part(std::string_view part, std::minstd_rand& random, const MutateBytes& mutate_bytes) {
  const bool is_safetensors = part.find('{', length_bytes) == length_bytes && part[length_bytes - 1] == '\0';
  uint64_t length = part.size();
  if (is_safetensors) std::memcpy(&length, part.data(), length_bytes);
  part.remove_prefix(is_safetensors ? length_bytes : 0);
  json root = json::parse(part.substr(0, length));
  mutate_a_value(root, random, mutate_bytes);
  if (!is_safetensors) return text_of(root);

  std::string data(part.substr(std::min(length, part.size())));
  if (random() % 4 != 0) data.resize(lay_out_tensors(root) % 4096);
  const std::string header = text_of(root);
  length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), length_bytes) + header + data;
}

} // namespace

std::optional<std::string> mutate_json(std::string_view input, unsigned seed,
                                       const MutateBytes& mutate_bytes) {
  std::minstd_rand random(seed);
  const std::string_view part = parts_of(input, 4)[random() % 4 != 0 ? 0 : random() % 4];
  if (!part.starts_with('{') && part.find('{', length_bytes) != length_bytes) return std::nullopt;
  if (std::ranges::count(part, '[') > 500) return std::nullopt; // copying and printing recurse
  try {
    return std::string(input).replace(part.data() - input.data(), part.size(),
                                      mutate_part(part, random, mutate_bytes));
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

} // namespace fh::fuzz
