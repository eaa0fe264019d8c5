// cp.async.bulk, of a range of bytes or of a tensor map's box, and the fence before the asynchronous proxy.
#include "tests/ptxsim/isa/isa.h"
#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/block.h"
#include "tests/ptxsim/machine/tensor_map.h"

#include <cstring>

namespace ptxsim {
namespace {

/// Every step here has these inputs after the two of the global address. Sizes or coordinates follow.
enum BulkInput : uint8_t { shared_base = 2, shared_offset, barrier_base, barrier_offset, first_extent };

/// One lane's copy. `lines` lists the 16-byte lines of shared memory that it covers, in order.
struct BulkCopy {
  Warp& warp;
  unsigned lane;
  bool loads;
  Lines lines;

  uint32_t input(unsigned index) const {
    warp.require(warp.step().in[index], "an operand");
    return (*warp.rows(warp.step().in[index]))[lane];
  }

  void require_aligned(uint64_t value, unsigned alignment, const char* what) const {
    if (value % alignment != 0)
      warp.fail(lane, Status::misaligned_address,
                {"misaligned: ", what, " of a bulk copy, ", Hex{value}, ", is no multiple of ", alignment});
  }

  void claim_shared(uint64_t bytes, unsigned alignment, uint32_t swizzle_bytes) {
    const uint32_t start = input(shared_base) + input(shared_offset);
    require_aligned(start, alignment, "the shared address");
    require_aligned(bytes, line_bytes, "the size");
    if (bytes > warp.block().shared.size())
      warp.fail(lane, Status::illegal_address, {"out of bounds: a bulk copy of ", bytes, " bytes"});
    for (uint32_t at = 0; at < bytes; at += line_bytes) lines.push_back(swizzled(start + at, swizzle_bytes));
    (loads ? begin_async_writes : begin_async_reads)(warp, lane, lines);
    PtxsimCounters& counters = warp.block().counters();
    (loads ? counters.shared_bytes_stored : counters.shared_bytes_loaded) += bytes;
  }

  void clear_shared() const {
    for (const uint32_t offset : lines) std::memset(warp.block().shared.data() + offset, 0, line_bytes);
  }

  void move(uint64_t address, uint64_t at, uint64_t bytes) const {
    std::byte* global = reach_global(warp, lane, address, bytes, loads ? Use::read : Use::write);
    for (uint64_t done = 0, part = 0; done < bytes; done += part, at += part) {
      part = std::min(bytes - done, line_bytes - (at % line_bytes));
      std::byte* shared = warp.block().shared.data() + lines[at / line_bytes] + (at % line_bytes);
      std::memcpy(loads ? shared : global + done, loads ? global + done : shared, part);
    }
  }

  void leave_in_flight() {
    const uint32_t line = warp.step().line;
    if (!loads) return warp.stores.push_back({std::move(lines), warp.committed_stores[lane], line, lane});
    MemoryBarrier::Delivery delivery{.line = line, .bulk = true};
    for (const uint32_t offset : lines) delivery.targets.push_back({offset, line_bytes});
    MemoryBarriers& barriers = warp.block().mbarriers;
    barriers.at(warp, lane, input(barrier_base) + input(barrier_offset))
        .deliveries.push_back(std::move(delivery));
  }
};

void copy_range(BulkCopy& copy, uint64_t address) {
  const uint32_t bytes = copy.input(first_extent);
  copy.require_aligned(address, line_bytes, "the global address");
  copy.claim_shared(bytes, line_bytes, line_bytes);
  if (bytes != 0) copy.move(address, 0, bytes);
}

TensorMap read_map(const BulkCopy& copy, uint64_t address) {
  copy.require_aligned(address, TensorMap::alignment, "the tensor map");
  std::array<Chunk, sizeof(TensorMap) / line_bytes> chunks;
  for (Chunk& chunk : chunks) {
    Access read(Space::generic, Use::read, line_bytes, lane_bit(copy.lane));
    read.address.fill(address + (line_bytes * (&chunk - chunks.data())));
    perform(copy.warp, read);
    chunk = read.data[copy.lane];
  }
  const auto map = std::bit_cast<TensorMap>(chunks);
  const unsigned rank = copy.warp.step().inputs - first_extent;
  if (map.seal != TensorMap::valid || map.rank != rank)
    copy.warp.fail(copy.lane, Status::launch_failed,
                   {"no tensor map of rank ", rank, " is at ", Hex{address}});
  return map;
}

/// What lies outside the tensor is read as zeros, and is not written.
void copy_box(BulkCopy& copy, uint64_t address) {
  const TensorMap map = read_map(copy, address);
  const auto corner = [&](unsigned axis) -> int64_t {
    return static_cast<int32_t>(copy.input(first_extent + axis));
  };
  const uint64_t element = map.strides[0], row_bytes = map.box[0] * element;
  uint64_t rows = 1;
  for (unsigned axis = 1; axis < map.rank; ++axis) rows *= map.box[axis];
  copy.require_aligned(corner(0) * element, line_bytes, "the start within a row");
  copy.claim_shared(rows * row_bytes, 128, map.swizzle_bytes);
  if (copy.loads) copy.clear_shared();

  const int64_t first = std::max<int64_t>(corner(0), 0);
  const int64_t end = std::min(corner(0) + map.box[0], static_cast<int64_t>(map.sizes[0]));
  for (uint64_t row = 0; row < rows && first < end; ++row) {
    uint64_t start = map.address + (first * element), rest = row;
    bool inside = true;
    for (unsigned axis = 1; axis < map.rank; rest /= map.box[axis++]) {
      const uint64_t index = corner(axis) + (rest % map.box[axis]);
      inside = inside && index < map.sizes[axis];
      start += index * map.strides[axis];
    }
    if (inside)
      copy.move(start, (row * row_bytes) + ((first - corner(0)) * element), (end - first) * element);
  }
}

template <void (*Move)(BulkCopy&, uint64_t), bool Loads>
void copy_in_bulk(const Step& step, Warp& warp) {
  Access global(step.space, Use::read, line_bytes, warp.active());
  read_addresses(step, warp, global);
  for (const unsigned lane : Lanes{warp.active()}) {
    BulkCopy copy{warp, lane, Loads};
    Move(copy, global.address[lane]);
    copy.leave_in_flight();
  }
}

template <bool Loads>
void lower_bulk_copy(Instruction& in) {
  const int rank = 1 + in.which({"1d", "2d", "3d", "4d", "5d"});
  const size_t operands = 2 + (rank == 0) + Loads, global = Loads ? 1 : 0;
  in.expect_operands(operands + in.has("L2::cache_hint"));
  const Address shared = in.address(1 - global, Space::shared);
  const Address barrier = Loads ? in.address(operands - 1, Space::shared) : shared;
  Values inputs{shared.low, in.build.constant(shared.offset), barrier.low, in.build.constant(barrier.offset)};
  if (rank == 0) {
    inputs.push_back(in.source(2, b32));
    return emit_access(in.build, copy_in_bulk<copy_range, Loads>, in.address(global, Space::global), {},
                       inputs);
  }
  for (const Operand& coordinate : in.items(global, rank)) inputs.push_back(in.source(coordinate, b32));
  emit_access(in.build, copy_in_bulk<copy_box, Loads>, in.address(global, Space::generic), {}, inputs);
}

void commit_stores(const Step& /*step*/, Warp& warp) {
  for (const unsigned lane : Lanes{warp.active()}) ++warp.committed_stores[lane];
}

void wait_for_stores(const Step& step, Warp& warp) {
  std::erase_if(warp.stores, [&](const Warp::PendingStore& store) {
    const bool ends = (warp.active() & lane_bit(store.lane)) != 0 &&
                      warp.committed_stores[store.lane] - store.group > step.immediate;
    if (ends) end_async_reads(warp, store.lane, store.lines);
    return ends;
  });
}

void fence_proxy(const Step& /*step*/, Warp& warp) {
  warp.block().races.ordering.fence_proxy(warp.index(), warp.active());
}

} // namespace

void add_bulk_copy_forms(Forms& forms) {
  for (const char* shape : {"L2::cache_hint?", "L2::cache_hint? tensor 1d|2d|3d|4d|5d tile?"})
    forms.add(
        {{"cp async bulk shared::cluster global mbarrier::complete_tx::bytes", lower_bulk_copy<true>,
          hopper_async},
         {"cp async bulk shared::cta global mbarrier::complete_tx::bytes", lower_bulk_copy<true>, {90, 86}},
         {"cp async bulk global shared::cta bulk_group", lower_bulk_copy<false>, hopper_async},
         {"cp async bulk prefetch L2 global", lower_nothing, hopper_async}},
        shape);
  forms.add({{"cp async bulk commit_group", lower_step<commit_stores>, hopper_async},
             {"cp async bulk wait_group read?",
              [](Instruction& in) { in.build.emit(wait_for_stores, {}, {}, in.immediate(0)); }, hopper_async},
             {"fence proxy async shared::cta|shared::cluster?", lower_step<fence_proxy>, hopper_async},
             {"fence proxy async global", lower_nothing, hopper_async},
             {"fence mbarrier_init release cluster", lower_nothing, hopper_async},
             {"prefetch const|param? tensormap", lower_nothing, hopper_async}});
}

} // namespace ptxsim
