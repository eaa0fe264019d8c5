#include "runtime/cli/parts.h"
#include "runtime/cli/progress.h"
#include "runtime/cli/stop_requests.h"
#include "runtime/cli/weight_source.h"
#include "runtime/data/batches.h"
#include "runtime/support/atomic_file.h"
#include "runtime/support/reals.h"
#include "runtime/train/identity.h"
#include "runtime/train/run_files.h"
#include "runtime/train/run_state.h"
#include "runtime/train/shared_step.h"

#include <cmath>
#include <ostream>

namespace fh::host {
namespace fs = std::filesystem;
namespace {

using namespace training;
using std::to_string;

/// Declares and checks the run's files, and gives the checkpoint that it starts from, if any.
std::optional<io::Checkpoint> open_start(const Invocation& invocation, const TrainOptions& command,
                                         const RunFiles& files, bool resumes) {
  const std::string path = files.checkpoint();
  FileGuard guard = invocation.files;
  guard.reads_weights(resumes ? files.checkpoint()
                              : invocation.weights.value_or(invocation.model.checkpoint));
  if (command.tokenizer)
    for (const auto& [name, file] : tokenizer_paths(*command.tokenizer)) guard.reads(file);
  files.declare(guard, resumes);
  guard.check();
  if (resumes) {
    io::Checkpoint start(path);
    start.rename(io::tensor_names_of(invocation.model)); // for the tensors of its base
    return start;
  }

  if (fs::exists(path) && !guard.overwrites())
    throw std::runtime_error(path + " exists; give --resume to go on from it, or --overwrite to replace it");
  if (command.resume) invocation.note("there is no " + path + " yet; starting at step 0");
  if (invocation.weights && PackedFile::recognises(*invocation.weights))
    throw std::runtime_error(invocation.weights->string() + " is packed; `train` starts from a checkpoint");
  return open_checkpoint(invocation);
}

class Trainer {
public:
  Trainer(const Invocation& invocation, const TrainOptions& command, const Ranks& ranks)
      : invocation_(invocation), ranks_(ranks), model_(invocation.model),
        entry_(require_entry(model_, "train")), options_(model_), files_(command.out),
        path_(files_.checkpoint()), kind_(kind_of(options_, required_input_names(entry_))), run_(options_) {
    if (ranks.is_first()) files_.lock();
    const bool resumes = command.resume && fs::exists(path_);
    const std::optional<io::Checkpoint> start = open_start(invocation, command, files_, resumes);
    if (resumes) options_.adopt_changes(io::recorded_settings(*start));
    for (const std::string& assignment : command.assignments) options_.assign(assignment);
    run_ = RunSettings(options_);
    last_step_ = command.steps.value_or(run_.steps);
    const ScheduleChanges schedule = schedule_changes(options_, last_step_);

    read_data(command, start);
    plan_batches();
    const io::Checkpoint* weights = start ? &*start : nullptr;
    const FittedScaling scaling = fit_scaling(model_, options_, *data_, weights, resumes, note());
    identity_ = identity_of(model_, options_, *data_, scaling.mode);
    if (resumes) require_identity(*start, model_, options_, identity_);
    state_.emplace(model_, invocation.threads, weights, scaling.values);
    state_->session().watch(invocation.tracer);
    data_->compute_with(state_->session());
    if (resumes) state_->resume(*start);
    state_->change_schedule(schedule);
    if (!resumes) return;

    saved_step_ = step();
    if (step() > last_step_)
      throw std::runtime_error(path_.string() + " is at step " + to_string(step()) +
                               " already; give --steps to go further");
    invocation.note("resuming after step " + to_string(step()));
  }

  void run() {
    const StopRequests requests;
    if (ranks_.count() > 1)
      begin_sharing();
    else if (run_.accumulate > 1)
      shared_step_.emplace(model_, ranks_, *training_, batch_);
    // Saving at once shows a path that cannot be written before any time is spent.
    if (ranks_.is_first()) files_.create_folder();
    if (!saved_step_) save();
    try {
      take_steps();
      if (!is_finished()) {
        save();
        ranks_.leave();
        throw Interrupted("stopped after step " + to_string(step()) + "; --resume goes on from " +
                          path_.string());
      }
      if (validates() && step() % validate_every_ != 0) state_->add_closing_validation(validation_loss());
      save();
      ranks_.leave();
    } catch (const Interrupted&) {
      throw;
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(error.what() + ("; " + path_.string()) + " holds the run up to step " +
                               to_string(*saved_step_));
    }
    if (step() < last_step_)
      invocation_.note("stopped early: the last " + to_string(run_.patience) +
                       " validations were no better (train.patience)");
  }

  void report() {
    state_->adopt_best();
    std::string text = "steps: " + to_string(step()) + "\n";
    if (const std::optional<History::Best> best = state_->history().best())
      text += "best step: " + to_string(best->step) +
              "\nvalidation loss: " + io::rounded_text(best->loss, 6) + "\n";
    const bool has_test = data_->count(Part::test) > 0;
    if (evaluation_ && has_test)
      text +=
          "test loss: " + io::rounded_text(evaluation_->mean_loss(state_->session(), Part::test), 6) + "\n";

    if (const Part part = has_test ? Part::test : Part::validation; prediction_ && data_->count(part) > 0) {
      const std::vector<Tensor> outputs = prediction_->outputs_for(state_->session(), part, "prediction");
      const std::unique_ptr<Predictions> predictions = csv_part(kind_).present(*data_, part, outputs.front());
      if (const std::optional<std::string> plot = predictions->svg())
        io::write_file(files_.forecast_plot(), *plot);
      if (has_test) {
        const Scores scores = predictions->scores();
        io::write_file(files_.scores(), scores.csv);
        text += scores.summary;
      }
    }
    invocation_.print(text);
  }

private:
  int64_t step() const { return state_->history().size(); }
  bool validates() const { return evaluation_ && data_->count(Part::validation) > 0; }

  Note note() const { return std::bind_front(&Invocation::note, &invocation_); }

  void read_data(const TrainOptions& command, const std::optional<io::Checkpoint>& start) {
    if (command.tokenizer && kind_ != Kind::text)
      throw UsageError("--tokenizer is for a model that trains on text");
    if (kind_ == Kind::text)
      carried_files_ = command.tokenizer ? read_tokenizer_files(*command.tokenizer) : tokenizer_of(start);
    // A config.json names the family, so that the tuned checkpoint builds as the pretrained one does.
    if (kind_ == Kind::images && start && !start->has_doubtful_config())
      if (std::optional<std::string> config = start->text_file("config.json"))
        carried_files_["config.json"] = *config;
    DataRequest request{command.data, model_, entry_, options_, Part::training, {}, note()};
    if (start && start->is_trained_by_fhc())
      request.earlier = Fitted(io::recorded_settings(*start), start->text_file(Fitted::examples_file));
    data_ = open_data(kind_, request, carried_files_);
    if (!data_->fitted().seen_examples.empty())
      carried_files_[Fitted::examples_file] = data_->fitted().examples_as_file();
    if (data_->count(Part::training) == 0)
      throw std::runtime_error(command.data.string() + " has nothing to train on");
    invocation_.note(to_string(data_->count(Part::training)) + " " + data_->unit() + " for training, " +
                     to_string(data_->count(Part::validation)) + " for validation and " +
                     to_string(data_->count(Part::test)) + " for the test");
  }

  /// Checks all the entries now, so that none fails after hours of training.
  void plan_batches() {
    require_loss(model_, entry_);
    training_.emplace(model_, entry_, *data_);
    const int64_t wanted = run_.batch.value_or(INT64_MAX);
    batch_ = std::clamp(std::min(wanted, data_->count(Part::training)), training_->min_rows(),
                        training_->max_rows());

    if (const fh_entry* evaluate = find_named(entries_of(model_), "evaluate")) {
      require_loss(model_, *evaluate);
      evaluation_.emplace(model_, *evaluate, *data_);
    } else {
      invocation_.note("the model has no entry 'evaluate', so there is no validation");
    }
    // A batch of validation costs about a third of a training step. This interval keeps validation to about a
    // tenth of the time.
    const int64_t hundreds = 3 * data_->count(Part::validation) / (batch_ * run_.accumulate) / 100 + 1;
    validate_every_ = run_.validate_every.value_or(100 * hundreds);

    if (const fh_entry* predict = find_named(entries_of(model_), "predict");
        predict != nullptr && data_->prediction_shape()) {
      require_prediction(model_, *predict, *data_->prediction_shape());
      prediction_.emplace(model_, *predict, *data_);
    }
  }

  /// Checks that all ranks begin the same run, and sets up the shared step. The checks also act as a barrier,
  /// so no rank writes the checkpoint before all have read it.
  void begin_sharing() {
    Hash run;
    for (const auto& [key, value] : identity_) run.add(key).add(value);
    for (const int64_t number : {last_step_, run_.patience}) run.add(to_string(number));
    ranks_.require_same(run.value(), "their model, settings, data or --steps");
    Hash start = Hash().add(to_string(saved_step_.value_or(-1))).add(state_->session().state());
    ranks_.require_same(start.value(), "the checkpoint that they start from; each must be able to read it");

    shared_step_.emplace(model_, ranks_, *training_, batch_);
    invocation_.note(to_string(ranks_.count()) + " ranks share each batch of " + to_string(batch_) +
                     "; threads in this one: " + to_string(invocation_.threads));
    if (!shared_step_->keeps_loss(state_->session(), next_batch()))
      throw std::runtime_error("the loss is not a mean over the rows of a batch, so ranks cannot share it; "
                               "divide a sum by the batch's size");
  }

  bool is_finished() const { return step() == last_step_ || is_out_of_patience_; }

  void update_patience() {
    const std::optional<History::Best> best = state_->history().best();
    is_out_of_patience_ = run_.patience > 0 && best && best->later_validations >= run_.patience;
  }

  void take_steps() {
    Progress progress(invocation_.console, step(), last_step_);
    update_patience();
    while (!is_finished() && !ranks_.any(StopRequests::has_one())) {
      take_step();
      if (validates() && step() % validate_every_ == 0) {
        state_->add_validation(validation_loss());
        update_patience();
      }
      progress.show(state_->history());
      // Without train.save_every, saves are spaced so that they take at most a twentieth of the time.
      const bool is_due = run_.save_every
                              ? step() % *run_.save_every == 0
                              : step() % validate_every_ == 0 && since_save_.seconds() >= 20 * save_seconds_;
      if (ranks_.any(is_due && ranks_.is_first()) && !is_finished()) save();
    }
  }

  std::vector<int64_t> next_batch() const {
    std::vector<int64_t> examples(batch_ * run_.accumulate);
    for (int64_t row = 0; row < std::ssize(examples); ++row)
      examples[row] =
          shuffled_example(run_.seed, step() * std::ssize(examples) + row, data_->count(Part::training));
    return examples;
  }

  StepFigures descend() {
    if (shared_step_) return shared_step_->take(state_->session(), next_batch());
    training_->call(state_->session(), Part::training, next_batch());
    return training_->figures();
  }

  void take_step() {
    const auto [loss, rate, norm] = descend();
    require_finite("the loss", loss, step() + 1);
    require_finite("the gradient's norm", norm.value_or(0), step() + 1);
    state_->add_step({loss, rate.value_or(History::absent), norm.value_or(History::absent)});
  }

  double validation_loss() {
    const Batches::Share share{ranks_.rank(), ranks_.count(),
                               [&](std::span<double> sums) { ranks_.sum(sums); }};
    const double loss = evaluation_->mean_loss(state_->session(), Part::validation, share);
    require_finite("the validation loss", loss, step());
    return loss;
  }

  static void require_finite(const char* what, double value, int64_t step) {
    if (std::isfinite(value)) return;
    throw std::runtime_error(std::string(what) + " is " + (std::isnan(value) ? "NaN" : "infinite") +
                             " at step " + to_string(step));
  }

  void save() {
    if (const std::optional<std::string> name = state_->spoiled_parameter())
      throw std::runtime_error("parameter '" + *name + "' holds NaN or infinity at step " +
                               to_string(step()));
    const Stopwatch saving;
    if (ranks_.is_first()) state_->save(path_, identity_, carried_files_);
    saved_step_ = step();
    if (ranks_.is_first()) {
      io::write_file(files_.metrics(), state_->history().csv());
      io::write_file(files_.loss_plot(), state_->history().svg());
    }
    // All ranks wait for the save, because mpirun would kill the first rank if another ended meanwhile.
    ranks_.wait();
    save_seconds_ = saving.seconds();
    since_save_ = {};
  }

  const Invocation& invocation_;
  const Ranks& ranks_;
  const fh_model& model_;
  const fh_entry& entry_;
  Options options_;
  RunFiles files_;
  fs::path path_;
  Kind kind_;
  RunSettings run_;
  int64_t last_step_ = 0;
  int64_t validate_every_ = 1;
  int64_t batch_ = 1;

  std::unique_ptr<Dataset> data_;
  /// The checkpoint carries these: a tokenizer or a config.json, and the hashes of the examples.
  TextFiles carried_files_;
  io::Metadata identity_;
  std::optional<Batches> training_;
  std::optional<SharedStep> shared_step_;
  std::optional<Batches> evaluation_;
  std::optional<Batches> prediction_;

  std::optional<RunState> state_;
  bool is_out_of_patience_ = false;
  std::optional<int64_t> saved_step_;
  double save_seconds_ = 0;
  Stopwatch since_save_;
};

void show_example(const Invocation& invocation, const TrainOptions& command) {
  const fh_entry& entry = require_entry(invocation.model, "train");
  Options options(invocation.model);
  for (const std::string& assignment : command.assignments) options.assign(assignment);
  const Kind kind = kind_of(options, required_input_names(entry));
  TextFiles tokenizer;
  if (kind == Kind::text)
    tokenizer = command.tokenizer ? read_tokenizer_files(*command.tokenizer)
                                  : tokenizer_of(open_checkpoint(invocation));
  const DataRequest request{command.data,
                            invocation.model,
                            entry,
                            options,
                            Part::training,
                            {},
                            std::bind_front(&Invocation::note, &invocation)};
  invocation.print(open_data(kind, request, tokenizer)->shown(*command.show));
}

} // namespace

void train(const Invocation& invocation, const TrainOptions& options) {
  if (options.show) return show_example(invocation, options);
  if (options.out.empty()) throw UsageError("--out is required");
  const Ranks ranks(invocation.name, options.rank_timeout);
  std::ostream nowhere(nullptr);
  const Invocation own{
      .model = invocation.model,
      .console = ranks.is_first() ? invocation.console : Console{invocation.console.in, nowhere, nowhere},
      .name = invocation.name,
      .weights = invocation.weights,
      .threads = options.has_threads ? invocation.threads : ranks.share_of(invocation.threads),
      .tracer = invocation.tracer,
      .files = invocation.files};
  Trainer trainer(own, options, ranks);
  trainer.run();
  if (ranks.is_first()) trainer.report();
}

} // namespace fh::host
