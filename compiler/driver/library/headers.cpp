#include "compiler/driver/library/headers.h"

#include "compiler/driver/library/identifiers.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

namespace fhc::library {
namespace {

using llvm::formatv;
using Lines = std::vector<std::string>;

constexpr const char* memory_pattern = R"(/* ---- Memory, in bytes ---- */

#define {0}_CONTEXT_BYTES ((size_t){1})
#define {0}_ARENA_BYTES(threads) ((size_t){2} + (size_t){3} * (size_t)(threads))
#define {0}_SAVED_STATE_BYTES ((size_t){4})
#define {0}_HAS_EMBEDDED_WEIGHTS {5})";

constexpr const char* method_pattern = R"(/// {0}
  Status {1}({2}) {{
    const std::int64_t sizes[] = {{{3}};
    const void* const inputs[] = {{{4}};
    void* const outputs[] = {{{5}};
    const std::size_t lengths[] = {{{6}};
    return Status::of({7}_call, context_, {8}, +sizes, +inputs, +outputs, +lengths);
  })";

/// Replaces each key of `parts`, and the runtime's prefix, in one pass. Inserted text is not scanned again,
/// so a model's own names stay as they are.
std::string fill(StringRef pattern, StringRef prefix, const std::map<StringRef, std::string>& parts) {
  const std::string own_macros = runtime_prefix.upper();
  std::string text;
  while (!pattern.empty()) {
    const auto part = llvm::find_if(parts, [&](const auto& each) { return pattern.starts_with(each.first); });
    if (part != parts.end()) {
      text += part->second;
      pattern = pattern.substr(part->first.size());
    } else if (pattern.consume_front(runtime_prefix)) {
      text += prefix;
    } else if (pattern.consume_front(own_macros)) {
      text += prefix.upper();
    } else {
      text += pattern.front();
      pattern = pattern.drop_front();
    }
  }
  return text;
}

/// Escapes a text for use in a comment, so that it cannot end the comment, begin another or splice a line.
std::string commented(StringRef text) {
  std::string result;
  for (const char letter : text) {
    const char before = result.empty() ? ' ' : result.back();
    const bool makes_mark = (before == '*' && letter == '/') || (before == '/' && letter == '*') ||
                            (before == '?' && letter == '?');
    if (llvm::isPrint(letter) && letter != '\\' && !makes_mark)
      result += letter;
    else
      result += "\\x" + llvm::toHex(StringRef(&letter, 1));
  }
  return result;
}

std::string element_type(const TensorArgument& tensor) {
  constexpr std::array types = {"double", "float",   "uint16_t", "uint16_t",
                                "int8_t", "int32_t", "int64_t",  "uint8_t"};
  const bool is_unsigned = tensor.element && tensor.element.getValue().starts_with("u");
  return (is_unsigned ? "u" : "") + std::string(types[static_cast<size_t>(tensor.type.dtype)]);
}

std::string spelled(const TensorArgument& tensor) {
  const std::string name = tensor.name == tensor.parameter ? "" : ", named '" + tensor.name + "'";
  const std::string type(tensor.type.spelling(false).view());
  return commented((tensor.element ? tensor.element.str() + type.substr(type.find('[')) : type) + name);
}

std::string spelled(mlir::Attribute extent) {
  return commented(cast<DimAttr>(extent).getValue().spelling(false).view());
}

/// Describes the conditions that a call must meet besides the bounds of its sizes.
Lines conditions_of(const Function& function) {
  EntryOp entry = function.entry;
  Lines lines;
  if (const mlir::ArrayAttr checks = entry.getSizeChecksAttr())
    for (const mlir::ArrayAttr check : checks.getAsRange<mlir::ArrayAttr>())
      lines.push_back(formatv("It needs {0} <= {1}.", spelled(check[0]), spelled(check[1])));
  if (const mlir::ArrayAttr checks = entry.getIndexChecksAttr())
    for (const mlir::ArrayAttr check : checks.getAsRange<mlir::ArrayAttr>()) {
      std::string line = formatv("{0} '{1}' must be at least 0 and below {2}.",
                                 check.size() == 2 ? "The elements of" : "Some indices that come from",
                                 commented(cast<mlir::StringAttr>(check[0])), spelled(check[1]));
      if (!llvm::is_contained(lines, line)) lines.push_back(std::move(line));
    }
  if (!entry.getOps<WriteOp>().empty())
    lines.emplace_back("It changes the state, and so refuses NaN and infinity.");
  return lines;
}

/// The entries' declarations, each after its constants.
class Declarations {
public:
  Declarations(const Interface& interface, ArrayRef<InputColumns> inputs)
      : prefix_(interface.prefix), out_(text_) {
    for (const StringRef pattern : {c_pattern, cpp_pattern, text_pattern})
      for (const std::string& name : names_in(pattern, runtime_prefix.upper() + "_"))
        macros_.reserve(StringRef(name).lower());
    for (const auto [number, function] : llvm::enumerate(interface.functions)) add(function, number);
    for (const InputColumns& input : inputs) define_columns(input);
  }

  std::string text() const { return StringRef(text_).trim().str(); }

private:
  void define(const std::string& name, const auto& value) {
    out_ << formatv("#define {0}_{1} {2}\n", StringRef(prefix_).upper(),
                    StringRef(macros_.claim(name, "")).upper(), value);
  }

  void define_columns(const InputColumns& input) {
    out_ << "/* The columns of '" << input.input << "', by their places along its last axis. */\n";
    const auto define_place = [&](const std::string& stem, const std::string& name, size_t place) {
      define(stem + "_" + name, formatv("{0} /* '{1}' */", place, commented(name)));
    };
    for (const auto [place, column] : llvm::enumerate(input.columns))
      define_place(input.input + "_column", column.name, place);
    for (const NamedColumn& column : input.columns) {
      if (!column.labels.empty()) out_ << "/* The values of '" << commented(column.name) << "'. */\n";
      for (const auto [number, label] : llvm::enumerate(column.labels))
        define_place("label_" + column.name, label, number);
    }
    out_ << "\n";
  }

  void define_constants(const Function& function, size_t number) {
    const std::string stem = function.identifier + "_";
    define(stem + "entry", number);
    for (const SizeArgument& argument : function.sizes) {
      define(stem + argument.parameter + "_min", argument.size.min);
      define(stem + argument.parameter + "_max", argument.size.max);
    }
    for (const TensorArgument& tensor :
         llvm::concat<const TensorArgument>(function.inputs, function.outputs)) {
      define(stem + tensor.parameter + "_count", tensor.type.max_bytes() / byte_width(tensor.type.dtype));
      for (const auto [axis, extent] : llvm::enumerate(tensor.type.shape))
        define(stem + tensor.parameter + "_dim" + std::to_string(axis), extent.max());
    }
  }

  void add(const Function& function, size_t number) {
    Lines parameters = {prefix_ + "_context* context"};
    out_ << "/* The entry '" << commented(EntryOp(function.entry).getName()) << "'.\n";
    const auto describe = [&](StringRef role, const std::string& type, const std::string& parameter,
                              const std::string& meaning) {
      parameters.push_back(type + " " + parameter);
      out_ << formatv(" *   {0,-6} {1}: {2}\n", role, parameter, meaning);
    };
    for (const auto& [size, parameter] : function.sizes)
      describe("size", "int64_t", parameter,
               formatv("{0} <= {1} <= {2}", size.min, commented(size.name.view()), size.max));
    for (const TensorArgument& input : function.inputs)
      describe("input", "const " + element_type(input) + "*", input.parameter, spelled(input));
    for (const TensorArgument& output : function.outputs)
      describe("output", element_type(output) + "*", output.parameter, spelled(output));
    for (const std::string& line : conditions_of(function)) out_ << " * " << line << "\n";
    parameters.push_back(prefix_ + "_message* message");

    out_ << formatv(" */\n{0}_status {0}_{1}(\n    {2});\n", prefix_, function.identifier,
                    llvm::join(parameters, ",\n    "));
    define_constants(function, number);
    out_ << "\n";
  }

  std::string prefix_;
  std::string text_;
  llvm::raw_string_ostream out_;
  Scope macros_;
};

std::string method_of(const Function& function, size_t number, StringRef prefix) {
  Lines parameters, sizes, inputs, outputs, lengths, shapes;
  for (const SizeArgument& argument : function.sizes) {
    parameters.push_back("std::int64_t " + argument.parameter);
    sizes.push_back(argument.parameter);
  }
  const auto add = [&](const TensorArgument& tensor, const std::string& qualifier, Lines& pointers) {
    parameters.push_back("std::span<" + qualifier + element_type(tensor) + "> " + tensor.parameter);
    pointers.push_back(tensor.parameter + ".data()");
    lengths.push_back(tensor.parameter + ".size()");
    shapes.push_back(tensor.parameter + " is " + spelled(tensor));
  };
  for (const TensorArgument& input : function.inputs) add(input, "const ", inputs);
  for (const TensorArgument& output : function.outputs) add(output, "", outputs);
  // C++ does not allow an empty array, so an empty list gets one zero element.
  const auto elements = [](const Lines& items) { return items.empty() ? "{}" : llvm::join(items, ", "); };
  return formatv(method_pattern, shapes.empty() ? "Has no tensors" : llvm::join(shapes, "; "),
                 function.identifier, llvm::join(parameters, ", "), elements(sizes), elements(inputs),
                 elements(outputs), elements(lengths), prefix, number);
}

std::pair<const StringRef, std::string> inclusion(StringRef pattern_name, StringRef name) {
  return {pattern_name, "\"" + name.str() + "\""};
}

} // namespace

std::string c_header(const Interface& interface, const Footprint& footprint, ArrayRef<InputColumns> columns) {
  const std::string memory = formatv(memory_pattern, StringRef(interface.prefix).upper(),
                                     footprint.context_bytes, footprint.arena_bytes, footprint.thread_bytes,
                                     footprint.saved_state_bytes, footprint.has_embedded_weights ? 1 : 0);
  return fill(c_pattern, interface.prefix,
              {{"/* @memory@ */", memory}, {"/* @entries@ */", Declarations(interface, columns).text()}});
}

std::string cpp_header(const Interface& interface, StringRef c_header_name) {
  Lines methods;
  for (const auto [number, function] : llvm::enumerate(interface.functions))
    methods.push_back(method_of(function, number, interface.prefix));
  return fill(cpp_pattern, interface.prefix,
              {inclusion("\"api.h\"", c_header_name), {"/* @entries@ */", llvm::join(methods, "\n\n  ")}});
}

std::string text_header(const Interface& interface, StringRef c_header_name) {
  return fill(text_pattern, interface.prefix, {inclusion("\"api.h\"", c_header_name)});
}

} // namespace fhc::library
