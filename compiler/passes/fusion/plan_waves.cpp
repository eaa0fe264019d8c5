// Schedules a GPU's launches into waves. A launch that depends on the one before it costs some 3 us, more
// than most kernels of a small model take, and few of those fill the GPU. So this pass regroups the launches
// that `plan_memory` has left:
//
// - A loop whose kernels have a common partition becomes persistent: one launch runs all its iterations.
// - In a step of training, small dependent kernels with a common partition are fused vertically.
// - Independent jobs share a wave, and are fused horizontally.
//
// For example, in the backward pass of two small layers, the matmuls for the activations' gradients become
// one vertical fusion, and the matmuls for both weights' gradients share the next wave.
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/waves.h"
#include "compiler/passes/passes.h"

#include <map>

namespace fhc {
namespace {

/// Each vertical fusion has its own copy of its kernels' code, so long ones would compile equal kernels again
/// and again.
constexpr int64_t max_fused_kernels = 16;

struct Node {
  Job job;
  llvm::SetVector<size_t> after = {}; ///< The node must follow these.
  int64_t wave = 0;
  bool is_awaited = false;
};

/// A dependence graph, in topological order.
using Graph = SmallVector<Node, 0>;

Graph graph_of(ArrayRef<Job> jobs) {
  struct Accesses {
    SmallVector<size_t, 1> writer;
    SmallVector<size_t> readers; ///< These have read the buffer since it was last written.
  };
  DenseMap<PlaceAttr, Accesses> buffers;
  Graph graph;
  for (const auto [number, job] : llvm::enumerate(jobs)) {
    Node node{job};
    for (Operation* step : job) {
      for (const Value operand : step->getOperands()) {
        Accesses& buffer = buffers[place_of(operand)];
        node.after.insert_range(buffer.writer);
        buffer.readers.push_back(number);
      }
      for (const Value result : step->getResults()) {
        const Accesses old = std::exchange(buffers[place_of(result)], {{number}, {}});
        node.after.insert_range(old.writer);
        node.after.insert_range(old.readers);
      }
    }
    node.after.remove(number);
    for (const size_t earlier : node.after) graph[earlier].is_awaited = true;
    graph.push_back(std::move(node));
  }
  return graph;
}

/// Tells whether the job leaves much less in the arena than it may free there, as a weight's gradient does.
bool shrinks(const Job& job, const llvm::DenseSet<Value>& kept) {
  const auto bytes = [](Value x) { return place_of(x).getSpace() == "arena" ? type_of(x).max_bytes() : 0; };
  const auto is_inside = [&](Operation* op) { return llvm::is_contained(job, op); };
  int64_t read = 0;
  int64_t left = 0;
  for (Operation* step : job) {
    for (const Value operand : step->getOperands())
      if (!is_inside(operand.getDefiningOp()) && !kept.contains(operand)) read += bytes(operand);
    for (const Value result : step->getResults())
      if (!llvm::all_of(result.getUsers(), is_inside)) left += bytes(result);
  }
  return 2 * left <= read;
}

/// Assigns the jobs to as few waves as possible. A job with slack runs early if it shrinks its data, and
/// otherwise late, which keeps the arena small.
void schedule(Graph& graph) {
  const auto earliest = [&](const Node& node) {
    int64_t wave = 0;
    for (const size_t earlier : node.after) wave = std::max(wave, graph[earlier].wave + 1);
    return wave;
  };
  int64_t last = 0;
  for (Node& node : graph) last = std::max(last, node.wave = earliest(node));
  // These live until the last wave anyway, as gradients do for the optimizer.
  llvm::DenseSet<Value> kept;
  for (Node& node : graph)
    if (std::exchange(node.wave, last) == last) kept.insert_range(node.job.back()->getOperands());
  for (const Node& node : llvm::reverse(graph))
    for (const size_t earlier : node.after)
      graph[earlier].wave = std::min(graph[earlier].wave, node.wave - 1);
  for (Node& node : graph)
    if (shrinks(node.job, kept)) node.wave = earliest(node);
}

/// Forms vertical fusions greedily. Each step, in order, joins the fusions that it would otherwise have to
/// wait for, if that is faster than a wave of its own.
class VerticalFuser {
public:
  VerticalFuser(const Graph& steps, JobCosts& costs) : steps_(steps), costs_(costs) {
    for (const Node& step : steps) add(step);
  }

  /// Gives the jobs in topological order.
  SmallVector<Job> jobs() const {
    std::multimap<int64_t, Job> by_level;
    for (const Fusion& fusion : fusions_)
      if (!fusion.members.empty()) by_level.emplace(fusion.level, job_of(fusion.members));
    return llvm::to_vector(llvm::make_second_range(by_level));
  }

private:
  struct Fusion {
    SmallVector<size_t> members;
    int64_t level; ///< The longest path to this fusion has this many others.
    double cycles; ///< This leaves out the launch's latency.
  };

  Job job_of(ArrayRef<size_t> members) const {
    return llvm::map_to_vector<1>(members, [&](size_t member) { return steps_[member].job.front(); });
  }

  /// Gives the cycles of the fusion of `members`, if that is faster than giving the last of them a wave of
  /// its own.
  std::optional<double> cycles_if_faster(ArrayRef<size_t> members, ArrayRef<size_t> awaited) {
    const Node& step = steps_[members.back()];
    const Job job = job_of(members);
    // A step that nothing awaits costs nothing in the last wave. Fusing a step that was scheduled much later
    // would keep its results in memory for longer.
    if (awaited.empty() || !step.is_awaited || std::ssize(job) > max_fused_kernels ||
        !llvm::all_of(job, llvm::IsaPred<LaunchOp>) ||
        step.wave - steps_[members.drop_back().back()].wave > max_fused_kernels)
      return std::nullopt;
    double apart = costs_.launched(step.job);
    for (const size_t fusion : awaited) apart += fusions_[fusion].cycles;
    const double cycles = costs_.fused(job);
    return cycles < apart ? std::optional(cycles) : std::nullopt;
  }

  void add(const Node& step) {
    int64_t level = -1;
    for (const size_t earlier : step.after) level = std::max(level, fusions_[home_[earlier]].level);
    llvm::SetVector<size_t> awaited;
    SmallVector<size_t> members = {home_.size()};
    for (const size_t earlier : step.after)
      if (fusions_[home_[earlier]].level == level && awaited.insert(home_[earlier]))
        members.append(fusions_[home_[earlier]].members);
    llvm::sort(members);

    if (const std::optional<double> cycles = cycles_if_faster(members, awaited.getArrayRef())) {
      for (const size_t fusion : awaited) fusions_[fusion].members.clear();
      fusions_.push_back({members, level, *cycles});
    } else {
      fusions_.push_back({{home_.size()}, level + 1, costs_.launched(step.job) - JobCosts::launch_cycles});
    }
    home_.emplace_back();
    for (const size_t member : fusions_.back().members) home_[member] = fusions_.size() - 1;
  }

  const Graph& steps_;
  JobCosts& costs_;
  SmallVector<Fusion, 0> fusions_;
  SmallVector<size_t> home_; ///< This gives the fusion of each step so far.
};

void plan_block(mlir::Block& block, JobCosts& costs, bool fuses_vertically) {
  mlir::Builder builder(block.getParentOp());
  for (LoopOp loop : block.getOps<LoopOp>()) {
    if (!loop.getFirstSequence() && costs.fused({loop}) < costs.launched({loop}))
      attrs::persistent.mark(loop);
    else
      plan_block(*loop.getBody(), costs, fuses_vertically);
  }

  Graph graph = graph_of(
      llvm::map_to_vector(launch_waves_of(block), [](const LaunchWave& one) { return one.front(); }));
  schedule(graph);
  if (fuses_vertically) {
    graph = graph_of(VerticalFuser(graph, costs).jobs());
    schedule(graph);
  }

  std::multimap<int64_t, Job> by_wave;
  for (const Node& node : graph) by_wave.emplace(node.wave, node.job);
  const auto end = llvm::find_if(block, [](Operation& op) { return is_exit(&op); });
  for (const auto& [wave, job] : by_wave) {
    for (Operation* step : job) {
      step->moveBefore(&block, end);
      attrs::wave.set(step, builder.getI64IntegerAttr(wave));
      if (step != job.front()) attrs::fused_with_previous.mark(step);
    }
  }
}

} // namespace

void plan_waves(ModuleOp module) {
  JobCosts costs(module);
  for (EntryOp entry : module.getOps<EntryOp>()) {
    if (entry.getPacker()) continue;
    separate_buffers(entry);
    plan_block(*entry.getBody(), costs, entry.getDifferentiated());
    pack_buffers(entry);
  }
}

} // namespace fhc
