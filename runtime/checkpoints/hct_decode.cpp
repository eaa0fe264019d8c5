// The contents of an HCT file: their hashes and their compression.
#include "runtime/checkpoints/hct.h"

#include <cstring>
#include <lz4.h>
#include <memory>
#include <xxhash.h>
#include <zstd.h>

namespace fh::io {
namespace {

constexpr size_t piece_bytes = size_t{4} << 20;

/// Takes bytes out of the resident set behind a reader, with few system calls.
class Trail {
public:
  explicit Trail(const MappedFile& file) : file_(file) {}
  Trail(const Trail&) = delete;
  Trail& operator=(const Trail&) = delete;
  ~Trail() { file_.evict(file_.bytes()); }

  void passed(size_t bytes) {
    resident_ += bytes;
    if (resident_ < piece_bytes) return;
    file_.evict(file_.bytes());
    resident_ = 0;
  }

  void walk(Bytes stored, const TakeBytes& take) {
    for (size_t done = 0; done < stored.size(); done += piece_bytes) {
      take(stored.subspan(done, std::min(piece_bytes, stored.size() - done)));
      passed(piece_bytes);
    }
  }

private:
  const MappedFile& file_;
  size_t resident_ = 0;
};

class ZstdReader {
public:
  void open(Bytes frame) {
    ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
    input_ = {frame.data(), frame.size(), 0};
    status_ = 1;
  }

  /// Fills less than the room only at the end of the frame, or at a fault.
  Bytes read(std::span<std::byte> room) {
    ZSTD_outBuffer output{room.data(), room.size(), 0};
    while (output.pos < output.size && !has_ended() && ZSTD_isError(status_) == 0) {
      const size_t before = input_.pos + output.pos;
      status_ = ZSTD_decompressStream(context_.get(), &output, &input_);
      if (input_.pos + output.pos == before) break;
    }
    return room.first(output.pos);
  }

  /// Decodes the rest of the frame, and gives false if it is corrupt.
  bool read_all(std::span<std::byte> room, const TakeBytes& take) {
    while (!has_ended()) {
      const Bytes piece = read(room);
      if (piece.size() < room.size() && !has_ended()) return false;
      take(piece);
    }
    return true;
  }

  bool has_ended() const { return status_ == 0; }
  std::string fault() const {
    return std::string("is not a standard zstd frame (") +
           (ZSTD_isError(status_) != 0 ? ZSTD_getErrorName(status_) : "it ends early") + ")";
  }

private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  ZSTD_inBuffer input_{};
  size_t status_ = 0;
};

} // namespace

void HctFile::require_header_hash(size_t at) const {
  if (XXH3_64bits(file_.bytes().data(), at) != number_at(at, 8))
    fail("is corrupt: its header does not match its hash");
}

void HctFile::require_hash(size_t part) const {
  const auto& [stored, hash, size] = parts_[part];
  if (!hash) return;
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(state.get());
  const auto add = [&](Bytes piece) { XXH3_64bits_update(state.get(), piece.data(), piece.size()); };
  stored.size() > piece_bytes ? Trail(file_).walk(stored, add) : add(stored);
  if (XXH3_64bits_digest(state.get()) != *hash)
    fail("is corrupt: " + part_name(part) + " does not match its hash");
}

void HctFile::find_values_in_fragment() {
  struct {
    uint32_t rows, columns, records;
    float sigma, u; // of the first record
  } start{};
  constexpr uint32_t plain_values = 0xFFFFFFFF;
  constexpr size_t counts_bytes = 12;

  const std::span<std::byte> room = std::as_writable_bytes(std::span(&start, 1));
  const Bytes stored = parts_[0].stored;
  if (codec_ == Codec::zstd) {
    ZstdReader reader;
    reader.open(stored);
    if (reader.read(room).size() < counts_bytes) fail("is corrupt: its fragment " + reader.fault());
  } else {
    if (stored.size() < counts_bytes) fail("is corrupt: its fragment is too short to hold a tensor");
    std::memcpy(room.data(), stored.data(), std::min(room.size(), stored.size()));
  }

  const bool is_vector = start.rows == 1 && start.records == 1 && start.sigma == 1 && start.u == 1;
  if (start.records != plain_values && !is_vector) {
    require_hash(0); // A corrupt file must not be reported as a lossy one.
    fail("is lossy: it holds an approximation of rank " + std::to_string(start.records) +
         "; convert the model again, losslessly");
  }
  const Shape& shape = tensor_.shape;
  const Shape matrix{start.rows, start.columns};
  if (uint64_t{start.rows} * start.columns != size_ / sizeof(float) || (shape.size() == 2 && shape != matrix))
    fail("is corrupt: its header has the shape " + shape_text(shape) + ", and its fragment " +
         shape_text(matrix));
  preamble_ = is_vector ? sizeof start : counts_bytes;
}

void HctFile::decode(const TakeBytes& take) const {
  // Some writers end a block in a way that LZ4 decodes only if the output has this much spare room.
  constexpr size_t spare_bytes = 16;
  if (parts_.empty()) return;
  const size_t room_bytes =
      (codec_ == Codec::lz4 ? parts_[0].size : std::min(parts_[0].size, piece_bytes)) + spare_bytes;
  std::vector<std::byte> room(room_bytes);
  Trail trail(file_);
  ZstdReader zstd;
  for (size_t i = 0; i < parts_.size(); ++i) {
    require_hash(i);
    const Part& part = parts_[i];
    size_t done = 0;
    const auto wrong_size = [&] {
      fail("is corrupt: " + part_name(i) + " does not hold " + std::to_string(part.size) + " bytes");
    };
    const auto pass_on = [&](Bytes piece) {
      if (piece.size() > part.size - done) wrong_size();
      take(piece.subspan(done == 0 ? std::min(preamble_, piece.size()) : 0));
      done += piece.size();
      trail.passed(piece.size());
    };

    if (codec_ == Codec::none) {
      trail.walk(part.stored, pass_on);
    } else if (codec_ == Codec::lz4) {
      const int size = LZ4_decompress_safe(
          reinterpret_cast<const char*>(part.stored.data()), reinterpret_cast<char*>(room.data()),
          static_cast<int>(part.stored.size()), static_cast<int>(room_bytes));
      if (size < 0) fail("is corrupt: " + part_name(i) + " is not an LZ4 block");
      pass_on(Bytes(room).first(size));
    } else {
      zstd.open(part.stored);
      if (!zstd.read_all(room, pass_on)) fail("is corrupt: " + part_name(i) + " " + zstd.fault());
    }
    if (done != part.size) wrong_size();
  }
}

} // namespace fh::io
