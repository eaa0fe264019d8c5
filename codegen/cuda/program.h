// The GPU back end, from a fused and planned module to PTX and the tables that launch it.
#pragma once

#include "codegen/common/table_writer.h"
#include "codegen/cuda/target.h"
#include "compiler/analysis/launch_waves.h"
#include "runtime/core/device_model.h"

#include <map>

namespace fhc::cuda {

struct PtxVersion {
  const char* feature;  ///< LLVM calls the version by this name.
  int64_t least_driver; ///< This is the oldest driver that loads it, as cuDriverGetVersion counts.
};

/// The portable kernels are for Debian 12's driver too, which is 535 (CUDA 12.2).
inline PtxVersion ptx_version(const Target& target) {
  return target.is_hopper() ? PtxVersion{"+ptx83", 12030} : PtxVersion{"+ptx82", 12020};
}

/// A kernel's parameter. Where a pointer depends on the slot or the sequence, the kernel moves it itself, so
/// that one CUDA graph serves every slot.
struct Argument : fh_argument {
  int64_t slot_stride = 0;
  int64_t sequence_stride = 0; ///< A launch for several sequences has one for each block along y.
};

struct Program {
  /// A kernel in CUDA's sense: one `.entry` of the PTX.
  struct Function {
    std::string name;
    int64_t threads;
    int64_t blocks;       ///< At most this many blocks can have work.
    int64_t least_blocks; ///< This equals `blocks` for a horizontal fusion, and is otherwise 1.
    int64_t shared_bytes;
    int64_t resident_blocks;
    Dim is_needed; ///< This is 0 at the sizes for which the launch is left out.
  };
  /// A job's range of the blocks of a launch.
  struct BlockRange {
    Job job;
    int64_t part = 0; ///< A kernel that takes several launches has this one here.
    int64_t blocks = 0;
  };
  struct Launch {
    int64_t function = 0;
    SmallVector<BlockRange, 1> ranges;
    SmallVector<Argument> arguments;
  };
  /// A wave's own launches come first, and then its loops of launches.
  struct LaunchedWave {
    LaunchWave jobs;
    SmallVector<Launch, 1> launches = {};
    int64_t workspace_bytes = 0; ///< The workspace lies just past the tensors of the arena.
    /// A wave's loops over sequences need this much there, for the tensors and workspaces of all their
    /// iterations.
    int64_t sequence_bytes = 0;
  };

  Target target;
  std::string ptx = {};
  std::vector<Function> functions = {};
  /// This has the waves of each entry's body, and of the body of each loop of launches.
  std::map<mlir::Block*, std::vector<LaunchedWave>> waves = {};
  int64_t arena_bytes = 0;
  int64_t slot_size = 0; ///< This is the number of the size that names the slot.
};

/// Compiles every entry but the packers. Throws if a kernel exceeds the GPU's limits.
Program compile(ModuleOp model, const Target& target);
/// Compiles for several targets in parallel.
std::vector<Program> compile(ModuleOp model, ArrayRef<Target> targets);
/// Gives the program without its PTX, which takes a fraction of the time.
Program plan_launches(ModuleOp model, const Target& target);

/// Prints a line for each launch of each entry, with the kernels that it runs.
void list_launches(ModuleOp model, const Program& program, llvm::raw_ostream& out);

/// Writes the structures of runtime/core/device_model.h. A GPU runs the first program that suits it. The
/// programs must outlive the tables.
DeviceTables tables_of(ArrayRef<Program> programs);

} // namespace fhc::cuda
