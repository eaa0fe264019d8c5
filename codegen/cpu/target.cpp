#include "codegen/cpu/target.h"

#include "compiler/ir/dialect.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>

namespace fhc::cpu {
namespace {

/// The levels are listed from the worst up.
std::vector<Target> x86_levels() {
  const std::string x86(x86_triple);
  const std::string v3 = "avx2,fma,f16c,bmi,bmi2,lzcnt,movbe";
  const std::string v4 = v3 + ",avx512f,avx512bw,avx512cd,avx512dq,avx512vl";
  return {{"x86-64-v1", x86, "x86-64", "", 16, 16, 2, Dots::halves},
          {"x86-64-v3", x86, "x86-64-v3", v3, 32, 16, 2, Dots::pairs},
          {"x86-64-v3+vnni", x86, "x86-64-v3", v3 + ",avxvnni", 32, 16, 2, Dots::quads},
          {"x86-64-v4", x86, "x86-64-v4", v4, 64, 32, 2, Dots::pairs},
          {"x86-64-v4+vnni", x86, "x86-64-v4", v4 + ",avx512vnni", 64, 32, 2, Dots::quads}};
}

Target with_bf16_dots() {
  Target target = x86_levels().back();
  target.name = "x86-64-v4+bf16";
  target.has_bf16_dots = true;
  return target;
}

Target aarch64() {
  return {"aarch64", std::string(arm_triple), "generic", "neon,dotprod", 16, 32, 4, Dots::signed_quads};
}

bool has_this_architecture(const Target& target) {
  return llvm::Triple(target.triple).getArch() == llvm::Triple(llvm::sys::getProcessTriple()).getArch();
}

Target native() {
  Target best = host_baseline();
  for (const Target& level : x86_levels())
    if (runs_here(level)) best = level;
  best.tuning = llvm::sys::getHostCPUName();
  // On Intel's Sapphire Rapids the instruction has half the rate of multiply-adds in f32.
  best.has_bf16_dots = best.is_tuned_for_zen() && runs_here(with_bf16_dots());
  return best;
}

} // namespace

bool Target::multiplies_bf16(mlir::Operation* op) const {
  const auto look = [](ContractOp contract) {
    return contract.getCompute() == Compute::bf16 ? mlir::WalkResult::interrupt()
                                                  : mlir::WalkResult::advance();
  };
  return has_bf16_dots && op->walk(look).wasInterrupted();
}

Target Target::as_needed_by(mlir::Operation* op) const {
  Target needed = *this;
  if (multiplies_bf16(op)) needed.features += ",avx512bf16";
  return needed;
}

std::string Target::enabled_features() const {
  std::string list;
  for (const llvm::StringRef feature : llvm::split(features, ','))
    if (!feature.empty()) list += (list.empty() ? "+" : ",+") + feature.str();
  return list;
}

std::optional<Target> find_target(std::string_view name) {
  if (name == "native") return native();
  if (name == "aarch64") return aarch64();
  if (name == with_bf16_dots().name) return with_bf16_dots();
  const std::vector<Target> levels = x86_levels();
  if (name == "x86-64") {
    Target every = levels.front();
    every.upgrades.assign(levels.begin() + 1, levels.end());
    return every;
  }
  const auto found = std::ranges::find(levels, name, &Target::name);
  return found == levels.end() ? std::nullopt : std::optional(*found);
}

Target host_baseline() { return has_this_architecture(aarch64()) ? aarch64() : x86_levels().front(); }

bool runs_here(const Target& target) {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  return has_this_architecture(target) && (!target.has_bf16_dots || present.lookup("avx512bf16")) &&
         llvm::all_of(llvm::split(target.features, ','),
                      [&](llvm::StringRef feature) { return feature.empty() || present.lookup(feature); });
}

} // namespace fhc::cpu
