#include "codegen/cuda/gemm/tile.h"

#include "codegen/common/sums.h"
#include "codegen/cuda/gemm/wgmma.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace NVVM = mlir::NVVM;

/// The bytes that the banks of shared memory cover together.
constexpr int64_t bank_bytes = 128;
/// This many elements pad each k of a tile that is not K-major, which spreads a fragment over the banks.
constexpr int64_t line_padding = 8;

/// Gives what a loader fetches, or zeros of the same types if the chunk does not exist.
Vals fetch_if(Builder& code, Val exists, function_ref<Vals()> fetch) {
  Vals fetched;
  return code.branch(
      exists, [&] { return fetched = fetch(); },
      [&] { return Vals(llvm::map_range(fetched, [&](Val x) { return code.constant(x.type(), 0); })); });
}

/// Gives the line and the k at which a tile's vector number `item` begins, counting in memory order.
std::pair<Index, Index> place_of_item(const PipelinedTile& tile, bool is_k_major, int64_t lanes,
                                      const Index& item) {
  if (is_k_major != tile.is_k_major) {
    // The loader transposes. A warp reads eight adjacent lines, which fill a sector, at each of several k,
    // and the swizzle spreads its stores over all banks.
    const int64_t in_sector = 8 / lanes;
    const int64_t run = warp_size / in_sector;
    const Index warp = item / warp_size;
    return {(warp % (tile.lines / 8) * 8) + (item % in_sector * lanes),
            (warp / (tile.lines / 8) * run) + (item / in_sector % run)};
  }
  const int64_t run = (tile.is_k_major ? tile.k_extent : tile.lines) / lanes;
  const Index within = item % run * lanes;
  return tile.is_k_major ? std::pair(item / run, within) : std::pair(within, item / run);
}

/// The vectors run along K if `is_k_major` is set, and otherwise across the lines.
Loader vector_loader(const TileJob& job, const Side& side, const PipelinedTile& tile, bool is_k_major,
                     const TileDeposit& deposit) {
  Kernel& kernel = job.kernel;
  const int64_t widest = std::min(vector_lanes, tile.vector_width());
  const int64_t lanes = (is_k_major ? job.k_extent : side.count).is_multiple_of(widest) ? widest : 1;
  const int64_t items = tile.lines * tile.k_extent / lanes;
  const bool is_whole = job.k_extent.is_multiple_of(tile.k_extent);

  const auto fetch = [=, &kernel, &job, &side](const Index& chunk) {
    const int64_t line_lanes = is_k_major ? 1 : lanes;
    const int64_t k_lanes = lanes / line_lanes;
    Vals values;
    for (int64_t first = 0; first < items; first += kernel.threads) {
      auto [line, k] = place_of_item(tile, is_k_major, lanes,
                                     items < kernel.threads ? kernel.thread % items : kernel.thread + first);
      k = k + (chunk * tile.k_extent);
      if (side.count != side.capacity) line = min(line, side.count - line_lanes);
      if (!is_whole) k = min(k, job.k_extent - k_lanes);
      values.push_back(side.read(line.along_lanes(line_lanes), k.along_lanes(k_lanes), {lanes}));
    }
    return values;
  };
  const auto deposit_all = [=, &kernel, &job](const Index& chunk, const Vals& values) {
    for_own_items(kernel, items, [&](const Index& item, int64_t iteration) {
      const auto [line, k] = place_of_item(tile, is_k_major, lanes, item);
      Val x = values[iteration];
      if (!is_whole) x = select(kernel.indices.value(k + (chunk * tile.k_extent) - job.k_extent) < 0, x, 0);
      deposit(chunk, line, k, x);
    });
  };
  return {deposit_iterations, fetch, deposit_all};
}

} // namespace

Buffer TileJob::take(DType dtype, int64_t count) {
  const int64_t at =
      std::exchange(taken_bytes, taken_bytes + round_up(count * byte_width(dtype), vector_bytes));
  if (taken_bytes > operand_bytes)
    llvm::reportFatalInternalError("internal error in fhc: a tile needs more shared memory than was planned");
  return operand_memory.from(at, dtype);
}

PipelinedTile::PipelinedTile(TileJob& job, DType dtype, int64_t lines, int64_t k_extent, bool is_k_major,
                             int64_t stages)
    : buffer(job.take(dtype, stages * k_extent * (is_k_major ? lines : lines + line_padding))), lines(lines),
      k_extent(k_extent), is_k_major(is_k_major), indices_(&job.kernel.indices), stages_(stages) {}

int64_t PipelinedTile::bytes(DType dtype, int64_t lines, int64_t k_extent, int64_t stages) {
  return stages * k_extent * (lines + line_padding) * byte_width(dtype);
}

Index PipelinedTile::offset(const Index& chunk, const Index& line, const Index& k) const {
  if (!is_k_major)
    return (((stage_of(*indices_, chunk, stages_) * k_extent) + k) * (lines + line_padding)) + line;
  // The vectors of a line are swizzled, so that the same vector of eight lines covers all banks.
  const int64_t vectors = k_extent / vector_width();
  const Index swizzle = line / (bank_bytes / vector_bytes / vectors) % vectors;
  const Index place = indices_->of(indices_->value(k / vector_width()) ^ indices_->value(swizzle));
  return line_start(chunk, line) + (place * vector_width()) + (k % vector_width());
}

Index PipelinedTile::line_start(const Index& chunk, const Index& line) const {
  return ((stage_of(*indices_, chunk, stages_) * lines) + line) * k_extent;
}

Index stage_of(IndexBuilder& indices, const Index& chunk, int64_t stages) {
  // A GPU divides 32 bits much faster than 64.
  const Val number = narrow(indices, chunk);
  return widen(indices, number - (divide_unsigned(number, stages) * stages));
}

void for_own_items(Kernel& kernel, int64_t count, function_ref<void(const Index&, int64_t)> body) {
  for (int64_t iteration = 0; iteration * kernel.threads < count; ++iteration) {
    const Index item = kernel.thread + (iteration * kernel.threads);
    if ((iteration + 1) * kernel.threads <= count)
      body(item, iteration);
    else
      kernel.code.when(kernel.indices.value(item) < count, [&] { body(item, iteration); });
  }
}

Loader computing_loader(const TileJob& job, const Side& side, const PipelinedTile& tile,
                        TileDeposit deposit) {
  if (!deposit)
    deposit = [=](const Index& chunk, const Index& line, const Index& k, Val x) {
      tile.buffer.store_vector(tile.offset(chunk, line, k), x);
    };
  return vector_loader(job, side, tile, tile.is_k_major, deposit);
}

Loader transposing_loader(const TileJob& job, const Side& side, const PipelinedTile& tile,
                          Val (*change)(Val)) {
  const bool is_k_major = side.is_k_major;
  const auto deposit = [=](const Index& chunk, const Index& line, const Index& k, Val x) {
    x = change(x);
    if (is_k_major) return tile.buffer.store_vector(tile.offset(chunk, line, k), x);
    for (int64_t lane = 0; lane < x.lanes(); ++lane)
      tile.buffer.store(tile.offset(chunk, line + lane, k), lane_of(x, lane));
  };
  return vector_loader(job, side, tile, is_k_major, deposit);
}

void copy_async(Builder& code, Value to, Value from, Val is_wanted) {
  const Val size =
      is_wanted ? select(is_wanted, code.constant(code.ops.getI32Type(), vector_bytes), 0) : Val();
  NVVM::CpAsyncOp::create(code.ops, code.location, to, from, vector_bytes, NVVM::LoadCacheModifierKind::CG,
                          size.value());
}

Vals fold_chunks(const TileJob& job, int64_t chunk_k, ArrayRef<Loader> loaders, const Vals& sums,
                 function_ref<Vals(const Index&, Vals)> multiply) {
  Builder& code = job.kernel.code;
  IndexBuilder& indices = job.kernel.indices;
  const Val chunks = indices.value(ceil_div(job.k_extent, chunk_k));
  const int64_t lead = llvm::max_element(loaders, [](auto& a, auto& b) { return a.lead < b.lead; })->lead;
  const bool copies = llvm::any_of(loaders, [](const Loader& loader) { return !loader.deposit; });
  const int64_t block = has_long_sums(job.op) ? products_in_block / chunk_k : 0;

  // The first iterations only load and the last only multiply, so the producers' code is emitted only once.
  return loop_in_blocks(
      code.i64(-lead), chunks, 1, block, sums, sums.size(), [&](Val iteration, const Vals& so_far) {
        forbid_unrolling(iteration.value().getParentBlock()->getParentOp());
        const auto exists = [&](Val chunk) { return (chunk >= 0) & (chunk < chunks); };
        SmallVector<Vals> fetched;
        for (const Loader& loader : loaders) {
          const Val chunk = iteration + loader.lead;
          fetched.push_back(fetch_if(code, exists(chunk), [&] { return loader.fetch(indices.of(chunk)); }));
        }
        if (copies) NVVM::CpAsyncCommitGroupOp::create(code.ops, code.location);

        const Vals next = code.branch(
            iteration >= 0, [&] { return multiply(indices.of(iteration), so_far); }, [&] { return so_far; });

        for (size_t i = 0; i < loaders.size(); ++i) {
          const Val chunk = iteration + loaders[i].lead;
          if (loaders[i].deposit)
            code.when(exists(chunk), [&] { loaders[i].deposit(indices.of(chunk), fetched[i]); });
        }
        if (copies) NVVM::CpAsyncWaitGroupOp::create(code.ops, code.location, copy_iterations - 1);
        if (job.cores == Cores::wgmma) fence_for_async(code);
        job.kernel.barrier();
        return next;
      });
}

} // namespace fhc::cuda
