#include "compiler/ir/properties.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/source_lines.h"

#include <llvm/ADT/SetVector.h>

namespace fhc {

bool is_widening(Operation* op) {
  return isa<ConvertOp>(op) &&
         is_exact_conversion(type_of(op->getOperand(0)).dtype, type_of(op->getResult(0)).dtype);
}

bool runs_alone(Operation* op) {
  for (auto loop = op->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>())
    if (loop.getBatch()) return true;
  return false;
}

EntryOp base_entry_of(Operation* op) {
  auto entry = op->getParentOfType<EntryOp>();
  while (entry.isVariant()) entry = cast<EntryOp>(entry->getPrevNode());
  return entry;
}

bool is_batch_invariant(Operation* op) {
  const Role role = base_entry_of(op).getRole();
  return role == Role::next_token || role == Role::form_of_next;
}

SmallVector<Value> captures_of(Operation* op) {
  llvm::SetVector<Value> captures;
  // This looks at nothing around `op`, which may lie in a body that is still being built.
  llvm::DenseSet<mlir::Block*> inside;
  op->walk([&](mlir::Block* block) { inside.insert(block); });
  op->walk([&](Operation* inner) {
    for (Value operand : inner->getOperands())
      if (inner != op && !inside.contains(operand.getParentBlock())) captures.insert(operand);
  });
  return llvm::to_vector(captures);
}

SmallVector<Value> inputs_of(Operation* op) {
  SmallVector<Value> inputs(op->getOperands());
  inputs.append(captures_of(op));
  return inputs;
}

PlaceAttr place_of(Value tensor) {
  if (auto carried = dyn_cast<mlir::BlockArgument>(tensor))
    tensor = carried.getOwner()->getParentOp()->getResult(carried.getArgNumber());
  if (auto places = tensor.getDefiningOp()->getAttrOfType<mlir::ArrayAttr>("places"))
    return cast<PlaceAttr>(places[cast<mlir::OpResult>(tensor).getResultNumber()]);
  return tensor.getDefiningOp()->getAttrOfType<PlaceAttr>("place");
}

int64_t slot_stride(PlaceAttr place, ModuleOp module) {
  if (place.getSpace() != "state" || !attrs::slot_bytes.is_on(module)) return 0;
  const int64_t bytes = attrs::slot_bytes.of(module).getInt();
  const int64_t first = attrs::state_bytes.of(module).getInt() - (attrs::slots.of(module).getInt() * bytes);
  return place.getAt() >= first ? bytes : 0;
}

SmallVector<EntryOp> variants_of(EntryOp entry) {
  SmallVector<EntryOp> variants;
  for (auto next = llvm::dyn_cast_if_present<EntryOp>(entry->getNextNode()); next && next.isVariant();
       next = llvm::dyn_cast_if_present<EntryOp>(next->getNextNode()))
    variants.push_back(next);
  variants.push_back(entry);
  return variants;
}

bool only_reshapes(KernelOp kernel) {
  return llvm::hasSingleElement(kernel.getBody()->without_terminator()) &&
         isa<ReshapeOp>(kernel.getBody()->front());
}

bool is_alias(LaunchOp launch, KernelOp kernel) {
  return only_reshapes(kernel) && place_of(launch.getOperand(0)) == place_of(launch.getResult(0));
}

SmallVector<KernelOp> kernels_of(ModuleOp module, function_ref<bool(EntryOp)> is_chosen) {
  llvm::DenseSet<StringRef> launched;
  for (const EntryOp entry : module.getOps<EntryOp>())
    if (is_chosen(entry)) entry->walk([&](LaunchOp launch) { launched.insert(launch.getKernel()); });
  return llvm::filter_to_vector(module.getOps<KernelOp>(), [&](KernelOp kernel) {
    return launched.contains(kernel.getSymName()) && !only_reserves(kernel);
  });
}

std::string op_name(Operation* op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? std::string(info(map.getFunction()).name) : op->getName().stripDialect().str();
}

std::string source_line(mlir::Location location) {
  auto line = location->findInstanceOf<mlir::FileLineColLoc>();
  return line ? SourceLine{line.getFilename().getValue(), line.getLine()}.as_prefix() : "";
}

StringRef option_of(ModuleOp module, StringRef key) {
  if (!attrs::options.is_on(module)) return {};
  for (const auto option : attrs::options.of(module).getAsRange<mlir::ArrayAttr>())
    if (option.size() > 1 && cast<mlir::StringAttr>(option[0]) == key)
      return cast<mlir::StringAttr>(option[1]);
  return {};
}

EntryOp entry_with(Role role, ModuleOp module) {
  for (EntryOp entry : module.getOps<EntryOp>())
    if (entry.getRole() == role) return entry;
  return {};
}

llvm::DenseSet<mlir::StringAttr> trained_parameters(ModuleOp module) {
  llvm::DenseSet<mlir::StringAttr> written;
  module.walk([&](WriteOp write) { written.insert(write.getVariableAttr().getAttr()); });
  for (StateOp state : module.getOps<StateOp>()) written.erase(state.getSymNameAttr());
  return written;
}

bool is_exact_conversion(DType from, DType to) {
  if (from == to || from == DType::boolean) return true;
  return byte_width(to) > byte_width(from) && (is_float(to) || !is_float(from));
}

mlir::Attribute splat_of(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>()) value = broadcast.getInput();
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? constant.getValue() : mlir::Attribute();
}

Shape extents(const Shape& shape, const Axes& axes) {
  Shape result;
  for (const int64_t axis : axes) result.push_back(shape[axis]);
  return result;
}

Axes inverse_permutation(ArrayRef<int64_t> permutation) {
  Axes inverse = to_axes(permutation);
  for (const auto [place, axis] : llvm::enumerate(permutation)) inverse[axis] = static_cast<int64_t>(place);
  return inverse;
}

Axes long_axes(const Shape& shape, int64_t begin, int64_t end) {
  Axes axes;
  for (int64_t axis = begin; axis < end; ++axis)
    if (shape[axis] != 1) axes.push_back(axis);
  return axes;
}

SmallVector<AxisGroup> axis_groups(const Shape& from, const Shape& to) {
  const Axes before = long_axes(from, 0, std::ssize(from));
  const Axes after = long_axes(to, 0, std::ssize(to));
  if (element_count(from) == 0) return {{before, after}};

  SmallVector<AxisGroup> groups;
  AxisGroup open;
  const int64_t* next = after.begin();
  for (const int64_t axis : before) {
    open.from.push_back(axis);
    const Dim count = element_count(extents(from, open.from));
    for (const int64_t* end = next + 1; end <= after.end(); ++end) {
      if (element_count(extents(to, {next, end})) != count) continue;
      groups.push_back({std::exchange(open.from, {}), {next, end}});
      next = end;
      break;
    }
  }
  return groups;
}

void collect_symbols(const Dim& dim, SmallVector<fh::Symbol>& symbols) {
  for (const Dim::Term& term : dim.terms())
    for (const Dim::Factor& factor : term.factors) {
      const int64_t place = place_among(symbols, factor.symbol.name.view());
      if (place == std::ssize(symbols)) symbols.push_back(factor.symbol);
      symbols[place].min = std::min(symbols[place].min, factor.symbol.min);
      symbols[place].max = std::max(symbols[place].max, factor.symbol.max);
    }
}

int64_t place_among(ArrayRef<fh::Symbol> sizes, StringRef name) {
  const auto is_named = [&](const fh::Symbol& size) { return StringRef(size.name.view()) == name; };
  return llvm::find_if(sizes, is_named) - sizes.begin();
}

SmallVector<fh::Symbol> symbols_under(Operation* root) {
  SmallVector<fh::Symbol> symbols;
  mlir::AttrTypeWalker walker;
  walker.addWalk([&](DimAttr dim) { collect_symbols(dim.getValue(), symbols); });
  walker.addWalk([&](TensorType type) {
    for (const Dim& extent : type.getValue().shape) collect_symbols(extent, symbols);
  });
  root->walk([&](Operation* op) {
    for (const mlir::Type type : op->getOperandTypes()) walker.walk(type);
    for (const mlir::Type type : op->getResultTypes()) walker.walk(type);
    walker.walk(op->getAttrDictionary());
  });
  return symbols;
}

} // namespace fhc
