// A warp: its registers, and where each of its lanes is.
#pragma once

#include "tests/ptxsim/error.h"
#include "tests/ptxsim/machine/products.h"
#include "tests/ptxsim/machine/region.h"

namespace ptxsim {

class Block;

/// The storage of a running warp. The next warp inherits it, with the constants in place and the cache warm.
struct Frame {
  std::vector<Row> rows;
  /// For each row, the lanes whose value comes from a register that was never written.
  std::vector<Mask> undefined;
  /// This has the local memory of one lane after another.
  Region local;
};

/// Lanes that diverge follow separate paths, which reconverge by the min-PC rule: the path that is furthest
/// behind runs until it meets the next.
class Warp {
public:
  struct PendingCopy {
    uint32_t offset, group;
    uint8_t size, lane;
  };
  /// A bulk copy out of shared memory.
  struct PendingStore {
    Lines lines;
    uint32_t group, line;
    unsigned lane;
  };

  void start(Block& block, unsigned index, Mask lanes);
  /// Runs until all lanes have exited, or wait at a barrier, or their time slice ends.
  void run();

  Block& block() const { return *block_; }
  unsigned index() const { return index_; }
  unsigned thread(unsigned lane) const { return index_ * warp_size + lane; }
  Mask active() const { return active_; }
  Mask alive() const { return alive_; }
  const Step& step() const { return steps_[pc_ - 1]; }

  const Row* rows(RowId row) const { return &frame.rows[row]; }
  Mask undefined(RowId row) const { return frame.undefined[row]; }
  /// Gives the lanes where a predicate holds.
  Mask holds(RowId predicate) const;
  /// Reads a value, and fails unless the active lanes agree on it.
  uint32_t uniform(RowId row) const;
  /// Fails if a row is undefined in an active lane.
  void require(RowId row, const char* role) const {
    if (const Mask lanes = undefined(row) & active_) fail_undefined(lanes, role);
  }
  /// Gives the lanes where the result of a step is undefined, given those where some operand is.
  Mask propagate(const Step& step, Mask tainted) const;

  void write(RowId row, const Row& values, Mask undefined = 0) {
    if (active_ != alive_) return write_some(row, values, undefined);
    frame.rows[row] = values;
    frame.undefined[row] = undefined;
  }

  /// Sends some of the active lanes to another step.
  void branch(Mask lanes, uint32_t target);
  void exit();
  /// Adds the lanes that wait at this step to the active ones.
  void collect();
  /// Makes the active lanes wait at this step, unless all the living members are among them.
  void await(Mask members);
  /// Lets all other lanes and warps run before these lanes go on, since they wait for one of them.
  void yield(Mask lanes);
  void suspend();

  [[noreturn]] void fail(unsigned lane, Status status, Message message) const;
  [[noreturn]] void fail_undefined(Mask lanes, const char* role) const;

  Frame frame;
  bool at_barrier = false;
  /// How many threads came to the last barrier, and how many of them with a true predicate.
  uint32_t barrier_threads = 0, barrier_votes = 0;
  std::vector<PendingCopy> copies;
  /// For each lane, how many groups of copies it has committed.
  Row committed{};
  std::vector<PendingStore> stores;
  Row committed_stores{};
  Products products;

private:
  struct Path {
    uint32_t pc;
    Mask lanes;
    enum State : uint8_t { ready, waiting, yielding } state;
  };

  void choose_path();
  bool wake(Path::State state);
  void finish() const;
  void write_some(RowId row, const Row& values, Mask undefined);

  Block* block_ = nullptr;
  const Step* steps_ = nullptr;
  unsigned index_ = 0;
  Mask active_ = 0, alive_ = 0;
  /// The active lanes run from pc_ up to stop_.
  uint32_t pc_ = 0, stop_ = 0;
  bool suspended_ = false;
  std::vector<Path> others_;
};

} // namespace ptxsim
