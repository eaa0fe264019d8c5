#include "runtime/train/launcher.h"

#include <cstdlib>
#include <fstream>
#include <unistd.h>

namespace fh::training {
namespace {

std::optional<int64_t> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  char* end = nullptr;
  const int64_t number = text != nullptr ? std::strtoll(text, &end, 10) : 0;
  return end != text ? std::optional(number) : std::nullopt;
}

std::string assignment(const char* variable) {
  return variable + ("=" + std::to_string(*number_in(variable)));
}

std::optional<Launch> counted_by(const char* variable) {
  const std::optional<int64_t> count = number_in(variable);
  return count ? std::optional(Launch{count, assignment(variable)}) : std::nullopt;
}

/// `srun --pty -n 4 bash` gives a terminal to task 0 alone, and what is typed there is no task. The tasks of
/// a further srun inherit the variable, but not the terminal.
bool is_typed_into_slurm_shell() {
  return number_in("SLURM_PTY_PORT") && number_in("SLURM_TASK_PID") != getpid() &&
         std::ifstream("/dev/tty").is_open();
}

/// Only the tasks of a step, which srun starts, are ranks. The script of sbatch runs alone, though it too is
/// rank 0 of SLURM_NTASKS.
std::optional<Launch> slurm_launch() {
  if (is_typed_into_slurm_shell()) return Launch{1, ""};
  if (std::optional<Launch> launch = counted_by("SLURM_STEP_NUM_TASKS")) return launch;
  const bool is_task = number_in("SLURM_STEP_ID") || number_in("SLURM_PROCID") > 0 || number_in("PMIX_RANK");
  return is_task ? counted_by("SLURM_NTASKS") : std::nullopt;
}

} // namespace

/// A launcher inherits the variables of any that started it, as mpirun does Slurm's, so the inner ones come
/// first.
Launch find_launch() {
  // These two of torchrun's have common names, and mean nothing apart.
  if (number_in("RANK") && number_in("WORLD_SIZE") > 1) return *counted_by("WORLD_SIZE");
  // These are of Open MPI, of MPICH and all that speak its PMI, of MVAPICH, of IBM's jsrun and of Flux.
  for (const char* variable :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "JSM_NAMESPACE_SIZE", "FLUX_JOB_SIZE"})
    if (std::optional<Launch> launch = counted_by(variable)) return *launch;
  if (std::optional<Launch> launch = slurm_launch()) return *launch;
  // PMIx and Cray's launchers give a rank, and leave the count for MPI to ask.
  for (const char* variable : {"PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"})
    if (number_in(variable)) return {std::nullopt, assignment(variable)};
  return {1, ""};
}

} // namespace fh::training
