// Every setting that a model reads is taken to give its weights their meaning, unless it is neutral. It is
// neutral if it chooses how a build runs the model, if the model declares it so, or if a trial shows that it
// sets nothing but the bounds of sizes. For example, a forecaster that was trained with `n_head = 4` and
// `batch = 32` may be built with `batch = 1`, and not with `n_head = 2`, although no shape would differ.
#include "compiler/import/cpp/build_settings.h"

#include "codegen/common/built_settings.h"
#include "compiler/import/cpp/data_settings.h"
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "runtime/settings/command_settings.h"
#include "runtime/support/nearest.h"
#include "runtime/weights/built_settings.h"

#include <deque>

namespace fhc {

namespace io = fh::io;

/// How the model read a setting; dsl/fh/model/print.h writes this.
struct BuildSettings::Use {
  std::optional<std::string> fallback;
  bool is_number = false;
  bool is_neutral = false;

  static std::map<std::string, Use> all_of(ModuleOp model) {
    std::map<std::string, Use> uses;
    for (const auto row : attrs::settings.of(model).getAsRange<mlir::DictionaryAttr>()) {
      Use& use = uses[row.getAs<mlir::StringAttr>("key").str()];
      use = {.is_number = row.contains("number"), .is_neutral = row.contains("neutral")};
      if (const auto fallback = row.getAs<mlir::StringAttr>("fallback"))
        use.fallback = use.spelt(fallback.str());
    }
    return uses;
  }

  std::string spelt(const std::string& value) const {
    return is_number ? io::canonical_number(value) : value;
  }
};

namespace {

/// Each build makes these choices for itself, so no checkpoint supplies them.
constexpr std::array<std::string_view, 4> build_choices = {"kv_cache", "quantize", "quantize_activations",
                                                           "training"};

bool is_run_setting(const std::string& key) {
  return io::is_command_setting(key) && (key.starts_with("train.") || io::lies_under_any(key, io::run_keys));
}

/// Tells whether a key is always neutral. `lora.targets` is, because the adapters' own tensors show which
/// layers they are for.
bool is_neutral_by_name(const std::string& key) {
  return key == "context" || llvm::is_contained(build_choices, key) || is_run_setting(key) ||
         io::lies_under(key, "lora.targets") || key.starts_with(io::labels_prefix);
}

/// Gives the settings that come from the checkpoint. If --config has any key under "data." or "train.", the
/// checkpoint's run settings in that table are dropped, so that two runs are not mixed.
io::Settings supplied_by(const io::Checkpoint& checkpoint, const io::Settings& configured) {
  io::Settings supplied = io::recorded_settings(checkpoint);
  const auto version = supplied.extract(io::trained::version_key);
  if (!version || version.mapped() == "1") supplied.merge(checkpoint.settings());
  for (const std::string table : {"data.", "train."})
    if (llvm::any_of(configured, [&](const auto& row) { return row.first.starts_with(table); }))
      std::erase_if(supplied, [&](const auto& row) {
        return row.first.starts_with(table) && is_run_setting(row.first);
      });
  return supplied;
}

/// The graph without its first line, which lists the settings, and with `T` in place of `T(1, 512)`.
std::string without_bounds(StringRef graph) {
  std::string rest;
  for (graph = graph.split('\n').second; !graph.empty();) {
    const auto [before, after] = graph.split('(');
    const auto [inside, later] = after.split(')');
    const bool are_bounds =
        inside.contains(',') && inside.find_first_not_of("0123456789, ") == StringRef::npos;
    rest.append(before).append(are_bounds ? "" : "(");
    graph = are_bounds ? later : after;
  }
  return rest;
}

/// Finds a known key that `key` nearly spells, and that is not given too. An array's first element counts as
/// the array.
const std::string* find_near_miss(const std::string& key, const std::vector<std::string>& known,
                                  const io::Settings& given) {
  const StringRef stem = StringRef(key).ends_with(".0") ? StringRef(key).drop_back(2) : StringRef(key);
  for (const std::string& wanted : known)
    if (!given.contains(wanted) && (io::is_near_miss(key, wanted) || io::is_near_miss(stem, wanted)))
      return &wanted;
  return nullptr;
}

StringRef last_name(StringRef key) { return key.substr(key.rfind('.') + 1); }

} // namespace

BuildSettings::BuildSettings(const ModelOptions& options, const io::Checkpoint* checkpoint)
    : config_(options.config), checkpoint_(checkpoint) {
  if (!config_.empty()) configured_ = io::read_settings(config_);
  if (checkpoint != nullptr) values_ = supplied_by(*checkpoint, configured_);
  if (!config_.empty()) values_ = io::read_settings(config_, values_);
  for (const std::string& assignment : options.assignments) {
    assigned_ = io::parse_assignment(assignment, assigned_);
    values_ = io::parse_assignment(assignment, values_);
  }
  for (const auto& [key, value] : settings_from_data(options, values_))
    values_[key] = configured_[key] = value;
}

fh_setting_source BuildSettings::source_of(const std::string& key) const {
  if (!values_.contains(key)) return FH_FROM_NOWHERE;
  if (assigned_.contains(key)) return FH_FROM_FLAG;
  return configured_.contains(key) ? FH_FROM_CONFIG : FH_FROM_CHECKPOINT;
}

void BuildSettings::check_keys(ModuleOp model) const {
  std::vector<std::string> asked;
  for (const auto& [key, use] : Use::all_of(model)) asked.push_back(key);
  std::vector<std::string> known = asked;
  if (entry_with(Role::train, model) || entry_with(Role::predict, model)) {
    known.insert(known.end(), io::data_layout_keys.begin(), io::data_layout_keys.end());
    known.insert(known.end(), io::run_keys.begin(), io::run_keys.end());
  }
  const auto is_read = [&](const std::string& key) {
    return llvm::is_contained(asked, key) || io::lies_under_any(key, io::data_layout_keys) ||
           io::lies_under_any(key, io::run_keys);
  };

  for (const io::Settings* given : {&configured_, &assigned_})
    for (const auto& [key, value] : *given) {
      if (is_read(key)) continue;
      std::string message = given == &configured_ ? config_.string() + ": " : "";
      message += "the model has no setting '" + key + "'";
      if (const std::string* wanted = find_near_miss(key, known, *given))
        throw std::runtime_error(message.append("; did you mean '").append(*wanted).append("'?"));
      // Some of these keys are read only by a model that trains, so data_settings.cpp checks them.
      if (io::is_command_setting(key)) continue;
      // An unknown key in a file is only a warning, since other programs may read that file. One in a flag is
      // an error.
      if (given == &assigned_) throw std::runtime_error(message + io::suggest(key, asked));
      llvm::errs() << "fhc: warning: " << message << io::suggest(key, asked) << '\n';
    }
}

bool BuildSettings::sets_only_bounds(const std::string& key, const Use& use, const std::string& graph,
                                     Describe describe) const {
  // A trial runs the model's source again, so it is skipped for a value from another framework's checkpoint,
  // which the user did not choose.
  if (source_of(key) == FH_FROM_CHECKPOINT && !checkpoint_->is_trained_by_fhc()) return false;
  int32_t number = 0;
  if (!use.is_number ||
      StringRef(values_.contains(key) ? values_.at(key) : use.fallback.value_or("")).getAsInteger(10, number))
    return false;
  const auto is_bound = [&](int64_t bound) {
    return StringRef(graph).contains(", " + std::to_string(bound) + ")");
  };
  if (!is_bound(number) && !is_bound(number - int64_t{1})) return false;
  io::Settings changed = values_;
  changed[key] = std::to_string(number + int64_t{1});
  const std::optional<std::string> other = describe(changed);
  // The two graphs must differ, and only in their bounds. Equal graphs prove nothing, since the model may
  // have rounded the number down.
  return other && StringRef(*other).split('\n').second != StringRef(graph).split('\n').second &&
         without_bounds(*other) == without_bounds(graph);
}

fh_match BuildSettings::match_with_stated(const std::string& key) const {
  const fh_setting_source source = source_of(key);
  // A value that the user set on purpose need not match what the weights state.
  if (io::is_command_setting(key) || source == FH_FROM_FLAG) return FH_MATCH_NEVER;
  if (checkpoint_ != nullptr) return source == FH_FROM_CONFIG ? FH_MATCH_NEVER : FH_MATCH_ALWAYS;
  // Without a checkpoint, the file of settings is taken to describe the future weights. A key that the file
  // has only in another table is not compared, since the weights may spell it either way.
  const auto is_respelt = [&](const auto& row) { return last_name(row.first) == last_name(key); };
  return source == FH_FROM_NOWHERE && llvm::any_of(values_, is_respelt) ? FH_MATCH_NEVER
                                                                        : FH_MATCH_IF_PRESENT;
}

bool BuildSettings::is_recorded(const std::string& key) const {
  // The context is not recorded for a pretrained model, which is often tuned in a short context to save
  // memory and then run in its full one.
  if (key == "context" && checkpoint_ != nullptr && !checkpoint_->settings().empty()) return false;
  return values_.contains(key) && !llvm::is_contained(build_choices, key);
}

/// Adds to `uses` the options that the model did not ask for.
void BuildSettings::record_options(ModuleOp model, std::map<std::string, Use>& uses) const {
  mlir::Builder builder(model);
  SmallVector<mlir::Attribute> options;
  for (const auto& [key, use] : uses)
    if (io::is_command_setting(key)) options.push_back(builder.getStrArrayAttr({"asked:" + key}));
  for (const auto& [key, value] : values_) {
    // A key from the checkpoint is dropped if this model does not read it, as happens when the optimizer has
    // changed.
    const bool is_wanted = uses.contains(key) || source_of(key) != FH_FROM_CHECKPOINT ||
                           io::lies_under_any(key, io::data_layout_keys) ||
                           io::lies_under_any(key, io::run_keys);
    // A library names the labels that were learnt in its header, and keeps them in the checkpoints that it
    // saves.
    if (key.starts_with(io::labels_prefix)) uses.try_emplace(key);
    if (!io::is_command_setting(key) || !is_wanted) continue;
    options.push_back(builder.getStrArrayAttr({key, value}));
    uses.try_emplace(key);
  }
  attrs::options.set(model, builder.getArrayAttr(options));

  // The commands read these keys even if the model does not. So all are listed, and weights that set one
  // which this build lacks are refused.
  if (llvm::any_of(values_,
                   [](const auto& row) { return io::lies_under_any(row.first, io::data_layout_keys); })) {
    for (const std::string_view key : io::data_layout_keys) uses.try_emplace(std::string(key));
    // The weights hold their own scaling, so a build that asks for none serves any that its model can.
    uses["data.scaling"] = {.fallback = io::unrecorded_scaling,
                            .is_neutral = !values_.contains("data.scaling") && !needs_fitted_scaling(model)};
  }
}

void BuildSettings::record(ModuleOp model, const std::string& graph, Describe describe) const {
  std::map<std::string, Use> uses = Use::all_of(model);
  record_options(model, uses);
  std::deque<std::string> texts;
  std::vector<fh_built_setting> rows;
  for (const auto& [key, use] : uses) {
    const bool is_neutral = use.is_neutral || is_neutral_by_name(key) ||
                            (!io::is_command_setting(key) && sets_only_bounds(key, use, graph, describe));
    // Adapters may be added to weights that have none.
    const fh_match with_recorded = key.starts_with("lora.") ? FH_MATCH_IF_PRESENT : FH_MATCH_ALWAYS;
    rows.push_back(
        {.name = key.c_str(),
         .value = values_.contains(key) ? texts.emplace_back(use.spelt(values_.at(key))).c_str() : nullptr,
         .fallback = use.fallback ? use.fallback->c_str() : nullptr,
         .match_stated = is_neutral ? FH_MATCH_NEVER : match_with_stated(key),
         .match_recorded = is_neutral ? FH_MATCH_NEVER : with_recorded,
         .source = source_of(key),
         .is_recorded = is_recorded(key) ? 1 : 0});
  }
  set_built_settings(model, rows);
  if (checkpoint_ == nullptr) return;
  if (const std::string difference = fh::host::find_difference(rows, *checkpoint_, "build");
      !difference.empty())
    throw std::runtime_error(checkpoint_->path().string() + " " + difference +
                             "; leave the setting out, and the checkpoint supplies it");
}

} // namespace fhc
