#include "tests/support/harness/arena_zones.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/waves.h"

namespace fh::test {
namespace {

/// The option's value is the zone's offset and its length.
constexpr llvm::StringLiteral zone_option = "guard_zone";
constexpr int64_t least_zone_bytes = 256;

} // namespace

void add_arena_zones(mlir::ModuleOp model) {
  mlir::Builder builder(model);
  llvm::SmallVector<mlir::Attribute> zones;
  int64_t end = 0;
  const auto add_buffer = [&](int64_t bytes) {
    const int64_t offset = end, zone = offset + bytes;
    end = llvm::alignToPowerOf2(zone + least_zone_bytes, FH_ALIGNMENT);
    zones.push_back(builder.getStrArrayAttr({zone_option, text(zone, ' ', end - zone).view()}));
    return offset;
  };
  add_buffer(0);

  for (fhc::EntryOp entry : model.getOps<fhc::EntryOp>()) {
    fhc::separate_buffers(entry);
    llvm::DenseMap<fhc::PlaceAttr, fhc::PlaceAttr> moved;
    entry.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* step) {
      if (!llvm::isa<fhc::LaunchOp, fhc::LoopOp>(step)) return;
      llvm::SmallVector<mlir::Attribute> places;
      for (const mlir::Value result : step->getResults()) {
        const fhc::PlaceAttr old = fhc::place_of(result);
        if (old.getSpace() == "arena" && !moved.contains(old))
          moved[old] = builder.getAttr<fhc::PlaceAttr>("arena", add_buffer(fhc::type_of(result).max_bytes()));
        places.push_back(moved.lookup_or(old, old));
      }
      step->setAttr("places", builder.getArrayAttr(places));
    });
  }
  // The kernels' workspace follows, and must lie past the zones of the other entries too.
  for (fhc::EntryOp entry : model.getOps<fhc::EntryOp>()) entry.setArenaBytes(end);
  fhc::attrs::options.set(model, builder.getArrayAttr(zones));
}

bool zones_are_intact(const fh_model& model, std::span<const std::byte> arena, std::byte pattern) {
  if (arena.empty()) return true; // a model that launches nothing
  return llvm::all_of(std::span(model.options, model.option_count), [&](const fh_setting& option) {
    if (option.name != zone_option) return true;
    const auto [offset, length] = llvm::StringRef(option.value).split(' ');
    return llvm::all_of(arena.subspan(std::stoll(offset.str()), std::stoll(length.str())),
                        [&](std::byte byte) { return byte == pattern; });
  });
}

} // namespace fh::test
