#include "compiler/tools/explain/explain.h"

#include "compiler/driver/arguments.h"
#include "compiler/import/cpp/model_source.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/interleaving.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/reasons.h"
#include "compiler/tools/explain/report.h"
#include "runtime/support/atomic_file.h"
#include "runtime/support/nearest.h"

#include <fstream>
#include <iostream>

namespace fhc {
namespace explanation {
namespace {

void refuse_unknown_sizes(const Sizes& given, ArrayRef<EntryOp> entries) {
  std::vector<std::string> known;
  for (const EntryOp entry : entries)
    for (const auto& [name, size] : choose_sizes(entry, {}))
      if (!llvm::is_contained(known, name)) known.push_back(name);
  for (const std::string& name : llvm::make_first_range(given))
    if (!llvm::is_contained(known, name))
      throw std::runtime_error("there is no run-time size '" + name + "'" + fh::io::suggest(name, known));
}

SmallVector<EntryOp> choose_entries(ModuleOp model, const std::optional<std::string>& wanted) {
  SmallVector<EntryOp> chosen;
  for (EntryOp entry : model.getOps<EntryOp>())
    if (!entry.getPacker() && !entry.isVariant() && (!wanted || *wanted == entry.getName()))
      chosen.push_back(entry);
  return chosen;
}

/// Reports on those of the entry and its variants that a call with the given sizes can reach, the most
/// general first.
void add_variants(Report& report, EntryOp entry, const Sizes& given, const cuda::Program* gpu) {
  const auto place = std::ssize(report.entries);
  for (EntryOp variant : variants_of(entry)) {
    Sizes sizes = given;
    bool fits = true;
    for (const StringRef name : variant.getNarrowedSizes()) {
      const int64_t size = sizes.try_emplace(name.str(), variant.getLimit()).first->second;
      fits &= size >= 1 && size <= variant.getLimit();
    }
    if (!fits) continue;
    report.entries.insert(report.entries.begin() + place, survey(variant, choose_sizes(entry, sizes), gpu));
    if (sizes == given) return;
  }
}

/// Turns "layers.12.fc1" into "layers.*.fc1".
std::string without_numbers(StringRef name) {
  SmallVector<StringRef> parts;
  for (const StringRef part : llvm::split(name, '.'))
    parts.push_back(!part.empty() && llvm::all_of(part, llvm::isDigit) ? "*" : part);
  return llvm::join(parts, ".");
}

class SpaceBuilder {
public:
  void add(StringRef name, const std::string& type, mlir::Type stored, mlir::IntegerAttr offset) {
    const auto [place, is_new] = places_.try_emplace({without_numbers(name), type}, families_.size());
    if (is_new) families_.push_back({name.str(), type, type_of(stored).max_bytes()});
    Family& family = families_[place->second];
    if (!is_new) family.name = place->first.first;
    family.offsets.push_back(offset.getInt());
  }

  Space finish(mlir::IntegerAttr total) && { return {total.getInt(), std::move(families_)}; }

private:
  std::vector<Family> families_;
  std::map<std::pair<std::string, std::string>, size_t> places_;
};

void add_variables(Report& report, ModuleOp model) {
  SpaceBuilder weights;
  SpaceBuilder state;
  for (ParameterOp op : model.getOps<ParameterOp>()) {
    if (op.getDropped()) continue;
    const fh::Type listed = op.getListedType();
    const fh::Text spelling =
        op.getFormatAttr() ? fh::text(format_of(op.getFormatAttr()).name, listed.shape) : fh::text(listed);
    const std::string type(spelling.view());
    weights.add(op.getSymName(), type, op.getStoredType(), op.getOffsetAttr());
    if (op.getStateOffsetAttr())
      state.add(op.getSymName(), type, op.getStoredType(), op.getStateOffsetAttr());
  }
  for (StateOp op : model.getOps<StateOp>())
    state.add(op.getSymName(), std::string(fh::text(type_of(op.getType())).view()), op.getType(),
              op.getOffsetAttr());
  report.weights = std::move(weights).finish(attrs::weight_bytes.of(model));
  report.state = std::move(state).finish(attrs::state_bytes.of(model));
}

void add_source(Report& report, StringRef file) {
  const auto [source, is_new] = report.sources.try_emplace(file.str());
  std::error_code absent;
  if (!is_new || !std::filesystem::is_regular_file(source->first, absent)) return;
  std::ifstream stream(source->first);
  for (std::string line; std::getline(stream, line);) source->second.push_back(line);
}

Report make_report(ModuleOp model, const Target& target, const ExplainOptions& options) {
  const SmallVector<EntryOp> entries = choose_entries(model, options.entry);
  refuse_unknown_sizes(options.sizes, entries);
  const std::optional<cuda::Program> gpu =
      target.gpu ? std::optional(cuda::plan_launches(model, *target.gpu)) : std::nullopt;

  Report report{.model = options.model.source, .target = options.target};
  add_variables(report, model);
  for (const EntryOp entry : entries) add_variants(report, entry, options.sizes, gpu ? &*gpu : nullptr);
  for (const Entry& entry : report.entries)
    for (const Step& step : entry.steps)
      for (const SourceLine& line : step.lines)
        if (!line.is_node()) add_source(report, line.file);
  return report;
}

} // namespace

StringRef Report::text_of(const SourceLine& line) const {
  if (line.is_node()) return "";
  const std::vector<std::string>& lines = sources.find(std::string_view(line.file))->second;
  return line.number >= 1 && line.number <= lines.size() ? StringRef(lines[line.number - 1]).trim() : "";
}

} // namespace explanation

void explain(const ExplainOptions& options) {
  const Target target = require_target(options.target, options.allows_tf32);
  if (!target.gpu && options.allows_tf32) throw std::runtime_error("--tf32 needs a GPU as the --target");
  fh::host::FileGuard files;
  files.writes(options.html);
  declare_inputs(options.model, files);
  // The page is opened first, so that a bad path is reported before the work is done.
  std::optional<fh::io::AtomicFile> page;
  if (!options.html.empty()) page.emplace(options.html);

  const std::unique_ptr<mlir::MLIRContext> context = make_context();
  const mlir::OwningOpRef<ModuleOp> model = load_model(options.model, *context, files);
  if (options.entry) require_entry(*model, *options.entry);
  ask_for_reasons(*model);
  lower(*model, target);
  const explanation::Report report = explanation::make_report(*model, target, options);
  if (page) {
    page->append(as_page(report));
    page->commit();
  }
  if (page && !options.json) return;
  if (!(std::cout << (options.json ? as_json(report) + "\n" : as_text(report)) << std::flush))
    throw std::runtime_error("cannot write to stdout");
}

} // namespace fhc
