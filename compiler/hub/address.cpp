#include "compiler/hub/address.h"

#include "runtime/support/excerpt.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <stdexcept>

namespace fhc::hub {
namespace {

/// The cache joins the two names with "--", so the Hub allows that in neither.
bool is_name_on_hub(llvm::StringRef name) {
  return is_plain_path(name) && !name.contains("--") &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '-' || c == '_' || c == '.'; });
}

} // namespace

std::string Address::text() const {
  return std::string(address_prefix) + repository + (revision == "main" ? "" : "@" + revision);
}

Address parse_address(std::string_view text) {
  const llvm::StringRef rest = text.substr(address_prefix.size());
  const auto [place, file] = rest.split(':');
  const auto [repository, revision] = place.split('@');
  const auto [owner, name] = repository.split('/');
  if (!is_name_on_hub(owner) || !is_name_on_hub(name) || (place.contains('@') && !is_plain_path(revision)) ||
      (rest.contains(':') && !is_plain_path(file)))
    throw std::runtime_error(fh::io::excerpt(text) + " does not have the form hf:ORG/NAME[@REVISION][:FILE]");
  return {repository.str(), revision.empty() ? "main" : revision.str(), file.str()};
}

bool is_plain_path(std::string_view path) {
  return llvm::none_of(path, [](unsigned char c) { return c < ' ' || c == 0x7F; }) &&
         llvm::none_of(llvm::split(path, '/'),
                       [](llvm::StringRef part) { return part.empty() || part == "." || part == ".."; }) &&
         !path.empty() && !path.ends_with('/');
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

} // namespace fhc::hub
