#include "codegen/cuda/attention/split_kv.h"

#include "codegen/common/maths.h"

namespace fhc::cuda {
namespace {

constexpr int64_t most_splits = 64;
constexpr int64_t least_split_keys = 128;
constexpr int64_t split_key_multiple = 16;

int64_t most_keys_of_a_query(const AttentionGeometry& a) {
  return a.window == 0 ? a.key_count.max() : std::min(a.window, a.key_count.max());
}

/// Gives 1 if `size` is over `limit` and 0 if not. Where a `Dim` cannot express that, it always gives 1.
Dim whether_over(const Dim& size, int64_t limit) {
  const bool is_plain =
      size.terms().size() == 1 && size.terms()[0].coefficient == 1 && size.terms()[0].factors.size() == 1;
  return is_plain ? (size + size.max() - limit - 1) / size.max() : Dim(1);
}

} // namespace

SplitKV::SplitKV(Launches& launches, AttentionOp op, int64_t heads_in_task, int64_t resident_blocks)
    : op_(op), geometry_(AttentionGeometry::of(op)), heads_in_task_(heads_in_task),
      enough_tasks_(tasks_to_fill_gpu * resident_blocks),
      tasks_in_split_(geometry_.group_count() * llvm::divideCeilSigned(geometry_.heads, heads_in_task)),
      may_split_(most_keys_of_a_query(geometry_) > most_unsplit_keys &&
                 2 * tasks_in_split_.min() <= enough_tasks_),
      most_tasks_(tasks_in_split_.max()), softmaxes_(), sums_() {
  if (!may_split_) return;
  const int64_t splits =
      std::min(most_splits, llvm::divideCeilSigned(most_keys_of_a_query(geometry_), least_split_keys));
  most_tasks_ = std::clamp(enough_tasks_, most_tasks_, most_tasks_ * splits);
  softmaxes_ = launches.workspace(geometry_.dtype, most_tasks_ * heads_in_task * 2);
  sums_ = launches.workspace(geometry_.dtype, most_tasks_ * heads_in_task * geometry_.value_width);
}

Val SplitKV::is_split(Kernel& kernel) const {
  return kernel.indices.value(kernel.indices.of(geometry_.key_count)) > most_unsplit_keys;
}

SplitKV::KeySplit SplitKV::key_split(Kernel& kernel) const {
  IndexBuilder& indices = kernel.indices;
  const Index end = indices.of(geometry_.key_count);
  const Index first = Attention(kernel, geometry_).first_visible(end - 1);
  const Val keys = indices.value(end - first);
  const auto whole = [&] { return Vals{keys, kernel.code.i64(1)}; };
  const auto in_splits = [&] {
    const Val tasks = max(indices.value(indices.of(tasks_in_split_)), 1);
    const Val splits = min(max(divide_unsigned(enough_tasks_, tasks), 1), most_splits);
    const auto parts_of = [&](Val size) { return divide_unsigned(keys + size - 1, size); };
    const Val length = max(parts_of(splits * split_key_multiple) * split_key_multiple, least_split_keys);
    return Vals{length, parts_of(length)};
  };
  const Vals sizes = may_split_ ? kernel.code.branch(is_split(kernel), in_splits, whole) : whole();
  return {{first, indices.of(keys)}, indices.of(sizes[0]), may_split_ ? indices.of(sizes[1]) : 1};
}

void SplitKV::for_each_task(Kernel& kernel, function_ref<void(const Task&)> body) const {
  const KeySplit all = key_split(kernel);
  const Index in_split = kernel.indices.of(tasks_in_split_);
  const int64_t in_group = llvm::divideCeilSigned(geometry_.heads, heads_in_task_);
  kernel.for_each_task(in_split * all.count, most_tasks_, [&](const Index& task) {
    const Index split = may_split_ ? task / in_split : 0;
    const Index own = task - (split * in_split);
    const Index head = own % in_group * heads_in_task_;
    const Index offset = split * all.length;
    body({own / in_group,
          {head, min(geometry_.heads - head, heads_in_task_)},
          {all.keys.first + offset, min(all.keys.count - offset, all.length)},
          split,
          all.count});
  });
}

void SplitKV::store_result(Kernel& kernel, const Index& group, const Index& head, const Index& along,
                           const Partial& whole) const {
  const Attention a(kernel, geometry_);
  const Val factor = a.normaliser(whole.maximum, whole.total, a.group(group), head);
  kernel.store(op_, a.of_head(a.group(group), 0, head, along), whole.sums * factor, {whole.sums.lanes()});
}

void SplitKV::store(Kernel& kernel, const Task& task, const Index& head, const Index& along,
                    const Partial& partial) const {
  const auto as_result = [&] {
    store_result(kernel, task.group, head, along, partial);
    return Vals();
  };
  const auto for_merging = [&] {
    const Index slot = (((task.group * geometry_.heads) + head) * task.splits) + task.split;
    kernel.buffer(sums_).store((slot * geometry_.value_width) + along, partial.sums, {partial.sums.lanes()});
    kernel.code.when(eq(kernel.indices.value(along.first_lane()), 0), [&] {
      kernel.buffer(softmaxes_).store_vector(slot * 2, vector_from({partial.maximum, partial.total}));
    });
    return Vals();
  };
  may_split_ ? kernel.code.branch(is_split(kernel), for_merging, as_result) : as_result();
}

void SplitKV::add_merge(Launches& launches) const {
  if (!may_split_) return;
  launches.add(128, [&](Kernel& kernel) {
    kernel.is_needed = whether_over(geometry_.key_count, most_unsplit_keys);
    kernel.code.when(is_split(kernel), [&] { emit_merge(kernel); });
  });
}

/// A warp merges one vector of one query's result. Each lane takes a few splits, and loads them all at once.
void SplitKV::emit_merge(Kernel& kernel) const {
  IndexBuilder& indices = kernel.indices;
  const Attention a(kernel, geometry_);
  const Index splits = key_split(kernel).count;
  const int64_t lanes = lanes_along(a.value_width);
  const int64_t vectors = a.value_width / lanes;
  const Dim items = a.group_count() * a.heads * vectors;
  kernel.for_each_by_warp(indices.of(items), items.max(), [&](const Index& item) {
    const Index query = item / vectors;
    const Index along = (item % vectors * lanes).along_lanes(lanes);
    SmallVector<Partial> own;
    Val maximum = a.number(minus_infinity);
    for (int64_t first = 0; first < most_splits; first += warp_size) {
      const Index split = kernel.lane + first;
      const Index slot = (query * splits) + min(split, splits - 1);
      const Vals softmax = lanes_in(kernel.buffer(softmaxes_).load_vector(slot * 2, 2));
      const Val exists = indices.value(split) < indices.value(splits);
      own.push_back({select(exists, softmax[0], minus_infinity), softmax[1],
                     kernel.buffer(sums_).load((slot * a.value_width) + along, {lanes})});
      maximum = larger_number(softmax[0], maximum);
    }
    const Val shift = softmax_shift(kernel.combine_lanes(maximum, larger_number));
    Val total = a.number(0);
    Val sums = total;
    for (const Partial& partial : own) {
      const Val decay = maths::exp(partial.maximum - shift);
      total = mul_add(decay, partial.total, total);
      sums = add_if_weighted(decay, partial.sums, sums);
    }
    total = kernel.combine_lanes(total, std::plus<>());
    sums = kernel.combine_lanes(sums, std::plus<>());
    kernel.code.when(eq(indices.value(kernel.lane), 0), [&] {
      store_result(kernel, query / a.heads, query % a.heads, along, {shift, total, sums});
    });
  });
}

} // namespace fhc::cuda
