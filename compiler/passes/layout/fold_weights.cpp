// Constant folding of weights: what depends only on frozen parameters is computed once, as they are packed.
//
//     contract(x, concat(read @q, read @k))    becomes    contract(x, read @"(folded) q")
//
// The new parameter's packer holds the ops that are cut out. It takes its sources as they are stored, so
// weights that were packed without the fold, or with another one, can be folded as they are opened. A result
// is then packed like any other parameter.
#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/packers.h"
#include "compiler/passes/passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>
#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

/// The folds of a source may together have this many times its elements. More, as for a weight plus a mask,
/// would take longer to fetch than to compute.
constexpr double max_growth = 2;
/// Each fold computes all that lies behind it, so the steps of a chain would take quadratic time. An op
/// therefore goes into no more folds than this.
constexpr int max_copies = 4;

/// Goes back through the ops that `is_skipped` picks, each of which has one operand.
Value before(Value value, function_ref<bool(Operation*)> is_skipped) {
  while (is_skipped(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Lists the ops that a value is made of, with operands before their users. Gives none if one is barred.
SmallVector<Operation*> ops_behind(Value root, function_ref<bool(Operation*)> is_barred) {
  SmallVector<Operation*> order;
  llvm::DenseSet<Operation*> seen = {root.getDefiningOp()};
  SmallVector<std::pair<Operation*, unsigned>> path = {{root.getDefiningOp(), 0}};
  while (!path.empty()) {
    auto& [op, next] = path.back();
    if (is_barred(op)) return {};
    if (next == op->getNumOperands())
      order.push_back(path.pop_back_val().first);
    else if (Operation* operand = op->getOperand(next++).getDefiningOp(); seen.insert(operand).second)
      path.emplace_back(operand, 0);
  }
  return order;
}

/// Gives the narrowest type that is known to hold the last op's result, so that a concat of 16-bit weights
/// stays as small as they are.
DType narrowest_type(ArrayRef<Operation*> ops) {
  DenseMap<Value, DType> types;
  for (Operation* op : ops) {
    const auto of_operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return types.at(x); });
    const bool only_moves = is_view(op) || isa<ConcatOp>(op) || is_widening(op);
    const bool keeps_type = only_moves && llvm::all_equal(of_operands) && is_float(of_operands[0]);
    types[op->getResult(0)] = keeps_type ? of_operands[0] : type_of(op->getResult(0)).dtype;
  }
  return types.at(ops.back()->getResult(0));
}

llvm::DenseSet<StringRef> variables_read(ModuleOp module) {
  llvm::DenseSet<StringRef> names;
  module.walk([&](ReadOp op) { names.insert(op.getVariable()); });
  return names;
}

class Folder {
public:
  Folder(ModuleOp module, int64_t panel_width)
      : module_(module), symbols_(module), trained_(trained_parameters(module)), panel_width_(panel_width) {}

  void fold(EntryOp entry) {
    frozen_.clear();
    copies_.clear();
    multiplier_of_.clear();
    SmallVector<mlir::OpOperand*> uses;
    entry.walk([&](Operation* op) {
      if (note_if_frozen(op)) return;
      if (auto contract = dyn_cast<ContractOp>(op)) {
        multiplier_of_[&contract.getRhsMutable()] = contract;
        if (GatherOp experts = experts_of(contract))
          multiplier_of_.try_emplace(&experts.getInputMutable(), contract);
      }
      for (mlir::OpOperand& operand : op->getOpOperands()) uses.push_back(&operand);
    });

    // The roots are all chosen before any is replaced, since one may lie behind another.
    llvm::SetVector<Value> pending;
    for (mlir::OpOperand* use : uses)
      if (frozen_.lookup(use->get())) pending.insert(root_for(*use));
    SmallVector<std::pair<Value, ParameterOp>> folds;
    for (size_t i = 0; i < pending.size(); ++i) {
      const Value root = pending[i];
      if (!root) continue;
      if (const ParameterOp parameter = try_to_fold(root))
        folds.emplace_back(root, parameter);
      else
        for (const Value operand : root.getDefiningOp()->getOperands())
          if (frozen_.lookup(operand)) pending.insert(computed_part(operand));
    }

    OpBuilder builder = OpBuilder::atBlockBegin(entry.getBody());
    for (auto [root, parameter] : folds) {
      const Value read =
          ReadOp::create(builder, root.getLoc(), parameter.getType(), parameter.getSymName(), PlaceAttr());
      root.replaceAllUsesWith(GraphBuilder(builder, root.getLoc()).convert(read, type_of(root).dtype));
    }
  }

  /// Weights that keep their sources can be folded again after an edit, so the sources are dropped only to
  /// save over a tenth of the weights. A model that trains keeps them in any case, for its checkpoints.
  void drop_unread_sources() {
    if (!trained_.empty()) return;
    const llvm::DenseSet<StringRef> read = variables_read(module_);
    const auto unread = llvm::filter_to_vector(
        llvm::make_first_range(growth_), [&](ParameterOp op) { return !read.contains(op.getSymName()); });
    const auto bytes_of = [](auto&& parameters) {
      int64_t bytes = 0;
      for (ParameterOp op : parameters) bytes += type_of(op.getStoredType()).max_bytes();
      return bytes;
    };
    if (10 * bytes_of(unread) <= bytes_of(declared_parameters(module_))) return;
    for (ParameterOp source : unread) source.setDropped(true);
  }

private:
  ParameterOp parameter_of(ReadOp read) const { return symbols_.lookup<ParameterOp>(read.getVariable()); }

  /// Quantized matrices are left as they are, since their values take many times their bytes.
  bool note_if_frozen(Operation* op) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      ParameterOp parameter = parameter_of(read);
      return parameter && !parameter.getFormat() && !trained_.contains(parameter.getSymNameAttr()) &&
             frozen_.try_emplace(read, true).second;
    }
    const auto is_frozen = [&](Value operand) { return frozen_.contains(operand); };
    if (op->getNumResults() != 1 || op->getNumRegions() != 0 || !mlir::isPure(op) ||
        isa<DequantizeOp, InterleaveOp>(op) || !llvm::all_of(op->getOperands(), is_frozen) ||
        !symbols_under(op).empty())
      return false;
    const bool has_weight =
        llvm::any_of(op->getOperands(), [&](Value operand) { return frozen_.at(operand); });
    return frozen_.try_emplace(op->getResult(0), has_weight).second;
  }

  /// Views and widenings cost a reader nothing. Gives what lies behind them, or null if that is stored
  /// already.
  static Value computed_part(Value value) {
    value = before(value, [](Operation* op) { return is_view(op) || is_widening(op); });
    return value.getDefiningOp<ReadOp>() ? Value() : value;
  }

  /// Gives the view by which the use reads with a stride, as a depthwise convolution does its filters, or
  /// null. Each call would otherwise gather those elements, or store them anew if it repeats them.
  static Value strided_source(mlir::OpOperand& use) {
    Value read = use.get();
    if (auto broadcast = read.getDefiningOp<BroadcastOp>())
      read = broadcast.getInput();
    else if (!isa<BroadcastOp, MapOp>(use.getOwner()))
      return {};
    const Value source = before(read, [](Operation* op) { return isa<ReshapeOp>(op) || is_widening(op); });
    Operation* view = source.getDefiningOp();
    return isa<TransposeOp, SliceOp>(view) && is_strided_view(view) ? source : Value();
  }

  /// A matmul wants its right operand as one whole matrix, or as a packed batch of them. For it, slices and
  /// the like are folded too.
  Value root_for(mlir::OpOperand& use) const {
    const Value computed = computed_part(use.get());
    ContractOp contract = multiplier_of_.lookup(&use);
    if (!contract) return computed ? computed : strided_source(use);
    const OperandStorage right = right_storage_of(contract);
    const bool is_plain_batch = type_of(use.get()).rank() > 2 && !right.is_packed() && right.is_whole() &&
                                fills_panels(type_of(contract.getRhs()), right, panel_width_);
    if (!computed && !is_plain_batch && llvm::none_of(right.views, llvm::IsaPred<SliceOp>)) return {};
    return before(use.get(), [](Operation* op) {
      return isa<BroadcastOp, BarrierOp>(op) || swaps_last_axes(op) || is_widening(op);
    });
  }

  /// Gives null if the root is better computed in each call.
  ParameterOp try_to_fold(Value root) {
    const auto ops = ops_behind(root, [&](Operation* op) { return copies_.lookup(op) >= max_copies; });
    if (ops.empty()) {
      copies_[root.getDefiningOp()] = max_copies;
      return {};
    }
    SmallVector<ParameterOp> sources;
    double source_elements = 0;
    for (Operation* op : ops)
      if (auto read = dyn_cast<ReadOp>(op)) {
        sources.push_back(parameter_of(read));
        source_elements += element_count(shape_of(read)).value();
      }
    const double growth = element_count(shape_of(root)).value() / source_elements;
    if (growth == 0 || source_elements == 0 || growth > max_growth) return {};

    const ParameterOp folded = parameter_for(packer_for(ops), sources, growth);
    for (Operation* op : ops)
      if (folded && frozen_.at(op->getResult(0)) && !isa<ReadOp>(op) && !is_view(op) && !is_widening(op))
        ++copies_[op];
    return folded;
  }

  /// Gives an entry that computes the last op's result. Its name is a hash of its ops, which equal folds
  /// share.
  EntryOp packer_for(ArrayRef<Operation*> ops) {
    const mlir::Location location = ops.back()->getLoc();
    OpBuilder builder = begin_entry(module_, location, "");
    GraphBuilder graph(builder, location);
    mlir::IRMapping copies;
    int64_t inputs = 0;
    for (Operation* op : ops) {
      const Value result = op->getResult(0);
      if (isa<ReadOp>(op)) {
        copies.map(result, graph.create<InputOp>(type_of(result), std::to_string(inputs++), PlaceAttr()));
        continue;
      }
      const Value copy = builder.clone(*op, copies)->getResult(0);
      // The machine that packs may have panels of another width, so its matmuls must not see these.
      if (isa<UnpackOp>(op)) copies.map(result, graph.create<BarrierOp>(type_of(copy), copy));
    }
    OutputOp::create(builder, location, "packed",
                     graph.convert(copies.lookup(ops.back()->getResult(0)), narrowest_type(ops)));

    auto packer = cast<EntryOp>(builder.getBlock()->getParentOp());
    std::string text;
    llvm::raw_string_ostream out(text);
    packer->print(out, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
    packer.setName("fold " + llvm::utohexstr(llvm::xxh3_64bits(text)));
    packer.setPacker(true);
    const auto [known, is_new] = packers_.try_emplace(packer.getNameAttr(), packer);
    if (!is_new) packer.erase();
    return known->second;
  }

  /// Gives the parameter of an equal fold, or a new one, or null if a source has grown too much for that.
  ParameterOp parameter_for(EntryOp packer, ArrayRef<ParameterOp> sources, double growth) {
    OpBuilder builder(module_.getContext());
    const mlir::ArrayAttr names =
        builder.getArrayAttr(llvm::map_to_vector(sources, [](ParameterOp op) -> mlir::Attribute {
          return mlir::FlatSymbolRefAttr::get(op.getSymNameAttr());
        }));
    ParameterOp& folded = folded_[{packer.getNameAttr(), names}];
    if (folded ||
        llvm::any_of(sources, [&](ParameterOp op) { return growth_.lookup(op) + growth > max_growth; }))
      return folded;
    for (const ParameterOp source : sources) growth_[source] += growth;

    const std::string name = "(folded) " + ParameterOp(sources.front()).getSymName().str();
    const TensorType type = cast<OutputOp>(packer.getBody()->back()).getValue().getType();
    folded = ParameterOp::create(builder, packer.getLoc(), mlir::TypeRange(), mlir::ValueRange(),
                                 {builder.getNamedAttr("sym_name", builder.getStringAttr(name)),
                                  builder.getNamedAttr("type", mlir::TypeAttr::get(type))});
    folded.setSourcesAttr(names);
    folded.setPacker(packer.getName());
    symbols_.insert(folded);
    return folded;
  }

  ModuleOp module_;
  mlir::SymbolTable symbols_;
  llvm::DenseSet<mlir::StringAttr> trained_;
  int64_t panel_width_;
  /// The values of one entry that are the same in every call, and for each whether a weight goes into it.
  DenseMap<Value, bool> frozen_;
  DenseMap<Operation*, int> copies_;
  /// The key is a contraction's right operand, or the stack from which that is picked.
  DenseMap<mlir::OpOperand*, ContractOp> multiplier_of_;
  llvm::MapVector<ParameterOp, double> growth_; ///< of each source, by all its folds
  DenseMap<mlir::StringAttr, EntryOp> packers_;
  DenseMap<std::pair<mlir::StringAttr, mlir::ArrayAttr>, ParameterOp> folded_;
};

/// A root that lay only behind other roots has lost its readers, and packing has replaced some packers.
void erase_unused(ModuleOp module) {
  const llvm::DenseSet<StringRef> read = variables_read(module);
  llvm::DenseSet<StringRef> packers;
  for (ParameterOp parameter : llvm::make_early_inc_range(module.getOps<ParameterOp>())) {
    if (parameter.getSources() && !read.contains(parameter.getSymName()))
      parameter.erase();
    else
      packers.insert(parameter.getPacker().value_or(""));
  }
  for (EntryOp entry : llvm::make_early_inc_range(module.getOps<EntryOp>()))
    if (entry.getPacker() && !packers.contains(entry.getName())) entry.erase();
}

} // namespace

void fold_weights(ModuleOp module, int64_t panel_width) {
  Folder folder(module, panel_width);
  for (EntryOp entry : llvm::to_vector(module.getOps<EntryOp>()))
    if (!entry.getPacker()) folder.fold(entry);
  if (llvm::none_of(module.getOps<ParameterOp>(), std::mem_fn(&ParameterOp::getSourcesAttr))) return;
  simplify(module);
  folder.drop_unread_sources();
  pack_folded_weights(module, panel_width);
  erase_unused(module);
}

} // namespace fhc
