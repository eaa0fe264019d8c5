// The primitives that move elements.
#include "compiler/reference/primitives.h"

namespace fhc::reference {
namespace {

int64_t checked_offset_in(const Array& array, const Extents& index) {
  for (int64_t axis = 0; axis < array.rank(); ++axis)
    fh::require(0 <= index[axis] && index[axis] < array.shape[axis], "position ", index[axis],
                " is outside axis ", axis, ", whose extent is ", array.shape[axis]);
  return offset_in(array, index);
}

/// Fills `out` from `in`. `to_source` turns an index of the one into an index of the other.
template <typename ToSource>
void copy_from(Array& out, const Array& in, ToSource to_source) {
  Extents source;
  for_each_index(out, [&](int64_t offset, const Extents& index) {
    source = index;
    to_source(source, index);
    out.elements[offset] = in.elements[checked_offset_in(in, source)];
  });
}

void lay_over(Array& out, const Array& patch, int64_t axis, int64_t start) {
  Extents place;
  for_each_index(patch, [&](int64_t offset, const Extents& index) {
    place = index;
    place[axis] += start;
    out.elements[checked_offset_in(out, place)] = patch.elements[offset];
  });
}

/// Calls `visit(offset in picked, offset in table)` for each element of what a gather picks from `table`.
template <typename Visit>
void for_each_pick(const Array& picked, const Array& table, const Indexing& by, Visit visit) {
  const int64_t after = by.axis + by.indices.rank() - by.batch_rank;
  const int64_t last = std::max<int64_t>(table.shape[by.axis] - 1, 0);
  Extents chooser;
  Extents source;
  for_each_index(picked, [&](int64_t offset, const Extents& index) {
    chooser.assign(index.begin(), index.begin() + by.batch_rank);
    chooser.insert(chooser.end(), index.begin() + by.axis, index.begin() + after);
    source.assign(index.begin(), index.begin() + by.axis);
    source.push_back(
        std::clamp<int64_t>(by.indices.elements[offset_in(by.indices, chooser)].integer, 0, last));
    source.insert(source.end(), index.begin() + after, index.end());
    visit(offset, checked_offset_in(table, source));
  });
}

} // namespace

int64_t offset_in(const Array& array, std::span<const int64_t> index) {
  index = index.last(array.rank());
  int64_t offset = 0;
  for (int64_t axis = 0; axis < array.rank(); ++axis)
    offset = (offset * array.shape[axis]) + (array.shape[axis] == 1 ? 0 : index[axis]);
  return offset;
}

void broadcast(Array& out, const Array& in) {
  for_each_index(out, [&](int64_t offset, const Extents& index) {
    out.elements[offset] = in.elements[offset_in(in, index)];
  });
}

void transpose(Array& out, const Array& in, std::span<const int64_t> permutation) {
  copy_from(out, in, [&](Extents& source, const Extents& index) {
    for (int64_t axis = 0; axis < in.rank(); ++axis) source[permutation[axis]] = index[axis];
  });
}

void slice(Array& out, const Array& in, int64_t axis, int64_t start, int64_t step) {
  copy_from(out, in,
            [&](Extents& source, const Extents& index) { source[axis] = start + (index[axis] * step); });
}

void window(Array& out, const Array& in, int64_t axis, int64_t stride, int64_t dilation) {
  copy_from(out, in, [&](Extents& source, const Extents& index) {
    source[axis] = (index[axis] * stride) + (index.back() * dilation);
    source.pop_back();
  });
}

void concat(Array& out, Operands parts, int64_t axis) {
  int64_t start = 0;
  for (const Array* part : parts) {
    lay_over(out, *part, axis, start);
    start += part->shape[axis];
  }
}

void update(Array& out, const Array& target, const Array& patch, int64_t axis, int64_t start) {
  out = target;
  lay_over(out, patch, axis, start);
}

void gather(Array& out, const Array& in, const Indexing& by) {
  for_each_pick(out, in, by, [&](int64_t to, int64_t from) { out.elements[to] = in.elements[from]; });
}

void scatter(Array& out, const Array& target, const Array& updates, const Indexing& by, bool accumulate) {
  // A sum of 16-bit floats is rounded once, at its end.
  const fh::DType wide = widened(target.dtype);
  out = target;
  for_each_pick(updates, out, by, [&](int64_t from, int64_t to) {
    const Number update = updates.elements[from];
    out.elements[to] = accumulate ? apply(fh::Function::add, wide, out.elements[to], update) : update;
  });
  if (wide != out.dtype)
    for (Number& element : out.elements) element = convert(element, wide, out.dtype);
}

} // namespace fhc::reference
