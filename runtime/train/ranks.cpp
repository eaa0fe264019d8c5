#include "runtime/train/ranks.h"

#include "runtime/train/launcher.h"
#include "runtime/train/mpi_calls.h"

#include <stdexcept>
#include <vector>

namespace fh::training {

Ranks::Ranks(const std::string& program, int64_t timeout) {
  const Launch launch = find_launch();
  if (launch.count && *launch.count <= 1) return;
  const std::string situation = "this is one of " +
                                (launch.count ? std::to_string(*launch.count) : "a launcher's") + " ranks (" +
                                launch.evidence + "), but ";
  if (fh_mpi_join == nullptr)
    throw std::runtime_error(situation +
                             "each would train alone and write the same checkpoint; build the "
                             "program with `fhc build --mpi`, and start it with mpirun or `srun --mpi=pmix`");
  watchdog_ = std::make_unique<Watchdog>(
      timeout, program + ": error: the other ranks have not answered for " + std::to_string(timeout) +
                   " seconds, so a machine or a link may be down; --resume goes on from the last checkpoint, "
                   "and --rank-timeout allows a longer wait");
  watchdog_->watch([&] { fh_mpi_join(&rank_, &count_, &rivals_); });
  // An MPI that does not understand the launcher takes each process for a whole job.
  if (launch.count ? count_ != launch.count : count_ == 1)
    throw std::runtime_error(
        situation + "MPI finds " + std::to_string(count_) +
        "; use the mpirun of the MPI that the program was built with, or `srun --mpi=pmix`");
}

void Ranks::sum(std::span<float> values) const {
  if (count_ > 1) watchdog_->watch([&] { fh_mpi_sum(values.data(), std::ssize(values), 0); });
}

void Ranks::sum(std::span<double> values) const {
  if (count_ > 1) watchdog_->watch([&] { fh_mpi_sum(values.data(), std::ssize(values), 1); });
}

double Ranks::sum(double value) const {
  sum(std::span(&value, 1));
  return value;
}

void Ranks::require_same(uint64_t hash, const std::string& what) const {
  std::vector<double> hashes(count_);
  hashes[rank_] = static_cast<double>(hash % (uint64_t{1} << 53));
  sum(hashes);
  for (int other = 1; other < count_; ++other)
    if (hashes[other] != hashes[0])
      throw std::runtime_error("ranks 0 and " + std::to_string(other) + " differ in " + what);
}

void Ranks::leave() const {
  if (count_ > 1) watchdog_->watch(fh_mpi_leave);
}

} // namespace fh::training
