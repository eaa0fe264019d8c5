#include "codegen/cuda/gemv/warp_loop.h"

#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "codegen/cuda/registers.h"

namespace fhc::cuda {
namespace {

/// A lane has registers to double-buffer fetches of up to this size.
constexpr int64_t most_doubled_bytes = 72;

} // namespace

WarpLoop::WarpLoop(Kernel& kernel, GemvMicrokernel& microkernel, const Stream& stream,
                   const EpilogueGraph& epilogue, const BlockTile& block_tile, const RowBlock& rows)
    : kernel_(kernel), indices_(kernel.indices), code_(kernel.code), microkernel_(microkernel),
      stream_(stream), block_tile_(block_tile), rows_(rows), hero_(stream.heroes[0]->getResult(0)),
      grouping_(epilogue.grouping_of(hero_)) {
  const int64_t heroes = std::ssize(stream.heroes);
  // Fusion allows a kernel at most eight contractions, and the plan has at least a warp for each.
  assert(heroes <= kernel.warps());
  const int64_t warps = kernel.warps() / heroes;
  const Index warp = kernel.thread / warp_size;
  quads_ = narrow(indices_, ceil_div(block_tile.count(hero_), vector_lanes));
  quad_step_ = warps / stream.k_splits * stream.across;
  first_quad_ = narrow(indices_, warp / heroes / stream.k_splits * stream.across);
  if (kernel.warps() % heroes != 0) first_quad_ = select(first_quad_ < quad_step_, first_quad_, quads_);
  units_ =
      narrow(indices_, ceil_div(indices_.of(shape_of(stream.heroes[0]->getOperand(1)).back()), stream.unit));
  first_unit_ = narrow(indices_, k_split() * stream.along());

  Val address;
  for (const auto [number, stored] : llvm::enumerate(stream.stored)) {
    const Val own(code_, kernel.argument(stored).address(0));
    address = address ? select(eq(indices_.value(hero_number()), number), own, address) : own;
    matrix_ = {indices_, address, type_of(stored).dtype};
  }
  if (!stream.stored.empty())
    first_column_ = matrix_number(kernel, stream.heroes[0], rows.batch) * indices_.of(shape_of(hero_).back());
}

void WarpLoop::multiply(const Vals& first, int64_t rows) const {
  const DType dtype = type_of(hero_).dtype;
  const int64_t size = block_tile_.size(hero_);
  const Buffer tiles = kernel_.shared(dtype, std::ssize(stream_.heroes) * stream_.k_splits * size);
  const Vals zeros(rows, identity_of(code_, Function::add, dtype).spread(vector_lanes));
  code_.loop(first_quad_, quads_, i32(quad_step_), first, [&](Val quad, const Vals& fetched) {
    const Vals ends = multiply_warp_tile(quad, zeros, fetched);
    // The sums' address is computed only now, since no register is left to hold it during the main loop.
    with_thread_anew(kernel_, [&] {
      const Index at = (((hero_number() * stream_.k_splits) + k_split()) * size) +
                       (widen(indices_, own_quad(quad)) * vector_lanes);
      for (int64_t row = 0; row < rows; ++row) {
        const Val total = kernel_.combine_lanes(ends[row], std::plus<>(), stream_.across);
        code_.when((indices_.value(kernel_.lane) < stream_.across) & (own_quad(quad) < quads_),
                   [&] { tiles.store_vector(at + (row * block_tile_.capacity(hero_)), total); });
      }
    });
    return Vals(ArrayRef(ends).drop_front(rows));
  });

  for (int64_t number = 0; number < std::ssize(stream_.heroes); ++number)
    kernel_.elements.bind(stream_.heroes[number]->getResult(0),
                          [=, &block_tile = block_tile_, hero = hero_,
                           k_splits = stream_.k_splits](const Coordinates& at, const Lanes& lanes) {
                            const Index offset = block_tile.offset(hero, at) + (number * k_splits * size);
                            Val total = tiles.load(offset, lanes);
                            for (int64_t k_split = 1; k_split < k_splits; ++k_split)
                              total = total + tiles.load(offset + (k_split * size), lanes);
                            return total;
                          });
}

/// Runs `body` in the lanes that have work in an iteration, and `otherwise` in the rest.
Vals WarpLoop::in_iteration(Val first_quad, Val first_unit,
                            function_ref<Vals(const GemvMicrokernel::Place&)> body,
                            function_ref<Vals()> otherwise) const {
  const Val quad = own_quad(first_quad);
  const Val unit = first_unit + narrow(indices_, kernel_.lane / stream_.across);
  const auto at_place = [&] {
    const Index column = grouping_.column(block_tile_.first(hero_) + (widen(indices_, quad) * vector_lanes));
    return body({rows_, widen(indices_, narrow(indices_, column / vector_lanes)) * vector_lanes,
                 widen(indices_, unit), first_column_});
  };
  return code_.branch((quad < quads_) & (unit < units_), at_place, otherwise);
}

Vals WarpLoop::fetch(Val first_quad, Val first_unit) const {
  if (stream_.stored.empty()) return {};
  Vals words;
  return in_iteration(
      first_quad, first_unit,
      [&](const GemvMicrokernel::Place& place) {
        return words = microkernel_.fetch(stream_, matrix_, place);
      },
      [&] {
        return llvm::map_to_vector(words, [&](const Val& word) { return code_.constant(word.type(), 0); });
      });
}

/// Gives the warp tile's sums, followed by the weights that are prefetched for the next warp tile.
Vals WarpLoop::multiply_warp_tile(Val quad, const Vals& zeros, const Vals& first) const {
  const Val step = i32(stream_.k_splits * stream_.along());
  int64_t bits = 0;
  for (const Val& words : first) bits += words.lanes() * words.element().getIntOrFloatBitWidth();

  Vals carried = zeros;
  carried.append(first);
  const int64_t block = has_long_sums(stream_.heroes[0]) ? products_in_block / stream_.unit : 0;
  return loop_in_blocks(
      first_unit_, units_, step, block, carried, zeros.size(), [&](Val unit, const Vals& so_far) {
        const auto fetch_next = [&] {
          const Val is_last = unit + step >= units_;
          return fetch(select(is_last, quad + quad_step_, quad), select(is_last, first_unit_, unit + step));
        };
        const Vals early = bits <= 8 * most_doubled_bytes ? fetch_next() : Vals();
        Vals sums(so_far.begin(), so_far.begin() + std::ssize(zeros));
        Vals next = in_iteration(
            quad, unit,
            [&](const GemvMicrokernel::Place& place) {
              return microkernel_.multiply(stream_, place, ArrayRef(so_far).drop_front(sums.size()), sums);
            },
            [&] { return sums; });
        next.append(early.empty() ? fetch_next() : early);
        return next;
      });
}

} // namespace fhc::cuda
