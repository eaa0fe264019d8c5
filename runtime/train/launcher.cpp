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

/// Detects a program that was started by hand in the shell of `srun --pty -n 4 bash`. It inherits the
/// variables of four tasks, but runs alone. The tasks of a further srun also inherit SLURM_PTY_PORT, but have
/// no terminal.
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

/// Launchers nest, as when mpirun runs inside a Slurm job, and the process inherits the variables of both. So
/// the inner launchers' variables are tried first.
Launch find_launch() {
  // torchrun sets these two. Their names are common, so one alone is not taken as evidence.
  if (number_in("RANK") && number_in("WORLD_SIZE") > 1) return *counted_by("WORLD_SIZE");
  // These come from Open MPI, from MPICH and others that use its PMI, from MVAPICH, from IBM's jsrun and from
  // Flux.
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
