#include "compiler/tools/check/check.h"

#include "compiler/driver/arguments.h"
#include "compiler/import/cpp/model_source.h"
#include "compiler/ir/properties.h"
#include "compiler/tools/check/calls.h"
#include "compiler/tools/check/dump.h"
#include "compiler/tools/check/gradients.h"
#include "compiler/tools/check/kernels.h"
#include "runtime/session/compile_notice.h"
#include "runtime/support/nearest.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc::checking {
namespace {

Target runnable_target(const std::string& name, bool allows_tf32) {
  Target target = require_target(name, allows_tf32);
  if (!runs_here(target.host))
    throw std::runtime_error("this machine cannot run code for the target '" + name + "'");
  return target;
}

/// Finds the first result that differs from `expected`, and says where it is computed and how it differs.
std::optional<Failure> first_difference(std::span<const host::Tensor> results,
                                        function_ref<Array(size_t)> expected, const Expectation& expectation,
                                        Judge& judge, const std::string& what) {
  for (const auto [i, result] : llvm::enumerate(results))
    if (const std::string how = judge.mismatch(result.name, array_of(result), expected(i)); !how.empty())
      return Failure(expectation.place_of(result.name), llvm::join_items("", result.name, what, "\n  ", how));
  return std::nullopt;
}

std::vector<host::Tensor> keyed(host::Trace trace) {
  for (host::Tensor& tensor : trace.tensors) tensor.name = value_key(tensor.name);
  return std::move(trace.tensors);
}

class Checker {
public:
  explicit Checker(const CheckOptions& options)
      : options_(options), target_(runnable_target(options.target, options.allows_tf32)),
        parameters_(options.model.weights) {
    if (find_target(options.against))
      other_target_ = runnable_target(options.against, options.allows_tf32);
    else if (!options.against.empty() && !std::filesystem::exists(options.against))
      throw std::runtime_error("--against takes a target or a file, and '" + options.against +
                               "' is neither");
    else if (!options.against.empty())
      dump_ = std::make_shared<io::SafetensorsFile>(options.against);
    if (options.allows_tf32 && !target_.gpu && !(other_target_ && other_target_->gpu))
      throw std::runtime_error("--tf32 needs a GPU as a target");
    inputs_ = options.inputs.empty() ? dump_ : std::make_shared<io::SafetensorsFile>(options.inputs);
    host::FileGuard files;
    files.reads(options.inputs);
    if (dump_) files.reads(options.against);
    files.writes(options.trace_file);
    declare_inputs(options.model, files);

    source_ = load_model(options.model, *context_, files);
    choose_entries();
    require_known_sizes();
    // A call that is too large is refused before anything is compiled, and before its inputs are allocated.
    if (uses_evaluator())
      for (const std::string& entry : entries_)
        Expectation(*source_, entry).require_affordable(options_.sizes);
    locate_names(*source_);
  }

  void run() {
    program_ = std::make_unique<Program>(*source_, target_, parameters_, entries_, !uses_evaluator());
    if (other_target_)
      other_ = std::make_unique<Program>(*source_, *other_target_, parameters_, entries_, false);
    Bytes state = program_->state();
    for (const std::string& entry : entries_) {
      const Expectation expectation(*source_, entry);
      std::vector<Call> calls = inputs_ ? std::vector{call_from(*inputs_, *program_, entry, options_.sizes)}
                                        : seeded_calls(*program_, entry, options_.sizes);
      if (options_.traces) calls.resize(1);
      for (Call& call : calls) {
        call.state = state;
        // In a later call, such as one step of a scan from zeros, a right model may have values that are
        // zero.
        allows_zeros_ = options_.allows_zeros || &call != &calls.front();
        check(call, expectation);
        if (options_.checks_kernels)
          report(call, std::to_string(check_kernels(*program_, call)) + " launches agree with the evaluator");
        if (&call == &calls.front() && uses_evaluator() && !options_.skips_gradients)
          for (const std::string& line : check_gradients(*source_, call, loader(call))) report(call, line);
        state = program_->state();
      }
    }
  }

private:
  bool uses_evaluator() const { return options_.against.empty() && !options_.traces; }

  void choose_entries() {
    if (!options_.entry.empty()) require_entry(*source_, options_.entry);
    for (EntryOp entry : source_->getOps<EntryOp>())
      if (options_.entry.empty() ? !inputs_ || has_inputs(*inputs_, entry)
                                 : entry.getName() == options_.entry)
        entries_.emplace_back(entry.getName());
    if (entries_.empty())
      throw std::runtime_error(
          "the file has the inputs of no entry; save them under their names, or give --inputs. "
          "With --entry you will be told which is missing");
    if (!options_.trace_file.empty() && entries_.size() > 1)
      throw std::runtime_error("--trace-file needs an --entry: one of " + llvm::join(entries_, ", "));
    if (!dump_) return;
    // A dump holds one call that had no state, so an entry that writes none is preferred, and then the one
    // with the most values in the dump.
    const auto fit = [&](const std::string& entry) {
      const auto is_saved = [&](const host::Label& label) { return dump_->find(label.name) != nullptr; };
      return std::pair(find_entry(*source_, entry).getOps<WriteOp>().empty(),
                       llvm::count_if(Expectation(*source_, entry).labels(), is_saved));
    };
    entries_ = {std::ranges::max(entries_, {}, fit)};
  }

  void require_known_sizes() const {
    std::vector<std::string> known;
    for (const std::string& entry : entries_)
      for (const fh::Symbol& size : symbols_under(find_entry(*source_, entry)))
        known.emplace_back(size.name.view());
    for (const auto& [name, value] : options_.sizes)
      if (!llvm::is_contained(known, name))
        throw std::runtime_error("no entry that is checked has a size '" + name + "'" +
                                 io::suggest(name, known));
  }

  std::function<Array(StringRef)> loader(const Call& call) const {
    return [this, &call](StringRef name) { return program_->variable(name, call); };
  }

  static void report(const Call& call, const std::string& line) {
    llvm::outs() << call.text() << ": " << line << '\n';
    llvm::outs().flush();
  }

  bool is_fault(const host::Observation& value) const {
    const bool is_allowed = (allows_zeros_ && value.verdict() == io::Verdict::all_zero) ||
                            (options_.allows_infinities && value.verdict() == io::Verdict::infinite);
    return value.is_alarming() && !is_allowed;
  }

  std::string where(const Call& call) const {
    return "\n  in " + call.text() + (inputs_ ? "" : ", on seeded inputs");
  }

  [[noreturn]] void report_clamped(const Call& call, const ClampedIndex& clamped) const {
    throw Failure(clamped.place, "the index " + std::to_string(clamped.index) + " is clamped into 0.." +
                                     std::to_string(clamped.limit - 1) + where(call) +
                                     "; if that is meant, write it with clamp()");
  }

  void require_healthy(const Call& call, std::span<const host::Observation> values,
                       const host::SourceVerdicts& sources) const {
    const auto fault = llvm::find_if(values, [&](const host::Observation& value) { return is_fault(value); });
    if (fault == values.end()) return;
    std::string text = host::fault_text(*fault, sources) + where(call);
    if (fault->verdict() == io::Verdict::all_zero) text += "; if that is meant, give --allow-zeros";
    if (fault->verdict() == io::Verdict::infinite) text += "; if that is meant, give --allow-infinities";
    throw Failure(fault->label.place, text);
  }

  Judge judge(const Call& call, const Expectation& expectation, double tolerance) const {
    // A tolerance that the user chooses gets no further allowance for the noise of rounding.
    if (options_.tolerance) return {*options_.tolerance, [](const std::string&) { return 0.0; }};
    const Target& rougher = other_target_ && other_target_->gpu ? *other_target_ : target_;
    return {tolerance, noise_of(expectation.oracle(), call, loader(call), rougher)};
  }

  void check(const Call& call, const Expectation& expectation) {
    if (uses_evaluator()) return check_against_evaluator(call, expectation);
    const host::Trace trace = program_->trace(call);
    if (options_.traces) llvm::outs() << call.text() << ":\n" << trace.table();
    if (!options_.trace_file.empty()) trace.save(options_.trace_file);
    require_healthy(call, trace.values, trace.sources);
    if (other_) check_against_other(call, expectation);
    if (!dump_) return;
    Judge by_dump = judge(call, expectation, tolerance_against(*dump_, expectation));
    check_against(*dump_, host::require_entry(program_->tables(), call.entry), call, trace,
                  program_->run(call), by_dump, llvm::outs());
    report(call, by_dump.summary("value"));
  }

  void check_against_evaluator(const Call& call, const Expectation& expectation) {
    const Expectation::Run expected = expectation.run(call, loader(call));
    require_healthy(call, expected.values, expected.sources);
    Judge by_evaluator = judge(call, expectation, expectation.oracle().tolerance().same_rounding);
    const auto compare = [&](const std::vector<host::Tensor>& results, const std::string& what) {
      return first_difference(
          results, [&](size_t i) { return expected.results.at(results[i].name); }, expectation, by_evaluator,
          what);
    };
    const std::optional<Failure> failure = compare(program_->run(call), " differs from the evaluator's");
    // The program has accepted the call, so this index is one that it clamps without a check.
    if (expected.clamped) report_clamped(call, *expected.clamped);
    if (!failure) return report(call, by_evaluator.summary("result"));
    locate(call, *failure, [&] {
      return compare(traced_on(target_, call), " is the first value that differs from the evaluator's");
    });
  }

  void check_against_other(const Call& call, const Expectation& expectation) {
    Judge by_other = judge(call, expectation, expectation.oracle().tolerance().same_rounding);
    const auto compare = [&](const std::vector<host::Tensor>& here, const std::vector<host::Tensor>& there,
                             const std::string& what) {
      return first_difference(
          here, [&](size_t i) { return array_of(there[i]); }, expectation, by_other,
          what + " between " + options_.target + " and " + options_.against);
    };
    const std::optional<Failure> failure = compare(program_->run(call), other_->run(call), " differs");
    if (!failure) return report(call, by_other.summary("result"));
    locate(call, *failure, [&] {
      return compare(keyed(program_->trace(call)), traced_on(*other_target_, call),
                     " is the first value that differs");
    });
  }

  std::vector<host::Tensor> traced_on(const Target& target, const Call& call) {
    return keyed(Program(*source_, target, parameters_, call.entry, true).trace(call));
  }

  /// Looks for the cause of a wrong result: first among the kernels, and then among the named values.
  [[noreturn]] void locate(const Call& call, const Failure& symptom,
                           function_ref<std::optional<Failure>()> first_value) const {
    llvm::outs() << symptom.what() << "\n  in " << call.text() << '\n';
    llvm::outs().flush();
    for (const auto& [program, name] :
         {std::pair(program_.get(), options_.target), {other_.get(), options_.against}}) {
      if (program == nullptr) continue;
      report(call, "launching the kernels for " + name + " one by one");
      check_kernels(*program, call);
    }
    report(call, "each kernel is right by itself, so a pass or the memory plan may be at fault");
    throw first_value().value_or(symptom);
  }

  const CheckOptions& options_;
  Target target_;
  std::optional<Target> other_target_;
  std::shared_ptr<io::SafetensorsFile> dump_;
  std::shared_ptr<io::SafetensorsFile> inputs_;
  Parameters parameters_;
  std::unique_ptr<mlir::MLIRContext> context_ = make_context();
  mlir::OwningOpRef<ModuleOp> source_;
  std::vector<std::string> entries_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Program> other_;
  bool allows_zeros_ = false;
};

} // namespace
} // namespace fhc::checking

bool fhc::check(const CheckOptions& options) {
  const fh::host::CompileNotice notice(
      [](const std::string& text) { llvm::errs() << "fhc: " << text << '\n'; });
  try {
    checking::Checker(options).run();
    llvm::outs() << "The check has passed.\n";
    return true;
  } catch (const checking::Failure& failure) {
    llvm::outs() << failure.what() << '\n';
    return false;
  }
}
