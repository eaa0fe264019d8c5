#include "runtime/support/pairs.h"

namespace fh::io {

std::string encode_pairs(const std::map<std::string, std::string>& pairs) {
  std::string list;
  for (const auto& [name, value] : pairs)
    for (const std::string* text : {&name, &value}) {
      const uint64_t length = text->size();
      list.append(reinterpret_cast<const char*>(&length), sizeof length).append(*text);
    }
  return list;
}

std::map<std::string, std::string> decode_pairs(fh_bytes list) {
  std::map<std::string, std::string> pairs;
  for (fh_bytes name{}, value{}; fh_take_pair(&list, &name, &value);)
    pairs.emplace(as_text(name), as_text(value));
  return pairs;
}

} // namespace fh::io
