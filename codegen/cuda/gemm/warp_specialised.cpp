#include "codegen/cuda/gemm/warp_specialised.h"

#include "codegen/cuda/gemm/tile.h"

namespace fhc::cuda {
namespace {

constexpr int64_t multiplying_threads = slabs_in_pass * warpgroup_threads;

/// One pass of one task.
class Pass {
public:
  Pass(Kernel& kernel, const Streaming& plan, const Task& task, const Ring& ring, int64_t number)
      : kernel_(kernel), code_(kernel.code), indices_(kernel.indices), plan_(plan), task_(task), ring_(ring),
        first_step_(task.part * plan.steps_in_part()) {
    const int64_t in_hero = Streaming::slabs_in_hero(task.strand);
    for (int64_t i = number * slabs_in_pass; i < (number + 1) * slabs_in_pass; ++i) {
      // An odd slab is multiplied twice.
      const int64_t slab = std::min(i, (std::ssize(task.strand.heroes) * in_hero) - 1);
      const int64_t hero = slab / in_hero;
      const int64_t column = slab % in_hero * slab_columns;
      slabs_.push_back({&plan.methods.at(task.strand.heroes[hero]), column,
                        (hero * plan.image.rows * Streaming::row_stride(task.strand)) + column});
    }
    const int64_t all = steps_of(*plan.blocking.matmul);
    const Index steps =
        all % plan.steps_in_part() == 0 ? plan.steps_in_part() : min(all - first_step_, plan.steps_in_part());
    steps_ = narrow(indices_, steps);
  }

  /// `meanwhile` is for the multiplying threads, while they wait for the first stage.
  void emit(const PackedRows& rows, const Buffer& finished, function_ref<void()> meanwhile) const {
    ring_.open(plan_.loads_in_bulk() ? 1 : 1 + warpgroup_threads, multiplying_threads / warp_size);
    const Val multiplies = indices_.value(kernel_.thread) < multiplying_threads;
    const Vals sums = code_.branch(
        multiplies, [&] { return meanwhile(), multiply(); },
        [&] {
          load(rows);
          return zero_sums(code_, plan_.image.rows);
        });
    ring_.close();
    code_.when(multiplies, [&] { with_thread_anew(kernel_, [&] { store(sums, finished); }); });
  }

private:
  struct Slab {
    const SlabMethod* method;
    int64_t column; ///< within the block
    int64_t sums_at;
  };

  Vals fold_steps(const Vals& carried, function_ref<Vals(Val, const Vals&)> body) const {
    Vals results =
        code_.loop(code_.constant(steps_.type(), 0), steps_, code_.constant(steps_.type(), 1), carried, body);
    forbid_unrolling(&code_.ops.getInsertionBlock()->back());
    return results;
  }
  Index in_depth(Val step) const { return first_step_ + widen(indices_, step); }
  Buffer slab_in(Val step, const Index& number) const {
    return ring_.stage(step).from(plan_.image.bytes() + (number * plan_.slab_bytes), DType::i8);
  }
  Index warpgroup() const { return kernel_.thread / warpgroup_threads; }
  Val is_first_loader() const { return eq(indices_.value(kernel_.thread), multiplying_threads); }

  void load_rows(const PackedRows& rows, Val step) const {
    ring_.expect(step, plan_.image.bytes() + slabs_[0].method->bulk_bytes + slabs_[1].method->bulk_bytes);
    ring_.copy(step, ring_.stage(step).address(0),
               rows.image(kernel_, task_.row_block, in_depth(step)).address(0), plan_.image.bytes());
  }

  void load_slabs(Val step) const {
    const Strand& strand = task_.strand;
    const bool is_whole =
        strand.block_columns % slab_columns == 0 && is_multiple(strand.columns, strand.block_columns);
    for (int64_t i = 0; i < slabs_in_pass; ++i)
      slabs_[i].method->load({kernel_, task_.rows.batch, task_.first_column + slabs_[i].column, is_whole,
                              in_depth(step), slab_in(step, i), std::bind_front(&Ring::copy, &ring_, step)});
  }

  void load(const PackedRows& rows) const {
    code_.when(plan_.loads_in_bulk() ? is_first_loader() : code_.constant(code_.ops.getI1Type(), 1), [&] {
      fold_steps({}, [&](Val step, const Vals&) {
        ring_.await_free(step);
        code_.when(is_first_loader(), [&] { load_rows(rows, step); });
        load_slabs(step);
        if (!plan_.loads_in_bulk()) ring_.deliver(step);
        return Vals();
      });
    });
  }

  Vals multiply() const {
    if (slabs_[0].method->kind == slabs_[1].method->kind) return multiply(*slabs_[0].method);
    return code_.branch(
        eq(indices_.value(warpgroup()), 0), [&] { return multiply(*slabs_[0].method); },
        [&] { return multiply(*slabs_[1].method); });
  }

  Vals multiply(const SlabMethod& method) const {
    const Vals sums = fold_steps(zero_sums(code_, plan_.image.rows), [&](Val step, const Vals& so_far) {
      ring_.await_full(step);
      // The fence is not the loaders', since it would wait for the copies that they have just started.
      if (!plan_.loads_in_bulk()) fence_for_async(code_);
      const Vals next = method.multiply(kernel_, slab_in(step, warpgroup()), ring_.stage(step), so_far);
      if (method.runs_on)
        code_.when(step > 0, [&] { ring_.release(step - 1); });
      else
        ring_.release(step);
      return next;
    });
    return method.runs_on ? finished_sums(sums) : sums;
  }

  /// Sum `i` is of row `i / 4 * 8 + i % 2` from the thread's first, and of its column `i / 2 % 2`.
  void store(const Vals& sums, const Buffer& finished) const {
    const int64_t stride = Streaming::row_stride(task_.strand);
    const bool are_adjacent = plan_.any_method().has_adjacent_columns;
    const Index first = slabs_[0].sums_at + (warpgroup() * (slabs_[1].sums_at - slabs_[0].sums_at)) +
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
  const Streaming& plan_;
  const Task& task_;
  const Ring& ring_;
  Index first_step_;
  Val steps_;
  SmallVector<Slab, slabs_in_pass> slabs_;
};

} // namespace

void stream_tasks(Kernel& kernel, const Streaming& streaming, const PackedRows& rows,
                  function_ref<void(const Task&, ArrayRef<Tile>)> finish) {
  const RowImage& image = streaming.image;
  int64_t bytes = 0;
  for (const Strand& strand : streaming.blocking.strands)
    bytes = std::max({bytes, streaming.sums_bytes(strand),
                      streaming.ring_at(strand) + (streaming.stages * streaming.stage_bytes())});
  const Buffer memory = shared_for_matrices(kernel, bytes);
  const Buffer barriers = kernel.shared(DType::i64, streaming.stages * Ring::barriers_in_stage);
  const Buffer scales = kernel.shared(DType::f32, image.rows);
  const Buffer sums = memory.from(0, DType::f32);

  streaming.blocking.for_each_task(kernel, [&](const Task& task) {
    const Ring ring(kernel, memory.from(streaming.ring_at(task.strand), DType::i8), streaming.stages,
                    streaming.stage_bytes(), barriers, streaming.any_method().has_ordinary_reads);
    const auto load_scales = [&] {
      kernel.code.when(kernel.indices.value(kernel.thread) < image.rows, [&] {
        scales.store(kernel.thread, rows.scales(kernel, task.row_block).load(kernel.thread));
      });
    };
    for (int64_t pass = 0; pass < Streaming::passes(task.strand); ++pass)
      with_thread_anew(kernel, [&] {
        Pass(kernel, streaming, task, ring, pass).emit(rows, sums, [&] {
          if (pass == 0 && image.is_scaled()) load_scales();
        });
      });
    kernel.barrier();

    const int64_t stride = Streaming::row_stride(task.strand);
    SmallVector<Tile> tiles;
    for (int64_t hero = 0; hero < std::ssize(task.strand.heroes); ++hero)
      tiles.emplace_back([=](const Index& row, const Index& column, const Lanes& lanes) {
        const Val sum = sums.load((((hero * image.rows) + row) * stride) + column, lanes);
        return image.is_scaled() ? sum * scales.load(row, lanes) : sum;
      });
    with_thread_anew(kernel, [&] { finish(task, tiles); });
  });
}

} // namespace fhc::cuda
