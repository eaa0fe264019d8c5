// Loop tiling and interchange for recurrences: a scan over a state [16, 128, 128], whose heads and columns
// never meet, becomes a parallel loop over 16 heads and a loop over 2 halves, around a scan of [1, 128, 64].
//
// Each step of a scan goes through all its state, once for each kernel and with a barrier after each. A tile
// instead stays in one thread's first-level cache for all the steps. No sum changes its order.
#include "compiler/analysis/splits.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

constexpr int64_t tile_bytes = 32 << 10;
/// With fewer tiles, threads would stand idle.
constexpr int64_t min_parallel_tiles = 8;
/// A sum down the columns needs several vectors side by side.
constexpr int64_t min_tile_columns = 64;

struct ScanTiling {
  Demands splits;
  int64_t count;
};

int64_t carried_bytes(ScanOp scan) {
  int64_t bytes = 0;
  for (const Value value : scan.getInputs().take_front(scan.getCarried()))
    bytes += type_of(value).max_bytes();
  return bytes;
}

/// Whether the same op makes a tile of its result from tiles of its operands. Any other is computed whole for
/// each tile.
bool works_on_tiles(Operation& op, const AxisSplit& result) {
  if (isa<BroadcastOp>(op)) return true;
  return isa<MapOp, ConvertOp, ReduceOp, ReshapeOp, TransposeOp, SliceOp, ConcatOp, ContractOp>(op) &&
         llvm::all_of(op.getOpOperands(),
                      [&](mlir::OpOperand& operand) { return demand_on(operand, result).is_split(); });
}

/// Whether the tiles need nothing of one another's state, and repeat little work.
bool are_independent(ScanOp scan, const Demands& splits) {
  for (const auto [i, yielded] : llvm::enumerate(scan.getYielded())) {
    if (!splits.contains(yielded)) continue;
    if (!splits.at(yielded).is_split()) return false;
    const auto old = i < static_cast<size_t>(scan.getCarried()) ? splits.find(scan.getBody()->getArgument(i))
                                                                : splits.end();
    if (old != splits.end() && (!old->second.is_split() || old->second.axis != splits.at(yielded).axis))
      return false;
  }
  return llvm::all_of(scan.getBody()->without_terminator(), [&](Operation& op) {
    const auto found = splits.find(op.getResult(0));
    return found == splits.end() || found->second.is_split() ||
           (!is_hero(&op) && type_of(op.getResult(0)).max_bytes() <= tile_bytes / 16);
  });
}

/// Splits the first carried value along `axis`, and each other result along the first of its axes that keeps
/// the tiles independent.
std::optional<Demands> splits_along(ScanOp scan, int64_t axis) {
  Demands seeds;
  for (const auto [i, yielded] : llvm::enumerate(scan.getYielded())) {
    const Shape& shape = shape_of(yielded);
    const auto agrees = [&](int64_t own) {
      Demands tried = seeds;
      tried.try_emplace(yielded, AxisSplit{own, shape[own]});
      if (!shape[own].is_static() ||
          !are_independent(scan, propagate(*scan.getBody(), tried, works_on_tiles)))
        return false;
      seeds = tried;
      return true;
    };
    if (llvm::none_of(i == 0 ? Axes{axis} : long_axes(shape, 0, std::ssize(shape)), agrees))
      return std::nullopt;
  }
  return propagate(*scan.getBody(), seeds, works_on_tiles);
}

/// Takes the outermost axis that gives enough tiles, and no more of them than the cache calls for.
std::optional<ScanTiling> choose_tiling(ScanOp scan, int64_t min_count) {
  const auto is_plain = [](Operation& op) { return op.getNumResults() == 1 && op.getNumRegions() == 0; };
  const int64_t bytes = carried_bytes(scan);
  if (bytes < min_count * tile_bytes || shape_of(scan.getInputs()[scan.getCarried()])[0].max() < 2 ||
      !llvm::all_of(scan.getBody()->without_terminator(), is_plain))
    return std::nullopt;
  const Shape& shape = shape_of(scan.getInputs()[0]);
  for (const int64_t axis : long_axes(shape, 0, std::ssize(shape))) {
    const std::optional<Demands> splits = splits_along(scan, axis);
    if (!splits) continue;
    Dim most = shape[axis];
    for (const auto& [value, split] : *splits)
      if (split.is_split()) most = common_divisor(most, split.max_tiles);
    int64_t count = std::min(most.value(), bytes / tile_bytes);
    if (axis + 1 == std::ssize(shape)) count = std::min(count, shape[axis].value() / min_tile_columns);
    while (count > 1 && most.value() % count != 0) --count;
    if (count >= min_count) return ScanTiling{*splits, count};
  }
  return std::nullopt;
}

class TileLoop {
public:
  TileLoop(ScanOp scan, ScanTiling tiling, bool is_parallel)
      : scan_(scan), splits_(std::move(tiling.splits)), count_(tiling.count), is_parallel_(is_parallel),
        builder_(scan), graph_(builder_, scan.getLoc()),
        index_(fh::Symbol{fh::text("tile.", loops_around(scan), '.', count_), 0, count_ - 1}) {}

  /// Replaces the scan by the loop, and gives the scan of one tile.
  ScanOp build() {
    const auto room = llvm::map_to_vector(
        scan_.getResults(), [&](Value result) { return graph_.create<UndefinedOp>(type_of(result)); });
    auto loop = LoopOp::create(builder_, scan_.getLoc(), room, count_, index_);
    if (is_parallel_) {
      loop.setBatchAttr(DimAttr::get(loop.getContext(), count_));
      loop.setBlockAttr(DimAttr::get(loop.getContext(), 1));
    }
    mlir::Block* body = builder_.createBlock(&loop.getRegion());
    SmallVector<Value> inputs;
    for (const auto [i, input] : llvm::enumerate(scan_.getInputs())) {
      const AxisSplit split = splits_.lookup(is_carried(i) ? scan_.getYielded()[i] : argument(i));
      inputs.push_back(split.is_split() ? tile_of(input, split.axis + (is_carried(i) ? 0 : 1)) : input);
    }
    ScanOp tile = create_scan(builder_, scan_.getLoc(), inputs, scan_.getCarried(), scan_.getReverse(),
                              [&](mlir::ValueRange arguments) { return copy_body(arguments); });
    tile->setDiscardableAttrs(scan_->getDiscardableAttrDictionary());
    SmallVector<Value> filled;
    for (const auto [i, part] : llvm::enumerate(tile.getResults())) {
      const int64_t axis = splits_.at(scan_.getYielded()[i]).axis + (is_carried(i) ? 0 : 1);
      const Value whole = body->addArgument(room[i].getType(), scan_.getLoc());
      filled.push_back(graph_.update(whole, part, axis, index_ * shape_of(part)[axis]));
    }
    YieldOp::create(builder_, scan_.getLoc(), filled);
    scan_->replaceAllUsesWith(loop);
    scan_.erase();
    return tile;
  }

private:
  static int loops_around(Operation* op) {
    return isa<EntryOp>(op) ? -1 : 1 + loops_around(op->getParentOp());
  }
  bool is_carried(size_t i) { return std::cmp_less(i, scan_.getCarried()); }
  Value argument(size_t i) { return scan_.getBody()->getArgument(i); }

  Value tile_of(Value whole, int64_t axis) {
    const int64_t length = shape_of(whole)[axis].value() / count_;
    return graph_.slice(whole, axis, index_ * length, length);
  }

  /// Gives a tile of a value for an op that wants one, and otherwise all of it.
  Value taken(Value value, const AxisSplit& wanted) {
    const Value copy = copies_.lookupOrDefault(value);
    const bool is_tile = copy != value && splits_.at(value).is_split();
    return wanted.is_split() && !is_tile ? tile_of(copy, wanted.axis) : copy;
  }

  SmallVector<Value> copy_body(mlir::ValueRange arguments) {
    copies_.map(scan_.getBody()->getArguments(), arguments);
    for (Operation& op : scan_.getBody()->without_terminator()) {
      const auto split = splits_.find(op.getResult(0));
      if (split == splits_.end()) continue;
      const auto operands = llvm::map_to_vector(op.getOpOperands(), [&](mlir::OpOperand& operand) {
        return taken(operand.get(), demand_on(operand, split->second));
      });
      Operation* copy = builder_.clone(op, copies_);
      copy->setOperands(operands);
      if (!split->second.is_split()) continue;
      const fh::Type& whole = type_of(op.getResult(0));
      const int64_t axis = split->second.axis;
      copy->getResult(0).setType(graph_.type(whole.with_extent(axis, whole.shape[axis].value() / count_)));
    }
    return llvm::map_to_vector(scan_.getYielded(),
                               [&](Value value) { return taken(value, splits_.at(value)); });
  }

  ScanOp scan_;
  Demands splits_;
  int64_t count_;
  bool is_parallel_;
  OpBuilder builder_;
  GraphBuilder graph_;
  Dim index_;
  mlir::IRMapping copies_;
};

/// Threads are already shared out in such a loop. Unlike `runs_alone`, this also counts a loop that takes
/// sequences side by side.
bool is_in_parallel_loop(Operation* op) {
  auto loop = op->getParentOfType<LoopOp>();
  return loop && (loop.isParallel() || is_in_parallel_loop(loop));
}

} // namespace

void tile_scans(ModuleOp module) {
  SmallVector<ScanOp> scans;
  module.walk([&](ScanOp scan) {
    if (!is_in_parallel_loop(scan)) scans.push_back(scan);
  });
  for (ScanOp scan : scans)
    for (bool is_outermost = true;
         std::optional<ScanTiling> tiling = choose_tiling(scan, is_outermost ? min_parallel_tiles : 2);
         is_outermost = false)
      scan = TileLoop(scan, std::move(*tiling), is_outermost).build();
}

} // namespace fhc
