// The code of a vertical fusion. A block takes its tile through the kernels, with a barrier wherever one
// depends on another. Buffers that only the fusion reads stay in shared memory, and so does what a persistent
// loop carries. Such a loop's weights stay in registers.
#include "codegen/cuda/schedule/fused_matmul.h"
#include "codegen/cuda/schedule/vertical_fusion.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

/// This is half of the registers that a thread can have.
constexpr int64_t registers_for_weights = 128;

/// Tracks what the block has read and written since its last barrier, and adds a barrier at each hazard.
class Hazards {
public:
  Hazards(Builder& code, int64_t threads) : code_(code), threads_(threads) {}

  void before(LaunchOp launch, KernelOp kernel) {
    SmallVector<PlaceAttr> writes = llvm::map_to_vector(launch.getResults(), place_of);
    // The null place stands for the shared memory that each kernel may use as its own scratch.
    if (!kernel.getOps<ContractOp>().empty() || !kernel.getOps<ReduceOp>().empty()) writes.emplace_back();
    if (llvm::any_of(launch.getOperands(), [&](Value x) { return written_.contains(place_of(x)); }) ||
        llvm::any_of(writes, [&](PlaceAttr place) { return touched_.contains(place); }))
      settle();
    touched_.insert_range(places_touched_by(launch));
    touched_.insert_range(writes);
    written_.insert_range(writes);
  }

  void note_write(PlaceAttr place) {
    touched_.insert(place);
    written_.insert(place);
  }

  void settle() {
    if (!touched_.empty()) emit_barrier(code_, threads_);
    touched_.clear();
    written_.clear();
  }

private:
  Builder& code_;
  int64_t threads_;
  llvm::DenseSet<PlaceAttr> touched_;
  llvm::DenseSet<PlaceAttr> written_;
};

class VerticalFusionWriter {
public:
  VerticalFusionWriter(const VerticalFusion& fusion, Builder& code, const Frame& frame)
      : fusion_(fusion), code_(code), outer_(frame), alone_(frame), indices_(code),
        hazards_(code, frame.threads) {
    alone_.block = code.i64(0);
    alone_.blocks = code.i64(1);
    alone_.wait = nullptr;
    for (const auto& [name, size] : frame.sizes) indices_.define_size(name, size);
    for (const auto [place, pointer] : llvm::zip_equal(fusion.tensors, frame.tensors))
      pointers_[place] = pointer;
  }

  int64_t emit() {
    if (isa<LoopOp>(fusion_.job.front())) hold_constant_weights();
    const Val count = indices_.value(indices_.of(fusion_.partition.tile_count()));
    for_each_apart(outer_.block, count, outer_.blocks, [&](Val tile) {
      for (const Index& digit : indices_.unflatten(indices_.of(tile), fusion_.partition.counts))
        digits_.push_back(indices_.value(digit));
      const SmallVector<Carried> carried = place_locals();
      for (const Carried& one : carried) copy(one, one.global, one.local);
      for (Operation* step : fusion_.job) emit_step(step);
      for (const Carried& one : carried) copy(one, one.local, one.global);
      hazards_.settle();
    });
    return shared_bytes_;
  }

private:
  struct Carried {
    PlaceAttr place;
    Buffer global;
    Buffer local;
  };

  /// Emits a loop whose body lies behind a branch. The element emitter assumes that memory is constant, and
  /// would hoist loads out of a plain loop.
  void for_each_apart(Val first, Val end, Operand step, function_ref<void(Val)> body) {
    code_.loop(first, end, step, {}, [&](Val i, const Vals&) {
      code_.when(code_.constant(code_.ops.getI1Type(), 1), [&] { body(i); });
      return Vals();
    });
  }

  Tile tile_for(IndexBuilder& indices, const Shape& whole, const Axes& axes) const {
    Tile tile{Coordinates(whole.size()), fusion_.partition.tile_for(whole, axes)};
    for (const auto [axis, digit] : llvm::zip_equal(axes, digits_))
      tile.origin[axis] = indices.of(digit) * tile.shape[axis].value();
    return tile;
  }

  /// Each kernel indexes a local buffer as if it were the whole tensor, so the pointer is moved back by the
  /// tile's offset.
  SmallVector<Carried> place_locals() {
    SmallVector<Carried> carried;
    for (const auto& [place, local] : fusion_.locals) {
      const DType dtype = local.type.dtype;
      const Tile tile = tile_for(indices_, local.type.shape, fusion_.partition.axes_of(place));
      const Index first = indices_.flatten(tile.origin, local.type.shape);
      const Buffer own =
          Buffer(indices_, shared_memory(code_), DType::i8).from(alone_.taken_shared_bytes, dtype);
      alone_.taken_shared_bytes += round_up(local.elements * byte_width(dtype), 128);
      if (local.is_carried)
        carried.push_back(
            {place, Buffer(indices_, {code_, pointers_.at(place)}, dtype).from(first, dtype), own});
      pointers_[place] = own.address(Index(0) - first);
    }
    shared_bytes_ = alone_.taken_shared_bytes;
    return carried;
  }

  void copy(const Carried& one, const Buffer& from, const Buffer& to) {
    const Val elements = code_.i64(fusion_.locals.find(one.place)->second.elements);
    code_.loop(thread_number(code_), elements, outer_.threads, {}, [&](Val i, const Vals&) {
      to.store(indices_.of(i), from.load(indices_.of(i)));
      return Vals();
    });
    hazards_.note_write(one.place);
  }

  void with_kernel(LaunchOp launch, function_ref<void(Kernel&)> body) {
    Frame frame = alone_;
    frame.tensors = llvm::map_to_vector(places_touched_by(launch),
                                        [&](PlaceAttr place) { return pointers_.lookup(place); });
    Kernel kernel(fusion_.partitioner.kernel_of(launch), code_, frame);
    body(kernel);
    shared_bytes_ = std::max(shared_bytes_, kernel.shared_bytes());
  }

  /// Whether the right operand is a view of all of a tensor that the job does not write.
  bool has_constant_weights(LaunchOp launch, ContractOp hero) const {
    const OperandStorage right = storage_of(hero.getRhs());
    if (!right.is_whole() || right.quantized) return false;
    const auto argument = cast<mlir::BlockArgument>(right.buffer);
    return llvm::none_of(launches_in(fusion_.job), [&](LaunchOp any) {
      return llvm::is_contained(llvm::map_range(any.getResults(), place_of),
                                place_of(launch.getOperand(argument.getArgNumber())));
    });
  }

  void hold_constant_weights() {
    int64_t registers = registers_for_weights;
    for (const LaunchOp launch : launches_in(fusion_.job)) {
      for (ContractOp hero : fusion_.partitioner.kernel_of(launch).getOps<ContractOp>()) {
        if (!has_constant_weights(launch, hero)) continue;
        const Shape tile =
            fusion_.partition.tile_for(shape_of(hero), fusion_.partition.axes_of(launch, hero));
        with_kernel(launch, [&](Kernel& kernel) {
          held_[launch][hero] = hold_weights(kernel, hero, tile, registers);
        });
      }
    }
  }

  void emit_step(Operation* step) {
    if (auto launch = dyn_cast<LaunchOp>(step)) emit_launch(launch);
    auto loop = dyn_cast<LoopOp>(step);
    if (!loop) return;
    hazards_.settle();
    for_each_apart(code_.i64(0), indices_.value(indices_.of(loop.getCount())), 1, [&](Val iteration) {
      const StringRef counter = loop.getIndex().terms()[0].factors[0].symbol.name.view();
      alone_.sizes[counter] = iteration;
      indices_.define_size(counter, iteration);
      for (Operation& inner : *loop.getBody()) emit_step(&inner);
      hazards_.settle();
    });
  }

  void emit_launch(LaunchOp launch) {
    KernelOp op = fusion_.partitioner.kernel_of(launch);
    if (only_reserves(op)) return;
    hazards_.before(launch, op);
    with_kernel(launch, [&](Kernel& kernel) {
      const auto tile = [&](Value iteration_space) {
        return tile_for(kernel.indices, shape_of(iteration_space),
                        fusion_.partition.axes_of(launch, iteration_space));
      };
      if (!op.getOps<ContractOp>().empty()) return emit_matmul(kernel, tile, held_.lookup(launch));
      for (const CumsumOp cumsum : op.getOps<CumsumOp>())
        return emit_cumsum(kernel, cumsum, tile(cumsum->getResult(0)));
      emit_loop(kernel, tile(loop_root(op)));
    });
  }

  const VerticalFusion& fusion_;
  Builder& code_;
  const Frame& outer_;
  Frame alone_;
  IndexBuilder indices_;
  Hazards hazards_;
  DenseMap<PlaceAttr, Value> pointers_;
  DenseMap<Operation*, HeldWeights> held_; ///< The key is a launch.
  Vals digits_;                            ///< These are the tile's numbers along each partition axis.
  int64_t shared_bytes_ = 0;
};

} // namespace

int64_t emit_vertical_fusion(const VerticalFusion& fusion, Builder& code, const Frame& frame) {
  return VerticalFusionWriter(fusion, code, frame).emit();
}

} // namespace fhc::cuda
