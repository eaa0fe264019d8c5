// A row starts as sorted runs of one element, and each launch merges groups of four runs into one, so a row
// of 1,000 takes five merges. A thread takes one element, and finds its rank in the group by a binary search
// of each other run. Only the wanted elements of a run are kept, at its start.
#include "codegen/cuda/merge_sort.h"

#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"
#include "codegen/cuda/loop.h"

namespace fhc::cuda {
namespace {

constexpr int64_t merged_runs = 4;

/// Merges runs that each cover `run` elements of a row. If `to` is null, the sort's own function takes the
/// result.
void merge_runs(Kernel& kernel, const Sort& sort, int64_t run, const SortedRuns& from, const SortedRuns* to) {
  IndexBuilder& indices = kernel.indices;
  const int64_t kept = std::min(run, sort.kept);
  const Index length = indices.of(sort.length);
  const Index in_row = ceil_div(length, run) * kept;
  const int64_t most = sort.rows.max() * llvm::divideCeilSigned(sort.length.max(), run) * kept;
  const Buffer keys = kernel.buffer(from.keys);

  kernel.for_each_by_thread(indices.of(sort.rows) * in_row, most, [&](const Index& item) {
    const Index row = item / in_row;
    const Index within = indices.of(indices.value(item % in_row));
    const Index own_run = within / kept;
    const Index place = (own_run * run) + (within % kept);
    kernel.code.when(indices.value(place) < indices.value(length), [&] {
      const Val own = keys.load((row * length) + place);
      const Index group = own_run / merged_runs * merged_runs * run;
      const Val rank = indices.fold(
          min(length - group, merged_runs * run), run, {indices.value(within % kept)},
          [&](const Index& offset, const Vals& so_far) {
            const Val distance = indices.value(group + offset - (own_run * run));
            const Val count = select(eq(distance, 0), 0, indices.value(min(length - group - offset, kept)));
            const auto precedes = [&](Val other) {
              return select(distance < 0, ~beats(own, other), beats(other, own));
            };
            return Vals{so_far[0] + count_preceding(kernel, keys, (row * length) + group + offset, count,
                                                    kept, precedes)};
          })[0];
      kernel.code.when(rank < sort.kept, [&] {
        const Val position = kernel.buffer(from.positions).load((row * length) + place);
        if (to == nullptr) return sort.take(kernel, row, indices.of(rank), position);
        const Index merged = (row * length) + group + indices.of(rank);
        kernel.buffer(to->keys).store(merged, own);
        kernel.buffer(to->positions).store(merged, position);
      });
    });
  });
}

} // namespace

Val count_preceding(Kernel& kernel, const Buffer& keys, const Index& first, Val count, int64_t most,
                    function_ref<Val(Val)> precedes) {
  IndexBuilder& indices = kernel.indices;
  const int64_t top_bit = llvm::Log2_64(most);
  return indices.fold(top_bit + 1, 1, {kernel.code.i64(0)}, [&](const Index& iteration, const Vals& known) {
    const Val tried = known[0] + (1 << (top_bit - indices.value(iteration)));
    const Val key = keys.load(first + indices.of(select(tried <= count, tried - 1, 0)));
    return Vals{select((tried <= count) & precedes(key), tried, known[0])};
  })[0];
}

SortedRuns emit_sort(Launches& launches, const Sort& sort) {
  const Dim elements = sort.rows * sort.length;
  const auto room = [&] {
    return SortedRuns{launches.workspace(widened(sort.dtype), elements.max()),
                      launches.workspace(DType::i32, elements.max())};
  };
  SortedRuns from = room();
  SortedRuns to = room();
  launches.add(loop_threads, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    kernel.for_each_by_thread(indices.of(elements), elements.max(), [&](const Index& i) {
      kernel.buffer(from.keys).store(i, sort.key(kernel, i));
      kernel.buffer(from.positions)
          .store(i, convert(indices.value(i % indices.of(sort.length)), DType::i64, DType::i32));
    });
  });
  for (int64_t run = 1; run < sort.length.max(); run *= merged_runs) {
    const bool is_taken = sort.take && run * merged_runs >= sort.length.max();
    launches.add(loop_threads,
                 [&](Kernel& kernel) { merge_runs(kernel, sort, run, from, is_taken ? nullptr : &to); });
    std::swap(from, to);
  }
  return from;
}

} // namespace fhc::cuda
