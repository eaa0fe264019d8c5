// The name of a checkpoint on the Hugging Face Hub: hf:ORG/NAME[@REVISION][:FILE].
#pragma once

#include <string>
#include <string_view>

namespace fhc::hub {

inline constexpr std::string_view address_prefix = "hf:";

struct Address {
  std::string repository; ///< ORG/NAME
  std::string revision;   ///< a branch, a tag or a commit
  std::string file;       ///< empty unless one was picked

  /// Spells the repository and its revision for a message.
  std::string text() const;
};

/// `text` begins with the prefix. Throws if the rest has another form.
Address parse_address(std::string_view text);

/// Whether a path stays inside any folder that it is joined to, and is safe to print.
bool is_plain_path(std::string_view path);

/// Whether the text is a hash of so many small hexadecimal digits.
bool is_hash(std::string_view text, size_t digits);

inline constexpr size_t sha1_digits = 40;
inline constexpr size_t sha256_digits = 64;

} // namespace fhc::hub
