// Loads and stores, each by the cheapest instruction that its index allows.
#pragma once

#include "codegen/common/index.h"

namespace fhc {

class Buffer {
public:
  Buffer() = default;
  Buffer(IndexBuilder& indices, Val pointer, DType dtype)
      : indices_(&indices), pointer_(pointer), dtype_(dtype) {}

  DType dtype() const { return dtype_; }

  /// The memory from an element on, taken to hold another type.
  Buffer from(const Index& offset, DType dtype) const;

  /// Offsets count elements. Where all lanes agree the result is a scalar. Lanes outside the mask are 0.
  Val load(const Index& offset, const Lanes& lanes = {}) const;
  void store(const Index& offset, Val value, const Lanes& lanes = {}) const;

  /// Whole vectors from `offset` on.
  Val load_vector(const Index& offset, int64_t lanes) const {
    return load(offset.along_lanes(lanes), {lanes});
  }
  void store_vector(const Index& offset, Val value) const {
    store(offset.along_lanes(value.lanes()), value, {value.lanes()});
  }

  enum class Cache : uint8_t { nearest, second };
  /// The offset may lie outside the buffer.
  void prefetch(const Index& offset, Cache cache) const;

  /// A vector of pointers unless the lanes agree.
  Value address(const Index& offset) const;

private:
  std::optional<int64_t> spacing_for_scalars(const Index& offset, const Lanes& lanes) const;
  unsigned alignment(const Index& offset, const Lanes& lanes) const;

  IndexBuilder* indices_ = nullptr;
  Val pointer_;
  DType dtype_ = DType::f32;
};

Val offset_pointer(Val pointer, Val bytes);
inline Val offset_pointer(Val pointer, int64_t bytes) {
  return offset_pointer(pointer, pointer.builder().i64(bytes));
}
/// Word `index` of a table of 8-byte words.
Val load_word(Val table, int64_t index, mlir::Type type);

} // namespace fhc
