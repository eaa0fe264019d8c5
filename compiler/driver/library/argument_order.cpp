// Compares the order in which the C++ compiler evaluated a model's inputs with the order in which they are
// written. The call stacks of two ops diverge at two calls within one function of the model. In unoptimised
// code the addresses of those calls show which was evaluated first, and the debug line table shows which is
// written first. For example, in `f(input("x"), input("y"))` GCC on x86-64 gives the call for "y" the lower
// address and the later column. Whole stacks are compared so that this also works for inputs that are
// declared inside helper functions.
#include "compiler/driver/library/argument_order.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/DebugInfo/Symbolize/Symbolize.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SourceMgr.h>

namespace fhc::library {
namespace {

/// Return addresses, the outermost first.
using CallStack = ArrayRef<int64_t>;

/// The length of the comment or literal that begins `text`, and otherwise 1.
size_t token_length(StringRef text, char before) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/"), text.size()) + 2;
  if (text[0] != '"' && (text[0] != '\'' || llvm::isAlnum(before))) return 1;
  size_t length = 1;
  while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
  return length + 1;
}

/// The parentheses that open at `open`, with all that lies between them.
StringRef parenthesised(const char* open) {
  const StringRef text = open;
  size_t length = 1;
  for (int depth = 1; depth > 0 && length < text.size();
       length += token_length(text.substr(length), text[length - 1]))
    depth += static_cast<int>(text[length] == '(') - static_cast<int>(text[length] == ')');
  return text.take_front(length);
}

class CallSites {
public:
  explicit CallSites(std::string program) : program_(std::move(program)) {}

  /// If one expression evaluated `earlier` before `later` but spells them in the other order, this gives its
  /// "FILE:LINE: ".
  std::optional<std::string> inversion(CallStack earlier, CallStack later) {
    const auto [first, second] = std::ranges::mismatch(earlier, later);
    // If the later op comes from an earlier address, a loop has gone round, so the two are not in one
    // expression.
    if (earlier.end() - first < 2 || later.end() - second < 2 || *first > *second) return std::nullopt;
    const Site &a = site_of(*first), &b = site_of(*second);
    if (a.arguments.empty() || b.arguments.empty() || a.file != b.file || a.function != b.function)
      return std::nullopt;
    const bool is_inverted =
        a.arguments.begin() < b.arguments.begin()
            ? b.arguments.end() <= a.arguments.end()
            : b.arguments.end() <= a.arguments.begin() || are_siblings(first[1], second[1]);
    if (!is_inverted) return std::nullopt;
    return llvm::formatv("{0}:{1}: ", b.file, std::min(a.line, b.line)).str();
  }

private:
  /// GCC places a call at its opening parenthesis, and that of a constructor at the closing one. But a call
  /// that is itself an argument, passed by value, gets the place of the call around it.
  struct Site {
    std::string file;
    std::string function;
    unsigned line = 0;
    StringRef arguments = {}; ///< in the source; empty in a macro, and without a line table
  };

  /// The later call may seem to enclose the earlier one only because GCC gave it the place of the call around
  /// both. It is taken for a sibling if it calls the same function as the earlier one, or a function that
  /// takes no tensor.
  bool are_siblings(int64_t in_earlier, int64_t in_later) {
    const std::string& function = site_of(in_later).function;
    return function == site_of(in_earlier).function || function.starts_with("fh::Entry::input(") ||
           function.starts_with("fh::Model::");
  }

  const Site& site_of(int64_t return_address) {
    const auto [place, is_new] = sites_.try_emplace(return_address);
    Site& site = place->second;
    if (!is_new) return site;
    const llvm::object::SectionedAddress call{static_cast<uint64_t>(return_address) - 1};
    const std::optional<llvm::DILineInfo> found =
        llvm::expectedToOptional(symbolizer_.symbolizeCode(program_, call));
    if (!found) return site;
    site = {llvm::sys::path::remove_leading_dotslash(found->FileName).str(), found->FunctionName,
            found->Line};
    const char* text = text_at(site.file, found->Line, found->Column);
    if (text != nullptr && *text == '(') site.arguments = parenthesised(text);
    if (text != nullptr && *text == ')') site.arguments = {text, 1};
    return site;
  }

  const char* text_at(const std::string& file, unsigned line, unsigned column) {
    if (!buffers_.contains(file)) {
      auto contents = llvm::MemoryBuffer::getFile(file);
      buffers_[file] = contents ? sources_.AddNewSourceBuffer(std::move(*contents), {}) : 0;
    }
    if (buffers_[file] == 0) return nullptr;
    return sources_.FindLocForLineAndColumn(buffers_[file], line, column).getPointer();
  }

  std::string program_;
  llvm::symbolize::LLVMSymbolizer symbolizer_;
  llvm::SourceMgr sources_;
  llvm::StringMap<unsigned> buffers_; ///< their numbers in `sources_`; 0 for a file that cannot be read
  std::map<int64_t, Site> sites_;
};

/// An op's use of a size, or its declaration of an input or an output.
struct Mention {
  std::string name;
  CallStack stack;
  std::string moved_at = {}; ///< the place of an inversion that has moved it forward
};

std::vector<std::string> first_mentions(ArrayRef<Mention> mentions) {
  std::vector<std::string> names;
  for (const Mention& mention : mentions)
    if (!llvm::is_contained(names, mention.name)) names.push_back(mention.name);
  return names;
}

void require_order(EntryOp entry, StringRef kind, std::vector<Mention> mentions, CallSites& sites) {
  const std::vector<std::string> evaluated = first_mentions(mentions);
  if (evaluated.size() < 2) return;
  // This is an insertion sort, because only mentions within one expression can be compared.
  for (size_t next = 1; next < mentions.size(); ++next) {
    for (size_t i = next; i > 0; --i) {
      const std::optional<std::string> place = sites.inversion(mentions[i - 1].stack, mentions[i].stack);
      if (!place) break;
      mentions[i].moved_at = *place;
      std::swap(mentions[i - 1], mentions[i]);
    }
  }
  const std::vector<std::string> written = first_mentions(mentions);
  const auto [was, is] = std::ranges::mismatch(evaluated, written);
  if (was == evaluated.end()) return;
  throw std::runtime_error(llvm::formatv(
      "{0}the {1}s '{2}' and '{3}' of the entry '{4}' first appear in one expression, so their order among "
      "the library's arguments depends on the C++ compiler. Give each a statement of its own; to keep the "
      "order that this compiler gives, for callers that exist, put '{3}' first",
      std::ranges::find(mentions, *is, &Mention::name)->moved_at, kind, *is, *was, entry.getName()));
}

} // namespace

void require_source_order(ModuleOp model, const std::filesystem::path& program,
                          ArrayRef<std::string> entries) {
  CallSites sites(program);
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (!entries.empty() && !llvm::is_contained(entries, entry.getName())) continue;
    std::vector<Mention> sizes, inputs, outputs;
    entry.walk([&](Operation* op) {
      const auto stack = attrs::call_stack.of(op);
      if (!stack) return;
      for (const fh::Symbol& size : symbols_under(op))
        sizes.push_back({std::string(size.name.view()), stack});
      if (auto input = dyn_cast<InputOp>(op)) inputs.push_back({input.getName().str(), stack});
      if (auto output = dyn_cast<OutputOp>(op)) outputs.push_back({output.getName().str(), stack});
    });
    require_order(entry, "input", std::move(inputs), sites);
    require_order(entry, "size", std::move(sizes), sites);
    require_order(entry, "output", std::move(outputs), sites);
  }
}

} // namespace fhc::library
