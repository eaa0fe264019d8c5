#include "codegen/cuda/gemm/warp_specialised.h"

#include "codegen/cuda/gemm/tile.h"

namespace fhc::cuda {
namespace {

constexpr int64_t multiplying_threads = weight_tiles_in_pass * warpgroup_threads;

/// Emits one pass along K, in which each consumer warpgroup multiplies one weight tile.
class Pass {
public:
  Pass(Kernel& kernel, const WarpSpecialisedPlan& plan, const Task& task, const Pipeline& pipeline,
       int64_t number)
      : kernel_(kernel), code_(kernel.code), indices_(kernel.indices), plan_(plan), task_(task),
        pipeline_(pipeline), first_step_(task.k_split * plan.steps_in_split()) {
    const int64_t in_hero = WarpSpecialisedPlan::weight_tiles_in_hero(task.sibling_set);
    for (int64_t i = number * weight_tiles_in_pass; i < (number + 1) * weight_tiles_in_pass; ++i) {
      // If the weight tiles are odd in number, both warpgroups multiply the last.
      const int64_t weight_tile = std::min(i, (std::ssize(task.sibling_set.heroes) * in_hero) - 1);
      const int64_t hero = weight_tile / in_hero;
      const int64_t column = weight_tile % in_hero * weight_tile_columns;
      weight_tiles_.push_back(
          {&plan.methods.at(task.sibling_set.heroes[hero]), column,
           (hero * plan.image.rows * WarpSpecialisedPlan::row_stride(task.sibling_set)) + column});
    }
    const int64_t all = steps_of(*plan.blocking.matmul);
    const Index steps = all % plan.steps_in_split() == 0 ? plan.steps_in_split()
                                                         : min(all - first_step_, plan.steps_in_split());
    steps_ = narrow(indices_, steps);
  }

  /// The consumer threads run `meanwhile` while they wait for the first stage.
  void emit(const PackedRows& rows, const Buffer& finished, function_ref<void()> meanwhile) const {
    pipeline_.open(plan_.loads_in_bulk() ? 1 : 1 + warpgroup_threads, multiplying_threads / warp_size);
    const Val multiplies = indices_.value(kernel_.thread) < multiplying_threads;
    const Vals sums = code_.branch(
        multiplies, [&] { return meanwhile(), multiply(); },
        [&] {
          load(rows);
          return zero_sums(code_, plan_.image.rows);
        });
    pipeline_.close();
    code_.when(multiplies, [&] { with_thread_anew(kernel_, [&] { store(sums, finished); }); });
  }

private:
  struct WeightTile {
    const WeightTileMethod* method;
    int64_t column; ///< This counts within the block tile.
    int64_t sums_at;
  };

  Vals fold_steps(const Vals& carried, function_ref<Vals(Val, const Vals&)> body) const {
    Vals results =
        code_.loop(code_.constant(steps_.type(), 0), steps_, code_.constant(steps_.type(), 1), carried, body);
    forbid_unrolling(&code_.ops.getInsertionBlock()->back());
    return results;
  }
  Index global_step(Val step) const { return first_step_ + widen(indices_, step); }
  Buffer weight_tile_in(Val step, const Index& number) const {
    return pipeline_.stage(step).from(plan_.image.bytes() + (number * plan_.weight_tile_bytes), DType::i8);
  }
  Index warpgroup() const { return kernel_.thread / warpgroup_threads; }
  Val is_first_loader() const { return eq(indices_.value(kernel_.thread), multiplying_threads); }

  void load_rows(const PackedRows& rows, Val step) const {
    pipeline_.expect(step, plan_.image.bytes() + weight_tiles_[0].method->bulk_bytes +
                               weight_tiles_[1].method->bulk_bytes);
    pipeline_.copy(step, pipeline_.stage(step).address(0),
                   rows.image(kernel_, task_.row_block, global_step(step)).address(0), plan_.image.bytes());
  }

  void load_weight_tiles(Val step) const {
    const SiblingSet& sibling_set = task_.sibling_set;
    const bool is_whole = sibling_set.block_columns % weight_tile_columns == 0 &&
                          is_multiple(sibling_set.columns, sibling_set.block_columns);
    for (int64_t i = 0; i < weight_tiles_in_pass; ++i)
      weight_tiles_[i].method->load({kernel_, task_.rows.batch, task_.first_column + weight_tiles_[i].column,
                                     is_whole, global_step(step), weight_tile_in(step, i),
                                     std::bind_front(&Pipeline::copy, &pipeline_, step)});
  }

  void load(const PackedRows& rows) const {
    code_.when(plan_.loads_in_bulk() ? is_first_loader() : code_.constant(code_.ops.getI1Type(), 1), [&] {
      fold_steps({}, [&](Val step, const Vals&) {
        pipeline_.await_free(step);
        code_.when(is_first_loader(), [&] { load_rows(rows, step); });
        load_weight_tiles(step);
        if (!plan_.loads_in_bulk()) pipeline_.deliver(step);
        return Vals();
      });
    });
  }

  Vals multiply() const {
    if (weight_tiles_[0].method->kind == weight_tiles_[1].method->kind)
      return multiply(*weight_tiles_[0].method);
    return code_.branch(
        eq(indices_.value(warpgroup()), 0), [&] { return multiply(*weight_tiles_[0].method); },
        [&] { return multiply(*weight_tiles_[1].method); });
  }

  Vals multiply(const WeightTileMethod& method) const {
    const Vals sums = fold_steps(zero_sums(code_, plan_.image.rows), [&](Val step, const Vals& so_far) {
      pipeline_.await_full(step);
      // The consumers fence, since a producer's fence would wait for the copies that it has just started.
      if (!plan_.loads_in_bulk()) fence_for_async(code_);
      const Vals next =
          method.multiply(kernel_, weight_tile_in(step, warpgroup()), pipeline_.stage(step), so_far);
      if (method.leaves_wgmma_pending)
        code_.when(step > 0, [&] { pipeline_.release(step - 1); });
      else
        pipeline_.release(step);
      return next;
    });
    return method.leaves_wgmma_pending ? finished_sums(sums) : sums;
  }

  /// Sum `i` belongs to row `i / 4 * 8 + i % 2`, counted from the thread's first, and to its column
  /// `i / 2 % 2`.
  void store(const Vals& sums, const Buffer& finished) const {
    const int64_t stride = WarpSpecialisedPlan::row_stride(task_.sibling_set);
    const bool are_adjacent = plan_.any_method().has_adjacent_columns;
    const Index first = weight_tiles_[0].sums_at +
                        (warpgroup() * (weight_tiles_[1].sums_at - weight_tiles_[0].sums_at)) +
                        (thread_bits(kernel_, 1, 4) * 2 * stride) +
                        (thread_bits(kernel_, warp_size, warpgroup_threads) * 16) +
                        (thread_bits(kernel_, 4, warp_size) * (are_adjacent ? 2 : 1));
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const Index at = first + (((i / 4 * 8) + (i % 2)) * stride);
      if (!are_adjacent)
        finished.store(at + (i / 2 % 2 * 8), sums[i]);
      else if (i / 2 % 2 == 0)
        finished.store_vector(at, vector_from({sums[i], sums[i + 2]}));
    }
  }

  Kernel& kernel_;
  Builder& code_;
  IndexBuilder& indices_;
  const WarpSpecialisedPlan& plan_;
  const Task& task_;
  const Pipeline& pipeline_;
  Index first_step_;
  Val steps_;
  SmallVector<WeightTile, weight_tiles_in_pass> weight_tiles_;
};

} // namespace

void emit_pipelined_tasks(Kernel& kernel, const WarpSpecialisedPlan& plan, const PackedRows& rows,
                          function_ref<void(const Task&, ArrayRef<AccumulatorReader>)> finish) {
  const RowImage& image = plan.image;
  int64_t bytes = 0;
  for (const SiblingSet& sibling_set : plan.blocking.sibling_sets)
    bytes = std::max({bytes, plan.sums_bytes(sibling_set),
                      plan.pipeline_at(sibling_set) + (plan.stages * plan.stage_bytes())});
  const Buffer memory = shared_for_matrices(kernel, bytes);
  const Buffer barriers = kernel.shared(DType::i64, plan.stages * Pipeline::barriers_in_stage);
  const Buffer scales = kernel.shared(DType::f32, image.rows);
  const Buffer sums = memory.from(0, DType::f32);

  plan.blocking.for_each_task(kernel, [&](const Task& task) {
    const Pipeline pipeline(kernel, memory.from(plan.pipeline_at(task.sibling_set), DType::i8), plan.stages,
                            plan.stage_bytes(), barriers, plan.any_method().has_generic_reads);
    const auto load_scales = [&] {
      kernel.code.when(kernel.indices.value(kernel.thread) < image.rows, [&] {
        scales.store(kernel.thread, rows.scales(kernel, task.row_block).load(kernel.thread));
      });
    };
    for (int64_t pass = 0; pass < WarpSpecialisedPlan::passes(task.sibling_set); ++pass)
      with_thread_anew(kernel, [&] {
        Pass(kernel, plan, task, pipeline, pass).emit(rows, sums, [&] {
          if (pass == 0 && image.is_scaled()) load_scales();
        });
      });
    kernel.barrier();

    const int64_t stride = WarpSpecialisedPlan::row_stride(task.sibling_set);
    SmallVector<AccumulatorReader> tiles;
    for (int64_t hero = 0; hero < std::ssize(task.sibling_set.heroes); ++hero)
      tiles.emplace_back([=](const Index& row, const Index& column, const Lanes& lanes) {
        const Val sum = sums.load((((hero * image.rows) + row) * stride) + column, lanes);
        return image.is_scaled() ? sum * scales.load(row, lanes) : sum;
      });
    with_thread_anew(kernel, [&] { finish(task, tiles); });
  });
}

} // namespace fhc::cuda
