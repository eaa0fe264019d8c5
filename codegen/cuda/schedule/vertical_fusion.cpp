#include "codegen/cuda/schedule/vertical_fusion.h"

#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

/// Together with a matmul's tiles and a reduction's parts, this much fits any GPU's shared memory.
constexpr int64_t max_local_bytes = 24 << 10;

/// Counts the elements of a buffer's tile. Gives nothing unless they are adjacent, and every tile begins at a
/// multiple of 16 bytes.
std::optional<int64_t> adjacent_elements(const Partition& partition, PlaceAttr place, const fh::Type& type) {
  const Axes axes = partition.axes_of(place);
  const Shape tile = partition.tile_for(type.shape, axes);
  const Dim elements = element_count(tile);
  if (!elements.is_static()) return std::nullopt;
  if (!axes.empty() && (element_count(subshape(tile, 0, *llvm::max_element(axes))) != 1 ||
                        elements.value() * byte_width(type.dtype) % 16 != 0))
    return std::nullopt;
  return elements.value();
}

Partition partition_of(const Job& job, Partitioner& partitioner) {
  std::optional<Partition> partition = partitioner.try_partition(job);
  if (!partition)
    llvm::reportFatalInternalError("internal error in fhc: a job cannot be partitioned among blocks");
  return std::move(*partition);
}

} // namespace

VerticalFusion::VerticalFusion(const Job& job, Partitioner& partitioner)
    : job(job), partitioner(partitioner), partition(partition_of(job, partitioner)) {
  const bool is_loop = isa<LoopOp>(job.front());
  const auto is_inside = [&](Operation* user) { return is_loop || llvm::is_contained(job, user); };
  llvm::MapVector<PlaceAttr, Value> written;
  llvm::DenseSet<PlaceAttr> global;
  for (LaunchOp launch : launches_in(job)) {
    for (const auto [result, yielded] :
         llvm::zip(launch.getResults(), partitioner.kernel_of(launch).getYielded())) {
      written.try_emplace(place_of(result), result);
      if (llvm::isa_and_present<UpdateOp, UndefinedOp>(yielded.getDefiningOp()) ||
          !llvm::all_of(result.getUsers(), is_inside))
        global.insert(place_of(result));
    }
  }

  int64_t room = max_local_bytes;
  for (const auto& [place, result] : written) {
    if (global.contains(place)) continue;
    const std::optional<int64_t> elements = adjacent_elements(partition, place, type_of(result));
    const int64_t bytes = round_up(elements.value_or(0) * byte_width(type_of(result).dtype), 128);
    if (!elements || bytes > room) continue;
    room -= bytes;
    const bool is_carried =
        is_loop && llvm::is_contained(llvm::map_range(job.front()->getResults(), place_of), place);
    locals.insert({place, {type_of(result), *elements, is_carried}});
  }

  for (const LaunchOp launch : launches_in(job))
    for (const PlaceAttr place : places_touched_by(launch))
      if (const auto* local = locals.find(place); local == locals.end() || local->second.is_carried)
        tensors.insert(place);
}

std::string VerticalFusion::signature() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (Operation* outer : job) {
    outer->walk<mlir::WalkOrder::PreOrder>([&](Operation* step) {
      if (auto loop = dyn_cast<LoopOp>(step)) out << loop.getCountAttr() << loop.getIndexAttr() << '{';
      if (isa<YieldOp>(step)) out << '}';
      auto launch = dyn_cast<LaunchOp>(step);
      if (!launch) return;
      out << launch.getKernel();
      for (const PlaceAttr place : places_touched_by(launch))
        out << ' ' << llvm::find(tensors, place) - tensors.begin() << '/'
            << locals.find(place) - locals.begin();
      out << ';';
    });
  }
  return text;
}

SmallVector<fh::Symbol> VerticalFusion::sizes() const {
  SmallVector<fh::Symbol> needed;
  SmallVector<fh::Symbol> own;
  for (const LaunchOp launch : launches_in(job))
    for (const fh::Symbol& size : symbols_under(partitioner.kernel_of(launch)))
      collect_symbols(Dim(size), needed);
  job.front()->walk([&](LoopOp loop) {
    collect_symbols(loop.getCount(), needed);
    collect_symbols(loop.getIndex(), own);
  });
  llvm::erase_if(needed, [&](const fh::Symbol& size) { return llvm::is_contained(own, size); });
  return needed;
}

} // namespace fhc::cuda
