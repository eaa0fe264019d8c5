#include "codegen/cuda/gemv/plan.h"

#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/interleaving.h"
#include "compiler/ir/properties.h"

#include <numeric>

namespace fhc::cuda {
namespace {

using llvm::divideCeilSigned;
using Part = GemvPlan::Part;

constexpr int64_t most_rows = 4;
/// This much shared memory is kept for the sums of all contractions, and for everything but the rows.
constexpr int64_t room_for_sums = 24 << 10;
constexpr int64_t room_beside_rows = room_for_sums + (16 << 10);

struct Occupancy {
  int64_t most_warps;     ///< A block has at most this many warps.
  int64_t resident_warps; ///< A multiprocessor holds this many.
};

/// With 32 resident warps a thread has 64 registers, and with 24 it has 80. Quantized weights need the 80
/// if their codes are looked up in a table, and before Hopper, where ptxas keeps less in uniform registers.
Occupancy occupancy_for(KernelOp kernel, const Contractions& matmul, const Target& target) {
  const bool has_table = llvm::any_of(kernel.getOps<DequantizeOp>(), [](DequantizeOp matrix) {
    return !format_of(matrix.getFormat()).codes.table.empty();
  });
  return matmul.is_quantized && (has_table || !target.is_hopper()) ? Occupancy{8, 24} : Occupancy{16, 32};
}

llvm::DenseSet<Value> frozen_values(KernelOp kernel) {
  llvm::DenseSet<Value> frozen(llvm::from_range, kernel.getBody()->getArguments());
  kernel->getParentOp()->walk([&](LaunchOp launch) {
    if (launch.getKernel() != kernel.getSymName()) return;
    for (const auto [tensor, argument] : llvm::zip(launch.getOperands(), kernel.getBody()->getArguments()))
      if (place_of(tensor).getSpace() != "weights") frozen.erase(argument);
  });
  for (Operation& op : *kernel.getBody())
    if (llvm::all_of(op.getOperands(), [&](Value operand) { return frozen.contains(operand); }))
      frozen.insert_range(op.getResults());
  return frozen;
}

Stream stream_of(ContractOp op, const Contractions& matmul) {
  Stream stream{{op}};
  const Dim& k_extent = matmul.k_extent();
  const OperandStorage right = right_storage_of(op);
  // The microkernels stream dense rows of floats, or quantized panels. Any other operand is computed.
  const bool is_dense = right.layout == OperandLayout::row_major && right.is_exact && is_float(right.dtype);
  const Value stored = is_dense || is_quantized(op) ? right.buffer : Value();
  if (stored) stream.stored = {stored};
  if (is_quantized(op)) {
    stream.unit = Format::unit;
    stream.column_bytes = Interleaving(right.format()).row_bytes(k_extent.value());
    stream.is_along_columns = true;
    return stream;
  }
  const int64_t bytes = byte_width(stored ? type_of(stored).dtype : matmul.dtype);
  stream.unit = bytes == 2 && k_extent.is_static() && k_extent.value() % 8 == 0 ? 8 : lanes_along(k_extent);
  stream.column_bytes = k_extent.max() * bytes;
  stream.is_along_columns = !stored && lanes_along(shape_of(op).back()) == vector_lanes &&
                            adjacent_axes(op->getParentOfType<KernelOp>()).lookup_or(op.getRhs(), -1) ==
                                type_of(op.getRhs()).rank() - 2;
  return stream;
}

bool are_alike(const Stream& a, const Stream& b) {
  const auto format = [](ContractOp op) {
    return is_quantized(op) ? right_storage_of(op).quantized.getFormat() : StringRef();
  };
  return !a.stored.empty() && !b.stored.empty() && type_of(a.stored[0]).dtype == type_of(b.stored[0]).dtype &&
         format(a.heroes[0]) == format(b.heroes[0]);
}

Part part_of(EpilogueGraph epilogue, const Contractions& matmul) {
  Part part{std::move(epilogue)};
  for (const ContractOp hero : part.epilogue.heroes) {
    const Stream own = stream_of(hero, matmul);
    Stream* known = llvm::find_if(part.streams, [&](const Stream& other) { return are_alike(own, other); });
    if (known == part.streams.end()) {
      part.streams.push_back(own);
      continue;
    }
    known->heroes.push_back(hero);
    known->stored.append(own.stored);
    known->column_bytes += own.column_bytes;
  }
  return part;
}

int64_t iterations_in_warp_tile(const Stream& stream, int64_t k_extent) {
  return divideCeilSigned(k_extent, stream.unit * stream.along());
}

int64_t warp_tiles_in_block_tile(const Part& part, const Stream& stream) {
  return divideCeilSigned(part.groups_in_tile() * part.epilogue.width(), stream.across * vector_lanes);
}

/// Chooses the part's column groups, and returns their number. A warp's lanes spread over `run` columns if
/// columns are adjacent in memory, and over more if K is too short to occupy them.
int64_t group_columns(Part& part, int64_t run, int64_t k_extent) {
  int64_t least = vector_lanes;
  for (Stream& stream : part.streams) {
    const int64_t units = std::clamp<int64_t>(divideCeilSigned(k_extent, stream.unit), 1, warp_size);
    stream.across = std::max(warp_size / static_cast<int64_t>(llvm::PowerOf2Ceil(units)),
                             stream.is_along_columns ? run / vector_lanes : 1);
    least = std::max(least, stream.across * vector_lanes);
  }
  part.epilogue.group_columns(least);
  return part.epilogue.most_groups();
}

/// Wider runs mean fewer sectors that two blocks both fetch. But each of the `max_blocks` blocks that the GPU
/// holds needs a column group, and the widest runs are used only if each gets so many that one more hardly
/// matters.
void group_all_columns(llvm::MutableArrayRef<Part> parts, int64_t max_blocks, int64_t k_extent) {
  for (const auto& [run, enough] : {std::pair(32, 8.0), std::pair(16, 0.8), std::pair(8, 0.0)}) {
    int64_t groups = 0;
    for (Part& part : parts) groups += group_columns(part, run, k_extent);
    if (static_cast<double>(groups) >= enough * static_cast<double>(max_blocks)) return;
  }
}

/// Gives each further block to the part whose tiles have the most bytes.
void distribute_blocks(llvm::MutableArrayRef<Part> parts, int64_t max_blocks) {
  const auto burden = [](const Part& part) {
    int64_t bytes = 1;
    for (const Stream& stream : part.streams) bytes += stream.column_bytes * part.epilogue.width();
    return part.groups_in_tile() > 1 ? part.groups_in_tile() * bytes : 0;
  };
  for (int64_t taken = std::ssize(parts); taken < max_blocks; ++taken) {
    Part& worst = *std::ranges::max_element(parts, {}, burden);
    if (burden(worst) == 0) return;
    ++worst.tasks;
  }
}

/// Chooses the split-K that leaves the busiest warp the least to do. Adding up a warp tile costs a third of
/// an iteration.
int64_t best_k_splits(int64_t warps, int64_t warp_tiles, int64_t iterations, int64_t most) {
  const auto time = [&](int64_t k_splits) {
    return divideCeilSigned(warp_tiles, warps / k_splits) *
           ((3 * divideCeilSigned(iterations, k_splits)) + 1);
  };
  int64_t best = 1;
  for (int64_t k_splits = 2; k_splits <= std::min(warps, most); ++k_splits)
    if (warps % k_splits == 0 && time(k_splits) < time(best)) best = k_splits;
  return best;
}

} // namespace

GemvPlan::GemvPlan(KernelOp kernel, const Contractions& matmul, const Target& target)
    : frozen(frozen_values(kernel)) {
  for (EpilogueGraph& epilogue : EpilogueGraph::all_in(kernel))
    parts.push_back(part_of(std::move(epilogue), matmul));
  const int64_t k_extent = matmul.k_extent().max();
  const int64_t sums_of_hero =
      room_for_sums / byte_width(matmul.dtype) / llvm::range_size(kernel.getOps<ContractOp>());

  // A quantized unit has 16 bytes of sums and scale beside its codes.
  const int64_t row_bytes = matmul.is_quantized ? k_extent * (Format::unit + 16) / Format::unit
                                                : k_extent * byte_width(matmul.dtype);
  const int64_t rows_that_fit = (target.max_shared_bytes() - room_beside_rows) / (row_bytes + 1024);
  rows_fit_shared = matmul.is_quantized || rows_that_fit > 0;
  rows = std::min({most_rows, matmul.row_count().max(), rows_that_fit});
  for (const Part& part : parts)
    rows = std::max<int64_t>(std::min(rows, sums_of_hero / std::lcm(part.epilogue.group_width, vector_lanes)),
                             1);

  // Several rows, or f64, need more registers still, so a block has its multiprocessor to itself.
  const bool shares_multiprocessor = rows == 1 && matmul.dtype != DType::f64;
  const auto [most_warps, resident_warps] =
      shares_multiprocessor ? occupancy_for(kernel, matmul, target) : Occupancy{16, 16};
  const int64_t blocks_that_fit = resident_warps / most_warps;
  const int64_t row_blocks =
      std::max<int64_t>(matmul.batch_count().max() * divideCeilSigned(matmul.row_count().max(), rows), 1);
  const int64_t max_blocks = blocks_that_fit * target.multiprocessors() / row_blocks;
  group_all_columns(parts, max_blocks, k_extent);
  distribute_blocks(parts, max_blocks);

  int64_t busy_warps = divideCeilSigned(k_extent, warp_size * vector_lanes);
  blocks = 0;
  for (Part& part : parts) {
    // Room for twice the planned tile lets the kernel run well on a GPU of half the size.
    part.capacity = std::max<int64_t>(std::min({2 * part.groups_in_tile(), part.epilogue.most_groups(),
                                                sums_of_hero / (rows * part.epilogue.width())}),
                                      1);
    part.tasks = std::max(part.tasks, part.least_tasks());
    blocks += part.tasks * row_blocks;
    for (const Stream& stream : part.streams)
      busy_warps = std::max(busy_warps, std::ssize(stream.heroes) *
                                            std::max<int64_t>(warp_tiles_in_block_tile(part, stream) *
                                                                  iterations_in_warp_tile(stream, k_extent),
                                                              1));
  }
  warps = std::min(static_cast<int64_t>(llvm::PowerOf2Ceil(busy_warps)), most_warps);
  if (shares_multiprocessor && 2 * warps >= most_warps) resident_blocks = resident_warps / warps;

  for (Part& part : parts)
    for (Stream& stream : part.streams)
      stream.k_splits =
          best_k_splits(warps / std::ssize(stream.heroes), warp_tiles_in_block_tile(part, stream),
                        iterations_in_warp_tile(stream, k_extent),
                        sums_of_hero / (rows * part.capacity * part.epilogue.width()));
}

} // namespace fhc::cuda
