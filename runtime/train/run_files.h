// The files that a run writes: its checkpoint, and the metrics, scores and plots beside it.
#pragma once

#include "runtime/support/descriptor.h"
#include "runtime/weights/file_guard.h"

namespace fh::training {

class RunFiles {
public:
  /// `out` is the checkpoint, or a folder for "model.safetensors".
  explicit RunFiles(const std::filesystem::path& out);
  RunFiles(const RunFiles&) = delete;
  RunFiles& operator=(const RunFiles&) = delete;
  ~RunFiles();

  const std::filesystem::path& checkpoint() const { return checkpoint_; }
  std::filesystem::path metrics() const { return beside(".metrics.csv"); }
  std::filesystem::path loss_plot() const { return beside(".loss.svg"); }
  std::filesystem::path forecast_plot() const { return beside(".forecast.svg"); }
  std::filesystem::path scores() const { return beside(".scores.csv"); }

  void declare(host::FileGuard& guard, bool resumes) const;

  /// Keeps other runs from the checkpoint for as long as this object or its process lives, and throws if
  /// another run has it. Does nothing if the folder has yet to be made, or if this run has the lock.
  void lock();
  /// Makes the folder if there was none to lock.
  void create_folder();

private:
  std::filesystem::path beside(const char* suffix) const;

  std::filesystem::path checkpoint_;
  std::filesystem::path lock_path_;
  io::Descriptor lock_;
};

} // namespace fh::training
