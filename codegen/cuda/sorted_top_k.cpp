// A parallel merge sort. A row starts as sorted runs of one element, and each launch merges groups of four
// runs into one, so a row of 1,000 takes five merges. A thread takes one element, and finds its rank in the
// group by a binary search of each other run. Only the first k elements of a run are kept, at its start. The
// sort is stable.
#include "codegen/cuda/sorted_top_k.h"

#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"
#include "codegen/cuda/loop.h"

namespace fhc::cuda {
namespace {

constexpr int64_t merged_runs = 4;

/// The runs of all rows, in the shape of the input.
struct Runs {
  Workspace values;
  Workspace positions;
};

/// Counts the sorted values, among `count` from `first` on, that satisfy `precedes`. `most` bounds `count`,
/// and the value at `first` must exist even if `count` is 0.
Val count_preceding(Kernel& kernel, const Buffer& values, const Index& first, Val count, int64_t most,
                    function_ref<Val(Val)> precedes) {
  IndexBuilder& indices = kernel.indices;
  const int64_t top_bit = llvm::Log2_64(most);
  return indices.fold(top_bit + 1, 1, {kernel.code.i64(0)}, [&](const Index& iteration, const Vals& known) {
    const Val tried = known[0] + (1 << (top_bit - indices.value(iteration)));
    const Val value = values.load(first + indices.of(select(tried <= count, tried - 1, 0)));
    return Vals{select((tried <= count) & precedes(value), tried, known[0])};
  })[0];
}

/// Merges runs that each cover `run` elements of a row. If `to` is null, it writes the op's result.
void merge_runs(Kernel& kernel, TopKOp op, int64_t run, const Runs& from, const Runs* to) {
  IndexBuilder& indices = kernel.indices;
  const Shape& input = shape_of(op.getInput());
  const int64_t k = shape_of(op).back().value();
  const int64_t kept = std::min(run, k);
  const Dim rows = element_count(subshape(input, 0, std::ssize(input) - 1));
  const Index length = indices.of(input.back());
  const Index in_row = ceil_div(length, run) * kept;
  const int64_t most = rows.max() * llvm::divideCeilSigned(input.back().max(), run) * kept;
  const Buffer values = kernel.buffer(from.values);

  kernel.for_each_by_thread(indices.of(rows) * in_row, most, [&](const Index& item) {
    const Index row = item / in_row;
    const Index within = indices.of(indices.value(item % in_row));
    const Index own_run = within / kept;
    const Index place = (own_run * run) + (within % kept);
    kernel.code.when(indices.value(place) < indices.value(length), [&] {
      const Val own = values.load((row * length) + place);
      const Index group = own_run / merged_runs * merged_runs * run;
      const Val rank = indices.fold(
          min(length - group, merged_runs * run), run, {indices.value(within % kept)},
          [&](const Index& offset, const Vals& so_far) {
            const Val distance = indices.value(group + offset - (own_run * run));
            const Val count = select(eq(distance, 0), 0, indices.value(min(length - group - offset, kept)));
            const auto precedes = [&](Val other) {
              return select(distance < 0, ~beats(own, other), beats(other, own));
            };
            return Vals{so_far[0] + count_preceding(kernel, values, (row * length) + group + offset, count,
                                                    kept, precedes)};
          })[0];
      kernel.code.when(rank < k, [&] {
        const Val position = kernel.buffer(from.positions).load((row * length) + place);
        if (to == nullptr) return kernel.result(op).store((row * k) + indices.of(rank), position);
        const Index merged = (row * length) + group + indices.of(rank);
        kernel.buffer(to->values).store(merged, own);
        kernel.buffer(to->positions).store(merged, position);
      });
    });
  });
}

} // namespace

void emit_sorted_top_k(Launches& launches, TopKOp op) {
  const fh::Type& input = type_of(op.getInput());
  const Dim elements = element_count(input.shape);
  const auto room = [&] {
    return Runs{launches.workspace(widened(input.dtype), elements.max()),
                launches.workspace(DType::i32, elements.max())};
  };
  Runs from = room();
  Runs to = room();
  launches.add(loop_threads, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    kernel.for_each_by_thread(indices.of(elements), elements.max(), [&](const Index& i) {
      const Coordinates at = indices.unflatten(i, input.shape);
      kernel.buffer(from.values).store(i, kernel.elements.at(op.getInput(), at));
      kernel.buffer(from.positions).store(i, convert(indices.value(at.back()), DType::i64, DType::i32));
    });
  });
  for (int64_t run = 1; run < input.shape.back().max(); run *= merged_runs) {
    const bool is_last = run * merged_runs >= input.shape.back().max();
    launches.add(loop_threads,
                 [&](Kernel& kernel) { merge_runs(kernel, op, run, from, is_last ? nullptr : &to); });
    std::swap(from, to);
  }
}

} // namespace fhc::cuda
