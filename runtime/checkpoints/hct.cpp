// The headers and indexes of both layouts. hct_decode.cpp reads what they point to.
#include "runtime/checkpoints/hct.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unistd.h>

namespace fh::io {
namespace {

using std::to_string;

constexpr std::string_view blocks_magic = "HCTN", fragments_magic = "HTNS", lossy_magic = "3TCH";
constexpr uint64_t hashes_header = 1, hashes_parts = 2, has_quantization_record = 4;
constexpr uint64_t blocks_header_bytes = 64;

} // namespace

std::string hct_name(std::string_view tensor) {
  std::string name(tensor);
  std::ranges::replace(name, '.', '_');
  return name;
}

bool HctFile::recognises(const std::filesystem::path& path) {
  if (path.extension() == hct_extension) return true;
  if (std::error_code ignored; !is_regular_file(path, ignored)) return false;
  const std::string magic(as_text(MappedFile(path).bytes()).substr(0, 4));
  return magic == blocks_magic || magic == fragments_magic || magic == lossy_magic;
}

HctFile::HctFile(const std::filesystem::path& path) : file_(path), tensor_{.name = path.stem()} {
  const std::string_view magic = as_text(bytes_at(0, 4));
  if (magic == blocks_magic)
    open_blocks();
  else if (magic == fragments_magic)
    open_fragment();
  else if (magic == lossy_magic)
    fail("is lossy: it has the magic 3TCH; convert the model again, losslessly");
  else if (as_text(file_.bytes()).starts_with("version https://git-lfs"))
    fail("is a Git LFS pointer; run `git lfs pull` to fetch the file");
  else
    fail("is not an HCT file: it begins with neither HCTN nor HTNS");
  file_.evict(file_.bytes());
}

void HctFile::open_blocks() {
  constexpr uint64_t known_flags = hashes_header | hashes_parts | has_quantization_record;
  bytes_at(0, blocks_header_bytes);
  const uint64_t version = number_at(4, 4), codec = number_at(8, 1), type = number_at(9, 1);
  const uint64_t flags = number_at(10, 2), size = number_at(12, 8), rank = number_at(36, 1);
  if (version != 1 && version != 2) fail("has the version " + to_string(version) + ", but 1 and 2 are read");
  if (version == 2 && (flags & hashes_header) != 0) require_header_hash(56);
  if (flags > known_flags) fail("has the flags " + to_string(flags) + ", of which only 1, 2 and 4 are read");
  if (codec > 1) fail("has the codec " + to_string(codec) + ", which is neither LZ4 nor zstd");
  constexpr std::array dtypes{FH_F32, FH_F16, FH_BF16};
  if (type == 3 || type == 4) fail("is lossy: it is quantized to integers, and only floats are read");
  if (type >= dtypes.size()) fail("has the unknown type " + to_string(type));
  if (rank > 3) fail("has the rank " + to_string(rank) + ", but its header has room for 3 dimensions");

  // The hash of version 2 overwrites all but three bytes of a third dimension.
  std::vector<uint64_t> extents(rank);
  for (size_t axis = 0; axis < rank; ++axis)
    extents[axis] = number_at(37 + 8 * axis, version == 2 && axis == 2 ? 3 : 8);
  set_shape(extents, dtypes[type]);
  if (size != size_)
    fail("is corrupt: it claims " + to_string(size) + " bytes, but " + tensor_.type +
         shape_text(tensor_.shape) + " takes " + to_string(size_));
  codec_ = codec == 0 ? Codec::lz4 : Codec::zstd;
  read_block_index(version, flags);
}

void HctFile::read_block_index(uint64_t version, uint64_t flags) {
  const uint64_t block_size = number_at(28, 4), block_count = number_at(32, 4);
  if (size_ > 0 && (block_size == 0 || (size_ - 1) / block_size + 1 != block_count))
    fail("is corrupt: " + to_string(block_count) + " blocks of " + to_string(block_size) +
         " bytes do not make " + to_string(size_));

  const uint64_t index = blocks_header_bytes + ((flags & has_quantization_record) != 0 ? 8 : 0);
  const uint64_t entry_bytes = 8 * version, first_block = index + block_count * entry_bytes;
  bytes_at(0, first_block);
  uint64_t stored_bytes = 0;
  for (uint64_t entry = index, done = 0; done < size_; entry += entry_bytes, done += block_size) {
    const uint64_t hash = version == 2 && (flags & hashes_parts) != 0 ? number_at(entry + 8, 8) : 0;
    parts_.push_back({bytes_at(first_block + number_at(entry, 4), number_at(entry + 4, 4)),
                      hash != 0 ? std::optional(hash) : std::nullopt, std::min(block_size, size_ - done)});
    require_possible_size(parts_.size() - 1);
    stored_bytes += parts_.back().stored.size();
  }
  if (stored_bytes > file_.bytes().size() - first_block) fail("is corrupt: its blocks overlap");
}

void HctFile::open_fragment() {
  constexpr uint64_t low_rank = 2, is_zstd = 1, entry = 96, first_fragment = entry + 24;
  bytes_at(0, entry);
  const uint64_t version = number_at(4, 4), encoding = number_at(8, 1), flags = number_at(10, 2);
  const uint64_t fragments = number_at(12, 2), rank = number_at(33, 1);
  if (version != 1) fail("has the version " + to_string(version) + ", but only 1 is read");
  if ((flags & hashes_header) != 0) require_header_hash(88);
  if (encoding > low_rank) fail("has the unknown encoding " + to_string(encoding));
  if (encoding != low_rank)
    fail(std::string("is lossy: it holds ") + (encoding == 0 ? "a cosine transform" : "a random projection") +
         "; convert the model again, losslessly");
  // Old files give their one fragment the count 0, so both 0 and 1 are accepted.
  if (fragments > 1)
    fail("is lossy: it has " + to_string(fragments) + " fragments; convert the model again, losslessly");
  if (rank > 4) fail("has the rank " + to_string(rank) + ", but its header has room for 4 dimensions");

  std::vector<uint64_t> extents(rank);
  for (size_t axis = 0; axis < rank; ++axis) extents[axis] = number_at(34 + 8 * axis, 8);
  set_shape(extents, FH_F32); // The values are f32, whichever type the header names.
  codec_ = (number_at(entry + 2, 2) & is_zstd) != 0 ? Codec::zstd : Codec::none;
  parts_.push_back({bytes_at(first_fragment + number_at(entry + 4, 4), number_at(entry + 8, 4)),
                    (flags & hashes_parts) != 0 ? std::optional(number_at(entry + 16, 8)) : std::nullopt});
  find_values_in_fragment();
  parts_[0].size = preamble_ + size_;
  require_possible_size(0);
}

void HctFile::set_shape(const std::vector<uint64_t>& extents, fh_dtype dtype) {
  tensor_.type = type_name(dtype);
  tensor_.shape.assign(extents.begin(), extents.end());
  size_ = is_possible(tensor_.shape) ? element_count(tensor_.shape) * element_bytes(dtype) : SIZE_MAX;
  const auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (size_ > memory)
    fail("claims the shape " + shape_text(tensor_.shape) +
         ", which is more than this machine's memory holds");
}

void HctFile::require_possible_size(size_t part) const {
  // One byte of LZ4 decodes to at most 255 bytes, and four bytes of zstd to at most 128 KiB. A larger claim
  // is refused before any memory is allocated for it.
  const size_t best_ratio = codec_ == Codec::lz4 ? 255 : 32768;
  const size_t stored = parts_[part].stored.size(), size = parts_[part].size;
  const bool is_too_long = codec_ == Codec::lz4 && std::max(stored, size) > INT32_MAX / 2;
  if (codec_ == Codec::none ? size != stored : size > stored * best_ratio || is_too_long)
    fail("is corrupt: the " + to_string(stored) + " bytes of " + part_name(part) + " cannot stand for " +
         to_string(size));
}

Bytes HctFile::bytes_at(uint64_t at, uint64_t count) const {
  if (at + count > file_.bytes().size())
    fail("is truncated: it has " + to_string(file_.bytes().size()) + " bytes, and needs at least " +
         to_string(at + count));
  return file_.bytes().subspan(at, count);
}

uint64_t HctFile::number_at(uint64_t at, size_t width) const {
  uint64_t number = 0;
  std::memcpy(&number, bytes_at(at, width).data(), width);
  return number;
}

std::string HctFile::part_name(size_t part) const {
  return as_text(file_.bytes()).starts_with(blocks_magic) ? "block " + to_string(part) : "its fragment";
}

void HctFile::fail(const std::string& problem) const {
  throw std::runtime_error(file_.path().string() + " " + problem);
}

} // namespace fh::io
