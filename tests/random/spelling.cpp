#include "tests/random/spelling.h"

#include "compiler/driver/pipeline.h"
#include "compiler/ir/names.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/FormatVariadic.h>

namespace fh::test {
namespace {

using llvm::formatv;
using mlir::Operation;
using mlir::Value;

template <typename Items, typename Spell>
std::string listed(const Items& items, Spell spell) {
  return "{" + llvm::join(llvm::map_range(items, spell), ", ") + "}";
}

std::string word(DType dtype) { return dtype == boolean ? "boolean" : std::string(name(dtype)); }

std::string word(const Dim& dim) {
  Text out;
  for (const Dim::Term& term : dim.terms()) {
    out << (out.empty() ? "" : " + ");
    if (term.coefficient != 1) out << term.coefficient << " * ";
    for (const Dim::Factor& factor : term.factors) {
      out << (&factor == term.factors.begin() ? "" : " * ");
      out << (factor.divisor == 1
                  ? factor.symbol.name
                  : text("((", factor.symbol.name, " + ", factor.offset, ") / ", factor.divisor, ')'));
    }
  }
  if (out.empty() || dim.constant() != 0) out << (out.empty() ? "" : " + ") << dim.constant();
  return std::string(out.view());
}

std::string word(const Shape& shape) {
  return listed(shape, [](const Dim& extent) { return word(extent); });
}

std::string word(llvm::ArrayRef<int64_t> axes) {
  return listed(axes, [](int64_t axis) { return std::to_string(axis); });
}

std::string word(double number) {
  if (std::isnan(number)) return "not_a_number";
  if (std::isinf(number)) return number < 0 ? "-infinity" : "infinity";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

std::string word(mlir::Attribute number) {
  if (auto real = dyn_cast<mlir::FloatAttr>(number)) return word(real.getValueAsDouble());
  return std::to_string(cast<mlir::IntegerAttr>(number).getInt());
}

/// Returns a lambda parameter's name after a space, or nothing if the body does not use the parameter.
std::string name_if_used(const std::string& name, const std::string& use, const std::string& body) {
  return body.find(name + use) != std::string::npos ? " " + name : "";
}

/// Writes a graph as DSL code. Short expressions with one use are written inline, and most others get a name.
class Speller {
public:
  explicit Speller(const RandomGraph& graph) {
    const Net net{model_.root(), model_, model_.entry("main")};
    Tensors inputs;
    for (const Input& input : graph.source.inputs)
      inputs.push_back(net.entry.input(text(inputs.size()), input.type.dtype, input.type.shape));
    graph.source.body(net, inputs);
  }

  std::string statements(mlir::Block& block, const std::string& indent) {
    std::string out;
    std::vector<Value> outputs;
    for (Operation& op : block) {
      if (isa<fhc::OutputOp>(op)) {
        outputs.push_back(op.getOperand(0));
      } else if (auto write = dyn_cast<fhc::WriteOp>(op)) {
        const std::string name = write.getVariable().str();
        const Type& type = fhc::type_of(op.getOperand(0));
        out += formatv("{0}n.entry.write({{{1}, \"{2}\"}, {3});\n", indent, variable(name, type), name,
                       of(op.getOperand(0)));
      } else if (!isa<fhc::YieldOp>(op)) {
        out += define(op, indent);
      }
    }
    return outputs.empty() && !isa<fhc::EntryOp>(block.getParentOp())
               ? out
               : out + indent + "return Tensors" + of(outputs) + ";";
  }

private:
  std::string of(Value value) { return words_.at(value); }
  std::string of(mlir::ValueRange values) {
    return listed(values, [&](Value value) { return of(value); });
  }

  std::string define(Operation& op, const std::string& indent) {
    const std::string expression = spell(&op, indent);
    const bool is_compound = isa<fhc::ScanOp, fhc::GradOp>(op);
    const bool is_used_here = op.hasOneUse() && op.user_begin()->getBlock() == op.getBlock();
    if (isa<fhc::InputOp>(op) || (!is_compound && fhc::splat_of(op.getResult(0))) ||
        (!is_compound && is_used_here && expression.size() < 70 && !isa<fhc::ReadOp>(op))) {
      words_[op.getResult(0)] = expression;
      return {};
    }
    const std::string name = "t" + std::to_string(names_++);
    auto scan = dyn_cast<fhc::ScanOp>(op);
    for (const mlir::OpResult result : op.getResults()) {
      const int64_t number = result.getResultNumber();
      words_[result] = name;
      if (scan) words_[result] += number < scan.getCarried() ? ".carry" : ".outputs";
      if (is_compound)
        words_[result] +=
            formatv("[{0}]", scan && number >= scan.getCarried() ? number - scan.getCarried() : number);
    }
    return formatv("{0}const auto {1} = {2};\n", indent, name, expression);
  }

  std::string variable(const std::string& name, const Type& type) {
    const detail::Declarations& declared = model_.declarations();
    const detail::Variable& known = declared.variables[*declared.variable_index.find(name.c_str())];
    const std::optional<Fill>& fill = known.fill;
    if (!fill) return formatv("n.state(\"{0}\", {1}, {2})", name, word(type.dtype), word(type.shape));
    const std::string uniform = formatv("Fill::uniform({0}, {1})", word(fill->center - fill->spread),
                                        word(fill->center + fill->spread));
    if (known.format.empty())
      return formatv("n.parameter(\"{0}\", {1}, {2}, {3})", name, word(type.shape), uniform,
                     word(type.dtype));
    return formatv(R"x((n.model.settings().set_stored_type("{0}", "{1}"), n.parameter("{0}", {2}, {3})))x",
                   name, declared.settings.stored_type(known.name)->view(),
                   word(llvm::ArrayRef(known.shape.begin(), known.shape.end())), uniform);
  }

  std::string spell(fhc::ScanOp op, const std::string& indent) {
    const int64_t carried = op.getCarried();
    const int64_t number = names_++;
    for (const auto [i, argument] : llvm::enumerate(op.getBody()->getArguments()))
      words_[argument] = std::cmp_less(i, carried) ? formatv("old{0}[{1}]", number, i).str()
                                                   : formatv("now{0}[{1}]", number, i - carried).str();
    std::string body = statements(*op.getBody(), indent + "  ");
    const mlir::OperandRange yields = op.getBody()->getTerminator()->getOperands();
    body += indent + "  return Step{" + of(yields.take_front(carried)) + ", " +
            of(yields.drop_front(carried)) + "};";
    return formatv("scan({0}, {1}, [&](const Tensors&{2}, const Tensors&{3}) {{\n{4} }{5})",
                   of(op.getInputs().take_front(carried)), of(op.getInputs().drop_front(carried)),
                   name_if_used(formatv("old{0}", number), "[", body),
                   name_if_used(formatv("now{0}", number), "[", body), body,
                   op.getReverse() ? ", Direction::backward" : "");
  }

  std::string spell(fhc::AttentionOp op, const std::string& indent) {
    const auto given = [&](Value option) { return option ? of(option) : "{}"; };
    const mlir::FloatAttr scale = op.getScaleAttr();
    const std::string call =
        formatv("attention({0}, {1}, {2}, {{{3}, {4}, {5}, {6}, {7}}", of(op.getQueries()), of(op.getKeys()),
                of(op.getValues()), op.getCausal(), op.getWindow(), given(op.getMask()),
                scale ? word(scale) : "{}", given(op.getSinks()));
    mlir::Block* modifier = op.getModifier();
    if (modifier == nullptr) return call + ")";
    words_[modifier->getArgument(0)] = "scores";
    for (const auto [argument, term] : llvm::zip(modifier->getArguments().drop_front(), op.getTerms())) {
      const std::string outside = of(term);
      words_[argument] = outside;
    }
    const std::string body = statements(*modifier, indent + "  ");
    return formatv("{0}, [&](Tensor scores) {{\n{1}{2}  return {3}; })", call, body, indent,
                   of(modifier->getTerminator()->getOperand(0)));
  }

  std::string spell(fhc::MapOp op) {
    static const std::map<std::string_view, std::string_view> signs = {
        {"add", "+"}, {"sub", "-"}, {"mul", "*"}, {"div", "/"}, {"rem", "%"}, {"eq", "=="},
        {"ne", "!="}, {"lt", "<"},  {"le", "<="}, {"and", "&"}, {"or", "|"},  {"xor", "^"}};
    static const std::map<std::string_view, std::string_view> renamed = {
        {"neg", "-"},          {"max", "maximum"},     {"min", "minimum"},
        {"shl", "shift_left"}, {"shr", "shift_right"}, {"select", "where"}};
    const std::string_view name = info(op.getFunction()).name;
    std::vector<std::string> operands;
    for (const Value operand : op.getInputs()) operands.push_back(of(operand));
    if (const mlir::Attribute number = fhc::splat_of(op.getInputs().back()); number && operands.size() > 1)
      operands.back() = word(number);
    if (signs.contains(name)) return formatv("({0} {1} {2})", operands[0], signs.at(name), operands[1]);
    return formatv("{0}({1})", renamed.contains(name) ? renamed.at(name) : name, llvm::join(operands, ", "));
  }

  std::string spell(Operation* any, const std::string& indent) {
    using namespace fhc;
    const fh::Type& type = type_of(any->getResult(0));
    const mlir::OperandRange in = any->getOperands();
    const auto call = [&](std::string_view function, const auto&... rest) {
      std::vector<std::string> arguments;
      for (const Value operand : in) arguments.push_back(of(operand));
      (arguments.push_back(formatv("{0}", rest)), ...);
      return formatv("{0}({1})", function, llvm::join(arguments, ", ")).str();
    };
    return llvm::TypeSwitch<Operation*, std::string>(any)
        .Case([&](InputOp op) { return "x" + op.getName().str(); })
        .Case([&](ReadOp op) { return variable(op.getVariable().str(), type); })
        .Case([&](ConstantOp op) {
          return "n.model.full({}, " + word(op.getValue()) + ", " + word(type.dtype) + ")";
        })
        .Case([&](DenseOp op) {
          const auto number = [&](int64_t position) { return word(op.getNumber(position)); };
          return "n.model.constants(" + listed(llvm::seq(op.getCount()), number) + ", " + word(type.dtype) +
                 ")";
        })
        .Case([&](SizeOp op) { return "n.model.scalar(" + word(op.getValue()) + ", i64)"; })
        .Case([&](IotaOp) { return "detail::iota(n.graph(), " + word(type.shape[0]) + ")"; })
        .Case([&](MapOp op) { return spell(op); })
        .Case([&](ConvertOp) { return call("convert", word(type.dtype)); })
        .Case([&](BroadcastOp) { return call("broadcast", word(type.shape)); })
        .Case([&](ReshapeOp) { return call("reshape", word(type.shape)); })
        .Case([&](TransposeOp op) { return call("transpose", word(op.getPermutation())); })
        .Case([&](SliceOp op) {
          return call("detail::strided", op.getAxis(), word(op.getStart()), word(type.shape[op.getAxis()]),
                      op.getStep());
        })
        .Case([&](WindowOp op) {
          return call("windows", op.getAxis(), word(type.shape.back()), op.getStride(), op.getDilation());
        })
        .Case([&](ConcatOp op) { return formatv("concat({0}, {1})", of(in), op.getAxis()).str(); })
        .Case([&](UpdateOp op) { return call("update", op.getAxis(), word(op.getStart())); })
        .Case([&](GatherOp op) { return call("gather", op.getAxis(), op.getBatchRank()); })
        .Case([&](ScatterOp op) {
          return call(op.getAccumulate() ? "scatter_add" : "scatter", op.getAxis(), op.getBatchRank());
        })
        .Case([&](ReduceOp op) {
          return call(op.getFunction() == Function::add ? "sum" : info(op.getFunction()).name,
                      word(op.getAxes()), "keep_axes");
        })
        .Case([&](CumsumOp op) { return call("cumsum", op.getAxis()); })
        .Case([&](TopKOp) { return call("top_k", word(type.shape.back())) + ".indices"; })
        .Case([&](DequantizeOp op) {
          if (in[0].getDefiningOp<ReadOp>()) return of(in[0]);
          return call("dequantize", "formats::parse(\"" + op.getFormat().str() + "\")",
                      word(type.shape.back()));
        })
        .Case([&](AttentionOp op) { return spell(op, indent); })
        .Case([&](ScanOp op) { return spell(op, indent); })
        .Case([&](GradOp) { return formatv("grad({0}, Tensors{1})", of(in[0]), of(in.drop_front())).str(); })
        .Case([&](RecomputeOp) {
          return formatv("recompute({0}, [&](Tensor) {{ return {1}; })", of(in[1]), of(in[0])).str();
        })
        .Case([&](CustomGradientOp) {
          mlir::Block& rule = any->getRegion(0).front();
          words_[rule.getArgument(0)] = "gradient";
          const std::string body = statements(rule, indent + "  ");
          return formatv("custom_gradient({0}, {1}, [&](Tensor gradient) {{\n{2}{3}  return Tensors{4}; })",
                         of(in[0]), of(in.drop_front()), body, indent,
                         of(rule.getTerminator()->getOperands()))
              .str();
        })
        .Default([&](Operation*) { return call(std::string_view(any->getName().stripDialect())); });
  }

  Model model_; ///< for the fills
  llvm::DenseMap<Value, std::string> words_;
  int64_t names_ = 0;
};

} // namespace

std::string spelled(const Type& type) { return "{" + word(type.dtype) + ", " + word(type.shape) + "}"; }

std::string spelled(const RandomGraph& graph) {
  const std::unique_ptr<mlir::MLIRContext> context = fhc::make_context();
  Case whole = graph.source;
  const bool has_two_entries = std::exchange(whole.options.has_two_entries, false);
  const mlir::OwningOpRef<mlir::ModuleOp> module = fhc::parse_model(Instance(whole).text, *context);
  fhc::EntryOp entry = *module.get().getOps<fhc::EntryOp>().begin();

  for (fhc::NameOp name : fhc::names_in(entry)) name.erase();
  const std::string body = Speller(graph).statements(*entry.getBody(), "  ");

  std::string out;
  const auto symbols = fhc::symbols_under(entry);
  for (const Symbol& symbol : symbols)
    out += formatv("const Dim {0} = up_to(\"{0}\", {1}, {2});\n", symbol.name.view(), symbol.max, symbol.min);
  out += "{\"NAME\", {" + llvm::join(graph.input_spellings, ", ") + "}, [=](const Net&" +
         name_if_used("n", ".", body);
  for (size_t i = 0; i < graph.input_spellings.size(); ++i) out += formatv(", Tensor x{0}", i);
  const std::string calls = listed(graph.source.options.calls, [&](const Sizes& sizes) {
    return "Sizes" + listed(symbols, [&](const Symbol& symbol) {
             return formatv("{{\"{0}\", {1}}", symbol.name.view(), sizes.at(std::string(symbol.name.view())))
                 .str();
           });
  });
  return out + ") {\n" + body + " }, {.calls = " + calls +
         (has_two_entries ? ", .has_two_entries = true" : "") + "}},\n";
}

} // namespace fh::test
