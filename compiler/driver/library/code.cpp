#include "compiler/driver/library/code.h"

#include "codegen/common/table_writer.h"
#include "compiler/driver/library/identifiers.h"
#include "compiler/driver/library/saving.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "runtime/library/tables.h"
#include "runtime/settings/command_settings.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/Support/xxhash.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>

namespace fhc::library {
namespace {

using llvm::Constant;

/// A record of runtime/core/model.h whose fields are all one word.
struct Record {
  Constant* value;

  Constant* field(size_t offset) const { return value->getAggregateElement(offset / 8); }
  int64_t number(size_t offset) const { return field(offset)->getUniqueInteger().getSExtValue(); }
  Record row(size_t offset, unsigned index) const {
    return {cast<llvm::GlobalVariable>(field(offset))->getInitializer()->getAggregateElement(index)};
  }
};

/// Whether a saved state of version 1 lacks this state. When such a state is restored, zeros stand in for it.
bool is_added_state(StateOp state) {
  const std::string_view name = state.getSymName();
  return name == fh::io::schedule_state || fh::io::lies_under(name, fh::io::running_scaling_state);
}

/// Hashes the layout of the state. The layout of the weights depends on the target, and is left out so that a
/// saved state can move between machines.
uint64_t state_signature(ModuleOp model) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (ParameterOp op : declared_parameters(model)) {
    out << op.getSymNameAttr() << op.getType();
    if (op.getStateOffsetAttr()) out << op.getStateOffsetAttr();
  }
  for (StateOp op : model.getOps<StateOp>())
    if (!is_added_state(op)) out << op.getSymNameAttr() << op.getType() << op.getOffsetAttr();
  if (attrs::slots.is_on(model)) out << attrs::slots.of(model);
  return llvm::xxh3_64bits(text);
}

class Adapter : TableWriter {
public:
  explicit Adapter(llvm::Module& code)
      : TableWriter(code, {}), root_(*code.getNamedGlobal("fh_compiled_model")) {}

  void trim(bool keeps_variables) {
    // The arena is sized again from the entries alone. Packers may have needed more, but a library runs
    // only those of folds, in memory of their own. A GPU's entries need no arena on the host.
    int64_t arena_bytes = 0;
    for (int64_t i = 0; i < model().number(offsetof(fh_model, entry_count)); ++i)
      arena_bytes = std::max(
          arena_bytes, model().row(offsetof(fh_model, entries), i).number(offsetof(fh_entry, arena_bytes)));
    set(offsetof(fh_model, arena_bytes), word(arena_bytes));
    set(offsetof(fh_model, checkpoint), text(""));
    drop_table(offsetof(fh_model, parameter_count));
    drop_table(offsetof(fh_model, option_count));
    drop_table(offsetof(fh_model, gguf_name_count));
    if (!keeps_variables) drop_table(offsetof(fh_model, variable_count));

    for (llvm::GlobalVariable& variable : module_.globals())
      if (&variable != &root_ && !variable.isDeclaration() && variable.hasExternalLinkage())
        variable.setLinkage(llvm::GlobalValue::InternalLinkage);
    llvm::ModuleAnalysisManager analyses;
    llvm::GlobalDCEPass().run(module_, analyses);
  }

  /// Follows the layouts of runtime/library/context.c and fh_scratch_bytes.
  Footprint footprint(bool has_embedded_weights) const {
    const auto rounded = [](int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; };
    const int64_t state_bytes = model().number(offsetof(fh_model, state_bytes));
    const int64_t sizes_bytes = rounded(8 * model().number(offsetof(fh_model, size_count)), FH_ALIGNMENT);
    return {.context_bytes = int64_t{FH_ALIGNMENT} + FH_CONTEXT_HEAD_BYTES + sizes_bytes + state_bytes,
            .arena_bytes =
                FH_ALIGNMENT + rounded(model().number(offsetof(fh_model, arena_bytes)), FH_ALIGNMENT),
            .thread_bytes = rounded(model().number(offsetof(fh_model, scratch_bytes)), 2 * FH_ALIGNMENT),
            .saved_state_bytes = FH_STATE_HEAD_BYTES + state_bytes,
            .has_embedded_weights = has_embedded_weights};
  }

  void add_table(uint64_t signature, const Footprint& footprint, const Saving& saving,
                 const Embedded& embedded) {
    const auto pieces = llvm::map_to_vector(saving.pieces, [&](const fh_piece& piece) {
      return record<fh_piece>({word(piece.offset), word(piece.bytes), word(piece.is_trained)});
    });
    const bool is_for_gpu = !model().field(offsetof(fh_model, device))->isNullValue();
    llvm::GlobalVariable* table = global(record<fh_library>(
        {word(static_cast<int64_t>(signature)), word(static_cast<int64_t>(saving.settings_hash)),
         word(footprint.context_bytes), word(footprint.arena_bytes), word(footprint.thread_bytes),
         bytes(embedded.weights), sized(embedded.records), sized(saving.saved_records),
         sized(saving.base_records), sized(saving.checkpoint_head), count(pieces), array(pieces),
         is_for_gpu ? module_.getOrInsertGlobal("fh_gpu", null()->getType()) : null()}));
    table->setName("fh_compiled_library");
    table->setLinkage(llvm::GlobalValue::ExternalLinkage);
  }

  /// Emits an entry's C function, which gathers its arguments into arrays and hands them to fhlib_call.
  void add_function(const Function& function, size_t number) {
    llvm::IRBuilder<> code(module_.getContext());
    llvm::Type* pointer = code.getPtrTy();
    SmallVector<llvm::Type*> parameters = {pointer};
    parameters.append(function.sizes.size(), code.getInt64Ty());
    parameters.append(function.inputs.size() + function.outputs.size() + 1, pointer);
    llvm::Function* defined = llvm::Function::Create(
        llvm::FunctionType::get(code.getInt32Ty(), parameters, false), llvm::GlobalValue::ExternalLinkage,
        runtime_prefix + "_" + function.identifier, module_);
    defined->setUWTableKind(llvm::UWTableKind::Default);
    code.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", defined));

    unsigned next = 1;
    const auto gather = [&](size_t length) {
      llvm::Value* words = code.CreateAlloca(llvm::ArrayType::get(pointer, length));
      for (size_t i = 0; i < length; ++i)
        code.CreateStore(defined->getArg(next++), code.CreateConstGEP1_64(pointer, words, i));
      return words;
    };
    const llvm::FunctionCallee call =
        module_.getOrInsertFunction(runtime_prefix.str() + "_call", code.getInt32Ty(), pointer,
                                    code.getInt32Ty(), pointer, pointer, pointer, pointer, pointer);
    code.CreateRet(code.CreateCall(call, {defined->getArg(0), code.getInt32(number),
                                          gather(function.sizes.size()), gather(function.inputs.size()),
                                          gather(function.outputs.size()), null(), defined->getArg(next)}));
  }

private:
  Record model() const { return {root_.getInitializer()}; }

  void set(size_t offset, Constant* value) {
    SmallVector<Constant*> fields;
    for (size_t at = 0; at < sizeof(fh_model); at += 8)
      fields.push_back(at == offset ? value : model().field(at));
    root_.setInitializer(record<fh_model>(fields));
  }

  /// Empties a table of fh_model, in which each table's pointer follows its count.
  void drop_table(size_t count_offset) {
    set(count_offset, word(0));
    set(count_offset + 8, null());
  }

  Constant* bytes(StringRef contents) {
    if (contents.empty()) return null();
    llvm::GlobalVariable* variable =
        global(llvm::ConstantDataArray::getString(module_.getContext(), contents, false));
    // Otherwise a linker might merge the bytes as a string.
    variable->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::None);
    variable->setAlignment(llvm::Align(FH_ALIGNMENT));
    return variable;
  }

  Constant* sized(StringRef contents) {
    return record<fh_bytes>({bytes(contents), word(std::ssize(contents))});
  }

  llvm::GlobalVariable& root_;
};

} // namespace

Footprint adapt(llvm::Module& code, ModuleOp model, const Interface& interface,
                const std::filesystem::path& weights, const std::optional<Embedded>& embedded,
                bool has_text) {
  const Saving saving = plan_saving(model, weights);
  Adapter adapter(code);
  // The text library's prefix cache copies and clears each slot's state by the table of variables.
  adapter.trim(trains(model) || has_text);
  const Footprint footprint = adapter.footprint(embedded.has_value());
  adapter.add_table(state_signature(model), footprint, saving, embedded.value_or(Embedded()));
  for (const auto [number, function] : llvm::enumerate(interface.functions))
    adapter.add_function(function, number);
  return footprint;
}

void put_added_state_last(ModuleOp model) {
  for (StateOp state : llvm::to_vector(model.getOps<StateOp>()))
    if (is_added_state(state)) state->moveAfter(llvm::to_vector(model.getOps<StateOp>()).back());
}

} // namespace fhc::library
