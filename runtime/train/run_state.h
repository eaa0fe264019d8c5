// All that a training run consists of, and its checkpoint. docs/training.md gives the format.
#pragma once

#include "runtime/data/run_settings.h"
#include "runtime/data/text_data.h"
#include "runtime/train/fit_scaling.h"
#include "runtime/train/history.h"
#include "runtime/weights/packing.h"

namespace fh::training {

class RunState {
public:
  /// Starts a run at step 0, with the parameters of `start`, or with seeded ones if that is null. Those in
  /// `fit` replace either.
  RunState(const fh_model& model, int threads, const io::Checkpoint* start, const ParameterValues& fit);

  /// Goes on from the checkpoint that was given as `start`.
  void resume(const io::Checkpoint& checkpoint);

  /// Throws if the rate is to change, and the model's schedule is compiled in.
  void change_schedule(const ScheduleChanges& changes);

  host::Session& session() { return session_; }
  const History& history() const { return history_; }
  void add_step(const History::Step& step) { history_.steps.push_back(step); }

  /// Records the validation loss of the last step, and keeps a copy of the parameters if it is the lowest so
  /// far.
  void add_validation(double loss);
  /// Records the validation loss of a final step that lies between two regular validations. A resumed run
  /// forgets it, so that it ends as an unbroken run does.
  void add_closing_validation(double loss);

  /// Names a trained parameter that holds NaN or infinity, if there is one.
  std::optional<std::string> spoiled_parameter();
  /// Writes atomically. If the model has adapters or quantized parameters, the file names the checkpoint that
  /// has the frozen ones, and leaves them out.
  void save(const std::filesystem::path& path, io::Metadata identity, const TextFiles& files);
  /// Puts the parameters of the best validation into the session; `save` stores the same ones under their
  /// plain names. Training cannot go on after this.
  void adopt_best();

private:
  std::span<std::byte> bytes_of(const fh_variable& variable);
  bool latest_is_best() const;

  const fh_model& model_;
  std::vector<host::Tensor> frozen_;
  io::Metadata base_metadata_;
  bool started_untrained_ = false;
  host::Session session_;
  History history_;
  bool has_closing_validation_ = false;
  /// The trained parameters at the best regular validation; empty before the first.
  std::map<std::string, std::vector<std::byte>> best_;
};

} // namespace fh::training
