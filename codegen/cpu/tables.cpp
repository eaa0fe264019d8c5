// The structures of runtime/core/model.h.
#include "codegen/common/built_settings.h"
#include "codegen/cpu/launch_table.h"
#include "codegen/cpu/weight_layout.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"

namespace fhc::cpu {
namespace {

using llvm::Constant;

static_assert(static_cast<int>(DType::f64) == FH_F64 && static_cast<int>(DType::f16) == FH_F16 &&
              static_cast<int>(DType::i32) == FH_I32 && static_cast<int>(DType::boolean) == FH_BOOL);

const Dim& dim_of(mlir::Attribute attribute) { return cast<DimAttr>(attribute).getValue(); }

ArrayRef<mlir::Attribute> items_of(mlir::ArrayAttr list) {
  return list ? list.getValue() : ArrayRef<mlir::Attribute>();
}

class Tables : TableWriter {
public:
  Tables(llvm::Module& module, const Program& program, const DeviceTables* device)
      : TableWriter(module, program.sizes), program_(program), device_(device) {}

  void define(ModuleOp model, const Target& target, StringRef checkpoint) {
    SmallVector<Constant*> entries;
    int64_t arena_bytes = 0;
    for (Program::Entry entry : program_.entries) {
      arena_bytes = std::max(arena_bytes, entry.arena_bytes);
      if (entry.op.getPacker())
        packers_[entry.op.getName()] = global(describe(entry));
      else
        entries.push_back(describe(entry));
    }
    for (EntryOp entry : model.getOps<EntryOp>())
      if (device_ != nullptr && !entry.getPacker() && !entry.isVariant())
        entries.push_back(describe(Program::Entry{entry, "", 0}));
    const auto sizes = llvm::map_to_vector(program_.sizes, [&](const fh::Symbol& size) {
      return record<fh_size>({text(size.name.view()), word(size.min), word(size.max)});
    });
    const auto parameters =
        llvm::map_to_vector(declared_parameters(model), [&](ParameterOp op) { return describe(op); });
    const auto settings = llvm::map_to_vector(built_settings(model),
                                              [&](const fh_built_setting& row) { return describe(row); });
    const SmallVector<Constant*> options = describe_options(model);
    const SmallVector<Constant*> variables = describe_variables(model);
    const SmallVector<Constant*> gguf_names = describe_gguf_names(model);
    const SmallVector<Constant*> tensor_rules = describe_tensor_rules(model);
    SmallVector<Constant*> instruction_sets = {describe(target)};
    for (const Target& upgrade : target.upgrades) instruction_sets.push_back(describe(upgrade));

    llvm::GlobalVariable* root = global(record<fh_model>({word(FH_ABI_VERSION),
                                                          text(target.as_needed_by(model).features),
                                                          text(checkpoint),
                                                          word(static_cast<int64_t>(signature_of(model))),
                                                          count(sizes),
                                                          array(sizes),
                                                          count(parameters),
                                                          array(parameters),
                                                          count(entries),
                                                          array(entries),
                                                          integer(attrs::weight_bytes.of(model)),
                                                          integer(attrs::state_bytes.of(model)),
                                                          word(arena_bytes),
                                                          word(program_.scratch_bytes),
                                                          count(settings),
                                                          array(settings),
                                                          count(variables),
                                                          array(variables),
                                                          count(options),
                                                          array(options),
                                                          count(gguf_names),
                                                          array(gguf_names),
                                                          count(tensor_rules),
                                                          array(tensor_rules),
                                                          device_ != nullptr ? device_->model(*this) : null(),
                                                          count(instruction_sets),
                                                          array(instruction_sets),
                                                          describe_folding(*this, model, packers_),
                                                          integer(attrs::slots.of(model)),
                                                          integer(attrs::slot_bytes.of(model))}));
    root->setName("fh_compiled_model");
    root->setLinkage(llvm::GlobalValue::ExternalLinkage);
  }

private:
  Constant* describe(const Target& target) {
    return record<fh_instruction_set>({text(target.name), text(target.features)});
  }

  Constant* describe(StringRef name, const fh::Type& type, Operation* port = nullptr) {
    const mlir::StringAttr element = port != nullptr ? attrs::element.of(port) : nullptr;
    const auto shape = llvm::map_to_vector(type.shape, [&](const Dim& dim) { return extent(dim); });
    return record<fh_tensor>({text(name), word(static_cast<int64_t>(type.dtype)), count(shape), array(shape),
                              word(port != nullptr && attrs::optional.is_on(port) ? 1 : 0),
                              element ? text(element) : null()});
  }

  Constant* describe(const fh_built_setting& row) {
    const auto text_or_null = [&](const char* value) { return value != nullptr ? text(value) : null(); };
    return record<fh_built_setting>({text(row.name), text_or_null(row.value), text_or_null(row.fallback),
                                     word(row.match_stated), word(row.match_recorded), word(row.source),
                                     word(row.is_recorded)});
  }

  /// The module's attribute lists each option as its key, and its value if it has one.
  SmallVector<Constant*> describe_options(ModuleOp model) {
    return llvm::map_to_vector(items_of(attrs::options.of(model)), [&](mlir::Attribute setting) {
      const auto words = llvm::to_vector(cast<mlir::ArrayAttr>(setting).getAsValueRange<mlir::StringAttr>());
      return record<fh_setting>({text(words[0]), words.size() > 1 ? text(words[1]) : null()});
    });
  }

  SmallVector<Constant*> describe_gguf_names(ModuleOp model) {
    const auto names = attrs::gguf_names.of(model);
    if (!names) return {};
    return llvm::map_to_vector(names, [&](mlir::NamedAttribute entry) {
      const auto place = cast<mlir::ArrayAttr>(entry.getValue());
      return record<fh_gguf_name>({text(entry.getName()), text(cast<mlir::StringAttr>(place[0])),
                                   word(cast<mlir::IntegerAttr>(place[1]).getInt())});
    });
  }

  SmallVector<Constant*> describe_tensor_rules(ModuleOp model) {
    return llvm::map_to_vector(items_of(attrs::tensor_rules.of(model)), [&](mlir::Attribute item) {
      const auto rule = cast<mlir::ArrayAttr>(item);
      const auto field = [&](unsigned index) { return text(cast<mlir::StringAttr>(rule[index])); };
      return record<fh_tensor_rule>(
          {field(0), field(1), field(2), word(cast<mlir::IntegerAttr>(rule[3]).getInt())});
    });
  }

  SmallVector<Constant*> describe_variables(ModuleOp model) {
    SmallVector<Constant*> variables;
    for (ParameterOp op : model.getOps<ParameterOp>())
      if (op.getStateOffsetAttr())
        variables.push_back(record<fh_variable>({describe(op.getSymName(), type_of(op.getType())),
                                                 integer(op.getStateOffsetAttr()),
                                                 integer(op.getOffsetAttr()), word(0), word(0), word(0)}));
    for (StateOp op : model.getOps<StateOp>())
      variables.push_back(
          record<fh_variable>({describe(op.getSymName(), type_of(op.getType())), integer(op.getOffsetAttr()),
                               word(-1), word(op.getPerSequence() ? 1 : 0),
                               word(op.getTokenAxisAttr() ? 1 : 0), integer(op.getTokenAxisAttr())}));
    return variables;
  }

  Constant* describe(ParameterOp op) {
    const int64_t fill = llvm::StringSwitch<fh_fill>(op.getFill())
                             .Case("uniform", FH_FILL_UNIFORM)
                             .Case("normal", FH_FILL_NORMAL)
                             .Default(FH_FILL_CONSTANT);
    return record<fh_parameter>(
        {describe(op.getSymName(), op.getListedType()), word(op.getOffset().value_or(-1)),
         word(type_of(op.getStoredType()).max_bytes()),
         op.getPackerAttr() ? packers_.at(op.getPackerAttr().getValue()) : null(), word(fill),
         real(op.getCenterAttr()), real(op.getSpreadAttr()),
         op.getFormatAttr() ? text(op.getFormatAttr()) : null(), word(op.getAdapter() ? 1 : 0)});
  }

  /// An absent attribute gives 0.
  Constant* integer(mlir::Attribute number) {
    return word(number ? cast<mlir::IntegerAttr>(number).getInt() : 0);
  }

  /// compiler/passes/instrument/index_expression.h lists the fields of both attributes.
  Constant* describe_index_check(mlir::ArrayAttr check, ArrayRef<StringRef> input_names) {
    Constant* input =
        word(llvm::find(input_names, cast<mlir::StringAttr>(check[0]).getValue()) - input_names.begin());
    Constant* limit = extent(dim_of(check[1]));
    if (check.size() == 2) return record<fh_index_check>({input, limit, extent(0), word(0), word(0), null()});
    const auto nodes = llvm::map_to_vector(cast<mlir::ArrayAttr>(check[4]), [&](mlir::Attribute fields) {
      const auto node = cast<mlir::ArrayAttr>(fields);
      SmallVector<int64_t> operands(cast<mlir::DenseI64ArrayAttr>(node[2]).asArrayRef());
      operands.resize(3);
      const auto extents = llvm::map_to_vector(cast<mlir::ArrayAttr>(node[3]),
                                               [&](mlir::Attribute dim) { return extent(dim_of(dim)); });
      return record<fh_index_node>({integer(node[0]), integer(node[1]), word(operands[0]), word(operands[1]),
                                    word(operands[2]), count(extents), array(extents)});
    });
    return record<fh_index_check>(
        {input, limit, extent(dim_of(check[2])), integer(check[3]), count(nodes), array(nodes)});
  }

  Constant* describe(Program::Entry entry) {
    SmallVector<StringRef> input_names;
    SmallVector<Constant*> inputs;
    for (InputOp input : entry.op.getOps<InputOp>())
      inputs.push_back(describe(input_names.emplace_back(input.getName()), type_of(input), input));
    const auto outputs = llvm::map_to_vector(entry.op.getOps<OutputOp>(), [&](OutputOp output) {
      return describe(output.getName(), type_of(output.getValue()), output);
    });
    const auto sizes = llvm::map_to_vector(items_of(entry.op.getSizesAttr()), [&](mlir::Attribute size) {
      return number_of(dim_of(size).terms()[0].factors[0].symbol.name.view());
    });
    const auto size_checks =
        llvm::map_to_vector(items_of(entry.op.getSizeChecksAttr()), [&](mlir::Attribute check) {
          const auto pair = cast<mlir::ArrayAttr>(check);
          return record<fh_size_check>({extent(dim_of(pair[0])), extent(dim_of(pair[1]))});
        });
    const auto index_checks =
        llvm::map_to_vector(items_of(entry.op.getIndexChecksAttr()), [&](mlir::Attribute check) {
          return describe_index_check(cast<mlir::ArrayAttr>(check), input_names);
        });
    const bool is_on_device = entry.function.empty();
    const SmallVector<Constant*> variants =
        is_on_device ? device_->variants(*this, entry.op) : SmallVector<Constant*>();
    return record<fh_entry>(
        {text(entry.op.getName()), is_on_device ? null() : module_.getFunction(entry.function), count(sizes),
         array(sizes), count(inputs), array(inputs), count(outputs), array(outputs), count(size_checks),
         array(size_checks), count(index_checks), array(index_checks), word(entry.arena_bytes),
         word(entry.op.getOps<WriteOp>().empty() ? 0 : 1), count(variants), array(variants),
         extent(entry.op.getSequences() ? entry.op.getSequences().getValue() : Dim(0))});
  }

  const Program& program_;
  const DeviceTables* device_;
  llvm::StringMap<Constant*> packers_;
};

} // namespace

void add_tables(llvm::Module& module, ModuleOp model, const Program& program, const Target& target,
                StringRef checkpoint, const DeviceTables* device) {
  Tables(module, program, device).define(model, target, checkpoint);
  add_launch_table(module, model, program);
}

} // namespace fhc::cpu
