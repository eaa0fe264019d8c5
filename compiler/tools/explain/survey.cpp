// Reads a fused and planned entry, with the reasons that the passes have left on its launches.
#include "compiler/analysis/operands.h"
#include "compiler/analysis/slow_paths.h"
#include "compiler/analysis/work.h"
#include "compiler/ir/properties.h"
#include "compiler/tools/explain/estimates.h"
#include "compiler/tools/explain/report.h"

namespace fhc::explanation {
namespace {

constexpr size_t max_run_length = 1024;

std::string type_text(Value value) { return std::string(type_of(value).spelling(false).view()); }

std::string list_ops(KernelOp kernel) {
  llvm::MapVector<StringRef, int> counts;
  for (Operation& op : kernel.getBody()->without_terminator()) {
    if (is_view(&op) || op.getNumOperands() == 0) continue;
    auto map = dyn_cast<MapOp>(op);
    ++counts[map ? StringRef(info(map.getFunction()).name) : op.getName().stripDialect()];
  }
  SmallVector<std::string> items;
  for (const auto& [name, count] : counts)
    items.push_back((count > 1 ? std::to_string(count) + " " : "") + name.str());
  return llvm::join(items, ", ");
}

std::vector<std::string> list_storage(KernelOp kernel) {
  std::vector<std::string> items;
  const auto add = [&](const std::string& role, const OperandStorage& storage) {
    const std::string item = role + ": " + describe_storage(storage);
    if (!llvm::is_contained(items, item)) items.push_back(item);
  };
  for (ContractOp op : kernel.getOps<ContractOp>()) add("right operand", right_storage_of(op));
  for (AttentionOp op : kernel.getOps<AttentionOp>()) {
    add("keys", storage_of(op.getKeys()));
    add("values", storage_of(op.getValues()));
    if (op.getSinks()) add("sinks", storage_of(op.getSinks()));
    if (mlir::Block* modifier = op.getModifier()) {
      const auto names =
          llvm::map_range(modifier->without_terminator(), [](Operation& inner) { return op_name(&inner); });
      items.push_back("scores: modified by " + llvm::join(llvm::to_vector(names), ", "));
    }
  }
  for (Hero op : kernel.getOps<Hero>())
    if (const std::string item = "compute type: " + stringifyCompute(op.getCompute()).str();
        op.getCompute() != Compute::full && !llvm::is_contained(items, item))
      items.push_back(item);
  return items;
}

std::string list_grids(const cuda::Program& gpu, LaunchOp launch) {
  Operation* step = launch;
  while (!gpu.waves.contains(step->getBlock())) step = step->getParentOp();
  SmallVector<std::string> grids;
  for (const cuda::Program::LaunchedWave& wave : gpu.waves.at(step->getBlock())) {
    for (const cuda::Program::Launch& one : wave.launches) {
      const auto* range =
          llvm::find_if(one.ranges, [&](const auto& any) { return llvm::is_contained(any.job, step); });
      if (range == one.ranges.end()) continue;
      const cuda::Program::Function& function = gpu.functions[one.function];
      grids.push_back(
          std::to_string(range->blocks) + " blocks of " + std::to_string(function.threads) + " threads" +
          (function.shared_bytes > 0 ? " with " + std::to_string(function.shared_bytes) + " shared bytes"
                                     : ""));
    }
  }
  return llvm::join(grids, ", then ");
}

/// Folds repeated layers. From each step on it takes the repetition that covers the most steps, and among
/// equals the one with the shortest period.
std::vector<Run> find_runs(ArrayRef<Step> steps) {
  const auto is_like = [](const Step& a, const Step& b) {
    return a.kernel == b.kernel && a.lines == b.lines && a.iterations == b.iterations;
  };
  std::vector<Run> runs;
  for (size_t first = 0; first < steps.size(); first += runs.back().length * runs.back().times) {
    Run best{first, 1, 1};
    for (size_t length = 1; length <= max_run_length && first + (2 * length) <= steps.size(); ++length) {
      size_t end = first + length;
      while (end < steps.size() && is_like(steps[end], steps[end - length])) ++end;
      const size_t times = (end - first) / length;
      if (times > 1 && times * length > best.times * best.length) best = {first, length, times};
    }
    runs.push_back(best);
  }
  return runs;
}

class Surveyor {
public:
  Surveyor(EntryOp op, const Sizes& sizes, const cuda::Program* gpu)
      : op_(op), symbols_(op->getParentOp()), gpu_(gpu), entry_{.name = op.getName().str(), .sizes = sizes} {
    for (InputOp input : op.getOps<InputOp>()) names_[place_of(input)] = input.getName();
    for (ReadOp read : op.getOps<ReadOp>()) names_[place_of(read)] = read.getVariable();
    for (OutputOp output : op.getOps<OutputOp>()) names_[place_of(output.getValue())] = output.getName();
    for (WriteOp write : op.getOps<WriteOp>()) names_[place_of(write.getValue())] = write.getVariable();
  }

  Entry run() && {
    entry_.variant = op_.getCondition();
    entry_.arenas["arena"].bytes = op_.getArenaBytesAttr().getInt();
    if (gpu_ != nullptr) {
      estimates_ = estimate(op_, *gpu_, [&](const Dim& dim) { return evaluate(dim, entry_.sizes); });
      entry_.launches = estimates_.launches;
      entry_.estimated_seconds = estimates_.seconds;
    }
    add_block(*op_.getBody(), 1);
    entry_.runs = find_runs(entry_.steps);
    for (auto& [space, arena] : entry_.arenas) find_peak(arena);
    return std::move(entry_);
  }

private:
  void add_block(mlir::Block& block, int64_t iterations) {
    for (Operation& op : block) {
      if (auto loop = dyn_cast<LoopOp>(op)) add_loop(loop, iterations);
      if (auto launch = dyn_cast<LaunchOp>(op)) add_launch(launch, iterations);
    }
  }

  void add_loop(LoopOp loop, int64_t iterations) {
    for (const auto [first, carried] : llvm::zip(loop.getInputs(), loop.getBody()->getArguments()))
      pass_on(first, carried);
    add_block(*loop.getBody(), iterations * evaluate(loop.getCount(), entry_.sizes));
    for (const auto [last, result] : llvm::zip(loop.getYielded(), loop.getResults())) pass_on(last, result);
    // Each iteration reads the loop's inputs again, so they live until its last step.
    for (const Value operand : loop.getInputs()) keep_alive(operand);
  }

  void pass_on(Value from, Value to) {
    if (const auto found = producers_.find(from); found != producers_.end())
      producers_[to] = size_t{found->second};
  }

  /// The latest buffer at the value's place is the value's, since a place is not given away while it is live.
  Buffer* buffer_of(Value value) {
    const auto found = latest_buffers_.find(place_of(value));
    if (found == latest_buffers_.end()) return nullptr;
    return &entry_.arenas[found->first.getSpace().str()].buffers[found->second];
  }

  void keep_alive(Value value) {
    if (Buffer* buffer = buffer_of(value)) buffer->last = entry_.steps.size() - 1;
  }

  Access access(Value value) const {
    const PlaceAttr place = place_of(value);
    const bool is_callers = place.getSpace() == "input" || place.getSpace() == "output";
    return {type_text(value), place.getSpace().str(), names_.lookup(place).str(),
            is_callers ? 0 : place.getAt()};
  }

  void add_launch(LaunchOp launch, int64_t iterations) {
    auto kernel = symbols_.lookup<KernelOp>(launch.getKernel());
    if (is_alias(launch, kernel)) return pass_on(launch.getOperand(0), launch.getResult(0));
    const Work work = work_of(kernel);
    const auto size_of = [&](const Dim& dim) { return evaluate(dim, entry_.sizes); };
    Step& step = entry_.steps.emplace_back(Step{.kernel = launch.getKernel().str(),
                                                .label = label_of(kernel),
                                                .lines = lines_of(launch.getLoc()),
                                                .ops = list_ops(kernel),
                                                .float_operations = work.float_operations.at(size_of),
                                                .int8_operations = work.int8_operations.at(size_of),
                                                .bytes = work.bytes.at(size_of),
                                                .iterations = iterations,
                                                .note = launch.getNote().value_or("").str(),
                                                .grids = gpu_ != nullptr ? list_grids(*gpu_, launch) : ""});
    step.storage = list_storage(kernel);
    for (const SlowPath& slow : slow_paths_of(launch, symbols_)) step.slow_paths.push_back(slow.text);
    if (gpu_ != nullptr) step.estimated_seconds = estimates_.kernel_seconds.lookup(launch);
    for (const auto [number, operand] : llvm::enumerate(launch.getOperands())) {
      Access& read = step.reads.emplace_back(access(operand));
      keep_alive(operand);
      if (!producers_.contains(operand)) continue;
      read.producer = producers_[operand];
      if (const mlir::ArrayAttr reasons = launch.getWhyApartAttr())
        read.why_apart = cast<mlir::StringAttr>(reasons[number]).getValue();
    }
    for (const Value result : launch.getResults()) step.writes.push_back(add_result(launch, result));
  }

  Access add_result(LaunchOp launch, Value result) {
    const size_t step = producers_[result] = entry_.steps.size() - 1;
    const auto lies_there = [&](Value value) { return place_of(value) == place_of(result); };
    Access write = access(result);
    write.in_place = llvm::any_of(launch.getOperands(), lies_there);
    if (auto loop = launch->getParentOfType<LoopOp>())
      write.in_place |= llvm::any_of(loop.getResults(), lies_there);
    if (names_.contains(place_of(result))) return write;
    if (Buffer* buffer = write.in_place ? buffer_of(result) : nullptr) {
      ++buffer->updates;
      buffer->last = step;
    } else {
      Arena& arena = entry_.arenas[write.space];
      arena.bytes = std::max(arena.bytes, write.offset + type_of(result).max_bytes());
      latest_buffers_[place_of(result)] = arena.buffers.size();
      arena.buffers.push_back({write.type, write.offset, type_of(result).max_bytes(), step, step});
    }
    return write;
  }

  void find_peak(Arena& arena) const {
    std::vector<int64_t> changes(entry_.steps.size() + 1);
    for (const Buffer& buffer : arena.buffers) {
      changes[buffer.first] += buffer.bytes;
      changes[buffer.last + 1] -= buffer.bytes;
    }
    int64_t live = 0;
    for (const auto [step, change] : llvm::enumerate(changes)) {
      live += change;
      if (live > arena.peak_bytes) std::tie(arena.peak_bytes, arena.peak_step) = std::pair(live, step);
    }
  }

  EntryOp op_;
  mlir::SymbolTable symbols_;
  const cuda::Program* gpu_;
  Entry entry_;
  Estimates estimates_;
  DenseMap<PlaceAttr, StringRef> names_;
  DenseMap<Value, size_t> producers_;
  DenseMap<PlaceAttr, size_t> latest_buffers_;
};

} // namespace

Entry survey(EntryOp entry, const Sizes& sizes, const cuda::Program* gpu) {
  return Surveyor(entry, sizes, gpu).run();
}

} // namespace fhc::explanation
