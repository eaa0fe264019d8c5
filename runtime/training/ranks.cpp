#include "runtime/training/ranks.h"

#include "runtime/training/mpi_calls.h"

#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace fh::training {
namespace {

/// As Open MPI's launcher tells it, or MPICH's.
int launched_count() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (const char* count = std::getenv(variable)) return static_cast<int>(std::strtol(count, nullptr, 10));
  return 1;
}

} // namespace

Ranks::Ranks() {
  const int launched = launched_count();
  if (launched <= 1) return;
  const std::string situation = "this is one of " + std::to_string(launched) + " ranks, but ";
  if (fh_mpi_join == nullptr)
    throw std::runtime_error(situation + "each would train alone and write the same checkpoint; build the "
                                         "program with `fhc build --mpi`");
  fh_mpi_join(&rank_, &count_, &rivals_);
  if (count_ != launched)
    throw std::runtime_error(situation + "MPI finds " + std::to_string(count_) +
                             "; use the mpirun of the MPI that the program was built with");
}

void Ranks::sum(std::span<float> values) const {
  if (count_ > 1) fh_mpi_sum(values.data(), std::ssize(values), 0);
}

void Ranks::sum(std::span<double> values) const {
  if (count_ > 1) fh_mpi_sum(values.data(), std::ssize(values), 1);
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
  if (count_ > 1) fh_mpi_leave();
}

} // namespace fh::training
