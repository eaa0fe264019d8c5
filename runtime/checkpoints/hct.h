// HCT: one file for each tensor, in one of two layouts. docs/checkpoints.md says what is read.
#pragma once

#include "runtime/support/tensor.h"

#include <functional>

namespace fh::io {

inline constexpr std::string_view hct_extension = ".hct";

/// A tensor's file is named after it, with `_` for each `.`. The tensor's name cannot be recovered from that.
std::string hct_name(std::string_view tensor);

/// A callback that gets a tensor's bytes in order, a piece at a time. A piece is valid only during the call.
using TakeBytes = std::function<void(Bytes)>;

/// A mapped file whose header and index have been found sound, and which holds its tensor exactly.
class HctFile {
public:
  explicit HctFile(const std::filesystem::path& path);

  /// Recognises an HCT file by its extension or its first bytes.
  static bool recognises(const std::filesystem::path& path);

  /// The tensor is named after the file. Its `bytes` are empty, since only `decode` gives them.
  const TensorView& tensor() const { return tensor_; }
  /// The size of the decoded tensor, in bytes.
  size_t size() const { return size_; }
  /// Throws on reaching a part that is corrupt. Little of the file is resident at any time.
  void decode(const TakeBytes& take) const;

private:
  enum class Codec : uint8_t { lz4, zstd, none };
  /// A block of HCTN, or the one fragment of HTNS.
  struct Part {
    Bytes stored;
    std::optional<uint64_t> hash;
    size_t size = 0; ///< The number of bytes that it decodes to.
  };

  void open_blocks();
  void read_block_index(uint64_t version, uint64_t flags);
  void open_fragment();
  void find_values_in_fragment();
  void set_shape(const std::vector<uint64_t>& extents, fh_dtype dtype);
  void require_possible_size(size_t part) const;
  void require_header_hash(size_t at) const;
  void require_hash(size_t part) const;

  Bytes bytes_at(uint64_t at, uint64_t count) const;
  uint64_t number_at(uint64_t at, size_t width) const;
  std::string part_name(size_t part) const;
  [[noreturn]] void fail(const std::string& problem) const;

  MappedFile file_;
  TensorView tensor_;
  size_t size_ = 0;
  Codec codec_ = Codec::none;
  std::vector<Part> parts_;
  size_t preamble_ = 0; ///< the decoded bytes of a fragment that come before its values
};

} // namespace fh::io
