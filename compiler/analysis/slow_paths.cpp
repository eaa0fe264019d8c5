#include "compiler/analysis/slow_paths.h"

#include "compiler/analysis/operands.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"

namespace fhc {
namespace {

/// Smaller matrices and states stay in the second-level cache, where a detour costs microseconds.
constexpr int64_t large_matrix_elements = 1 << 18;
constexpr int64_t large_state_bytes = 1 << 20;

/// The largest frozen parameter that an operand is made of.
struct FrozenWeight {
  ParameterOp parameter = {};
  Operation* obstacle = nullptr; ///< the first op on the way from it that the packers cannot see through
};

int64_t element_count_of(ParameterOp parameter) {
  return element_count(parameter.getListedType().shape).max();
}

bool is_transparent_to_packers(Operation* op) {
  return isa<ReshapeOp, TransposeOp, ConvertOp, InterleaveOp>(op) || reads_panels(op);
}

/// Rows that are gathered from a table, such as the embeddings of tokens, are activations and no weight.
bool gathers_rows(Operation* op) { return isa<GatherOp>(op) && type_of(op->getOperand(0)).rank() <= 2; }

/// Equal kernels are merged, so an op's own line may be that of another launch.
std::optional<SourceLine> line_in(LaunchOp launch, Operation* op) {
  const SmallVector<SourceLine> lines = lines_of(launch.getLoc());
  for (const SourceLine& line : lines_of(op->getLoc()))
    if (llvm::is_contained(lines, line)) return line;
  return lines.empty() ? std::nullopt : std::optional(lines.back());
}

class SlowPathFinder {
public:
  SlowPathFinder(LaunchOp launch, const mlir::SymbolTable& symbols) : launch_(launch), symbols_(symbols) {}

  SmallVector<SlowPath, 0> find() && {
    for (const ContractOp op : kernel_of(launch_).getOps<ContractOp>()) check_matmul(op);
    check_copy();
    return std::move(found_);
  }

private:
  KernelOp kernel_of(LaunchOp launch) const { return symbols_.lookup<KernelOp>(launch.getKernel()); }

  /// Gives the operands other than a gather's indices.
  static mlir::OperandRange data_operands(Operation* op) {
    return op->getOperands().drop_back(isa<GatherOp>(op) ? 1 : 0);
  }

  /// Follows an operand back through this kernel and earlier ones. Gives nothing unless it is large, and is
  /// made of large frozen parameters and of constants alone. Indices may come from anywhere.
  std::optional<FrozenWeight> weight_behind(Value operand) const {
    if (element_count(shape_of(operand)).max() < large_matrix_elements) return std::nullopt;
    struct Visit {
      Value value;
      LaunchOp launch; ///< whose kernel holds the value
      Operation* obstacle;
    };
    SmallVector<Visit> pending = {{operand, launch_, nullptr}};
    llvm::DenseSet<std::pair<Value, Operation*>> seen;
    FrozenWeight largest;
    int64_t elements = 0;
    while (!pending.empty()) {
      auto [value, launch, obstacle] = pending.pop_back_val();
      if (!seen.insert({value, launch}).second) continue;
      if (Operation* op = value.getDefiningOp()) {
        if (gathers_rows(op)) return std::nullopt;
        if (!is_transparent_to_packers(op)) obstacle = op;
        for (const Value input : data_operands(op)) pending.push_back({input, launch, obstacle});
        continue;
      }
      const Value given = launch.getOperand(cast<mlir::BlockArgument>(value).getArgNumber());
      if (auto producer = given.getDefiningOp<LaunchOp>()) {
        pending.push_back({kernel_of(producer).getYielded()[cast<mlir::OpResult>(given).getResultNumber()],
                           producer, obstacle});
        continue;
      }
      auto read = given.getDefiningOp<ReadOp>();
      if (!read || place_of(given).getSpace() != "weights") return std::nullopt;
      auto parameter = symbols_.lookup<ParameterOp>(read.getVariable());
      elements += element_count_of(parameter);
      if (!largest.parameter || element_count_of(parameter) > element_count_of(largest.parameter))
        largest = {parameter, obstacle};
    }
    return elements >= large_matrix_elements ? std::optional(largest) : std::nullopt;
  }

  bool is_fast(const OperandStorage& right) const {
    if (!right.is_exact) return false;
    if (!attrs::gpu.is_on(symbols_.getOp())) return right.layout == OperandLayout::panels;
    return right.layout == OperandLayout::row_major || right.layout == OperandLayout::transposed;
  }

  bool has_backward_pass() const { return base_entry_of(launch_).getDifferentiated(); }

  /// An optimizer or a recurrence computes all of its state anew, so one more copy is not a large part of a
  /// call.
  bool is_computed_whole(Value tensor) const {
    auto producer = tensor.getDefiningOp<LaunchOp>();
    if (!producer) return tensor.getDefiningOp<LoopOp>() != nullptr;
    mlir::Block& body = *kernel_of(producer).getBody();
    const auto ops = llvm::make_pointer_range(body);
    return llvm::any_of(body, llvm::IsaPred<MapOp, Hero>) && llvm::none_of(ops, works_in_place);
  }

  void check_matmul(ContractOp op) {
    const OperandStorage right = right_storage_of(op);
    // Codes that are floats have no integer kernel to miss.
    if (is_quantized(op) || (right.layout == OperandLayout::blocks && right.format().codes.is_e4m3)) return;
    // A CPU's backward pass decodes a packed weight a tile at a time, for a whole block of rows.
    if (has_backward_pass() && right.is_packed() && !attrs::gpu.is_on(symbols_.getOp()) &&
        llvm::any_of(right.views, swaps_last_axes))
      return;
    if (const std::optional<FrozenWeight> weight = weight_behind(op.getRhs())) {
      if (!is_fast(right) || !is_weight_itself(right.buffer)) explain_right(op, right, *weight);
    } else if (const std::optional<FrozenWeight> left = weight_behind(op.getLhs());
               left && !right.is_packed()) {
      add_matmul(op, *left, "is its left operand, and only the right one is packed", has_backward_pass());
    }
  }

  /// A buffer that an earlier kernel makes of weights is made again in every call. That is no loss if a loop
  /// then reads it in each iteration.
  bool is_weight_itself(Value argument) const {
    Value given = launch_->getOperand(cast<mlir::BlockArgument>(argument).getArgNumber());
    return given.getDefiningOp<ReadOp>() || given.getParentBlock() != launch_->getBlock();
  }

  void explain_right(ContractOp op, const OperandStorage& right, FrozenWeight weight) {
    if (right.experts && type_of(op).extent(-1).value() % Format::unit != 0)
      return add_matmul(op, weight, "has experts whose rows are no multiple of 32", false);
    if (weight.obstacle != nullptr && !right.experts)
      return add_matmul(op, weight, "goes through `" + op_name(weight.obstacle) + "` first, in every call",
                        false);
    if (right.layout == OperandLayout::blocks)
      return add_matmul(op, weight, "meets activations that are to stay floats", true);
    if (!right.is_exact)
      return add_matmul(op, weight, "is rounded to another type first, in every call", has_backward_pass());
    if (right.quantized)
      return add_matmul(op, weight, "is quantized along its rows, and the matmul does not sum along those",
                        has_backward_pass());
    if (!weight.parameter.getPacked())
      return add_matmul(op, weight, "is not read as one whole matrix, and so is not packed",
                        has_backward_pass());
    add_matmul(op, weight, "is packed for another shape or order of its axes", has_backward_pass());
  }

  void add_matmul(ContractOp op, FrozenWeight weight, const std::string& why, bool is_expected) {
    const std::string kind = weight.parameter.getFormat() ? "integer" : "packed";
    found_.push_back({line_in(launch_, op),
                      "a matmul misses the " + kind + " kernels, because its weight '" +
                          weight.parameter.getSymName().str() + "' " + why,
                      is_expected});
  }

  /// A copy from an input or into an output is what the entry is for, and does not count.
  void check_copy() {
    KernelOp kernel = kernel_of(launch_);
    if (!isa<YieldOp>(kernel.getBody()->front()) && (!only_reshapes(kernel) || is_alias(launch_, kernel)))
      return;
    const Value from = launch_.getOperand(0);
    const Value to = launch_.getResult(0);
    if (type_of(to).max_bytes() < large_state_bytes || place_of(from).getSpace() == "input" ||
        place_of(to).getSpace() == "output")
      return;
    const StringRef name =
        state_at(place_of(from)).empty() ? state_at(place_of(to)) : state_at(place_of(from));
    if (name.empty()) return;
    // The copy itself has no line. It is made for an update that follows it, or of a value that precedes it.
    const SmallVector<SourceLine> lines = lines_of(launch_.getLoc());
    std::optional<SourceLine> line = lines.empty() ? std::nullopt : std::optional(lines.back());
    if (auto user = to.use_empty() ? LaunchOp() : dyn_cast<LaunchOp>(*to.user_begin()))
      for (Operation& op : *kernel_of(user).getBody())
        if (works_in_place(&op)) line = line_in(user, &op);
    found_.push_back({line,
                      "every call copies all " + std::to_string(type_of(to).max_bytes()) +
                          " bytes of the state '" + name.str() + "'",
                      is_computed_whole(from)});
  }

  /// Gives the name of the entry's state that lies there, or nothing.
  StringRef state_at(PlaceAttr place) const {
    if (place.getSpace() != "state") return {};
    for (Operation& op : *launch_->getParentOfType<EntryOp>().getBody()) {
      if (auto read = dyn_cast<ReadOp>(op); read && place_of(read) == place) return read.getVariable();
      if (auto write = dyn_cast<WriteOp>(op); write && place_of(write.getValue()) == place)
        return write.getVariable();
    }
    return {};
  }

  LaunchOp launch_;
  const mlir::SymbolTable& symbols_;
  SmallVector<SlowPath, 0> found_;
};

} // namespace

SmallVector<SlowPath, 0> slow_paths_of(LaunchOp launch, const mlir::SymbolTable& symbols) {
  return SlowPathFinder(launch, symbols).find();
}

} // namespace fhc
