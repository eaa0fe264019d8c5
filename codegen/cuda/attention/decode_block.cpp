// The kernel of decode attention. A task is four query heads and one split of the keys. Each of the block's
// warps attends over its own keys, and their softmaxes are merged once, at the end.
#include "codegen/cuda/attention/decode.h"

namespace fhc::cuda {
namespace {

constexpr int64_t decode_threads = 256;

/// Merges the warps' partial results through shared memory. Each lane of a warp combines one vector of sums
/// from the same lane of all warps.
void merge_warps(Kernel& kernel, const ThreadIds& at, const SplitKV::Partial& own,
                 function_ref<void(const Index& first_sum, const SplitKV::Partial&)> finish) {
  const Vals own_sums = lanes_in(own.sums);
  const int64_t vectors = std::ssize(own_sums) / vector_lanes;
  const Buffer softmaxes = kernel.shared(DType::f32, kernel.threads * 2);
  const Buffer all_sums = kernel.shared(DType::f32, kernel.threads * std::ssize(own_sums));
  const Index thread = (at.warp * warp_size) + at.lane;
  const auto place = [&](const Index& vector, const Index& owner) {
    return ((vector * kernel.threads) + owner) * vector_lanes;
  };
  softmaxes.store_vector(thread * 2, vector_from({own.maximum, own.total}));
  for (int64_t v = 0; v < vectors; ++v)
    all_sums.store_vector(place(v, thread),
                          vector_from(ArrayRef(own_sums).slice(v * vector_lanes, vector_lanes)));
  kernel.barrier();

  kernel.for_each_from(at.warp, vectors, kernel.warps(), [&](const Index& vector) {
    SmallVector<SplitKV::Partial> parts;
    for (int64_t first = 0; first < kernel.threads; first += warp_size) {
      const Vals softmax = lanes_in(softmaxes.load_vector((at.lane + first) * 2, 2));
      parts.push_back(
          {softmax[0], softmax[1], all_sums.load_vector(place(vector, at.lane + first), vector_lanes)});
    }
    const Val zero = kernel.code.constant(own.total.type(), 0);
    SplitKV::Partial whole{own.maximum, zero, zero};
    for (const SplitKV::Partial& part : parts) whole.maximum = larger_number(whole.maximum, part.maximum);
    for (const SplitKV::Partial& part : parts) {
      const Val decay = quick_exp(part.maximum - softmax_shift(whole.maximum));
      whole.total = mul_add(decay, part.total, whole.total);
      whole.sums = mul_add(decay, part.sums, whole.sums);
    }
    finish(vector * vector_lanes, whole);
  });
  kernel.barrier();
}

} // namespace

bool try_decode_attention(Launches& launches, AttentionOp op) {
  const AttentionGeometry a = AttentionGeometry::of(op);
  if (a.dtype != DType::f32) return false;
  const DecodeWarp::Budget budget = DecodeWarp::budget(a);
  if (budget.resident_blocks == 0) return false;

  const SplitKV split_kv(launches, op, DecodeWarp::heads, budget.resident_blocks);
  launches.add(decode_threads, [&](Kernel& kernel) {
    kernel.resident_blocks = budget.resident_blocks;
    split_kv.for_each_task(kernel, [&](const SplitKV::Task& task) {
      const DecodeWarp warp(kernel, a, task);
      kernel.wait_for_earlier();
      const SplitKV::Partial own = warp.attend();
      const ThreadIds ids(kernel);
      merge_warps(kernel, ids, own, [&](const Index& first_sum, const SplitKV::Partial& whole) {
        const auto write = [&](const Index& along, Val sums, const Lanes&) {
          split_kv.store(kernel, task, task.heads.first + ids.t, along, {whole.maximum, whole.total, sums});
        };
        kernel.code.when(kernel.indices.value(ids.t - task.heads.count) < 0, [&] {
          write_run(kernel, warp.channel_of(ids, first_sum), whole.sums, a.value_width, write);
        });
      });
    });
    kernel.wait_for_earlier(); // Blocks without a task must wait too.
  });
  split_kv.add_merge(launches);
  return true;
}

} // namespace fhc::cuda
