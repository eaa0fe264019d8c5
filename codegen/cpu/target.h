// The CPU that code is generated for.
#pragma once

#include <fh/core/type.h>

#include <optional>
#include <string>
#include <vector>

namespace mlir {
class Operation;
}

namespace fhc::cpu {

inline constexpr std::string_view x86_triple = "x86_64-unknown-linux-gnu";
inline constexpr std::string_view arm_triple = "aarch64-unknown-linux-gnu";

inline constexpr int64_t cache_line_bytes = 64;

/// The instructions for dot products of bytes: `pmaddwd` on bytes widened to halves, `vpmaddubsw`, VNNI's
/// `vpdpbusd`, or NEON's `sdot`.
enum class Dots : uint8_t { halves, pairs, quads, signed_quads };

struct Target {
  std::string name; ///< as --target has it
  std::string triple;
  std::string cpu;      ///< LLVM's name for the instruction set
  std::string features; ///< what a generated program checks for before it runs
  int64_t vector_bytes;
  int64_t vector_registers;
  int64_t tile_vectors; ///< side by side in a matmul's microkernel tile
  Dots dots;
  std::string tuning = "generic"; ///< LLVM's name for the processor to schedule for
  bool has_bf16_dots = false;     ///< AVX512-BF16, which `features` leaves out because few programs need it
  /// Instruction sets that get kernels too, from the worst up. A program runs the last that its CPU has.
  std::vector<Target> upgrades = {};

  bool is_arm() const { return triple == arm_triple; }
  bool is_tuned_for_zen() const { return tuning.starts_with("znver"); }
  int64_t lanes(fh::DType dtype = fh::f32) const {
    return vector_bytes / std::max<int64_t>(byte_width(dtype), 4);
  }
  int64_t tile_columns(fh::DType dtype = fh::f32) const { return tile_vectors * lanes(dtype); }
  /// The columns of a packed weight's panel, which are those of a tile. With upgrades they are those of
  /// AVX2's: the baseline takes half a panel at a time, and AVX-512 two panels.
  int64_t panel_width() const { return (upgrades.empty() ? *this : upgrades.front()).tile_columns(); }
  /// Three quarters of the registers hold sums; the rest hold their operands.
  int64_t accumulators() const { return vector_registers * 3 / 4; }
  /// Whether the op is or holds a contraction that takes AVX512-BF16.
  bool multiplies_bf16(mlir::Operation* op) const;
  /// Gives the target with the `features` that the code of a kernel or a model needs.
  Target as_needed_by(mlir::Operation* op) const;
  /// `features`, spelled for LLVM.
  std::string enabled_features() const;
};

/// Takes the names that docs/targets.md lists.
std::optional<Target> find_target(std::string_view name);

/// The least that fhc generates code for on this machine's architecture.
Target host_baseline();

/// Whether this machine can run the target's code.
bool runs_here(const Target& target);

} // namespace fhc::cpu
