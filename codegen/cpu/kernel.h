// What the generator of any kernel works with. Every worker of the team runs the generated function.
#pragma once

#include "codegen/common/kernel.h"
#include "codegen/cpu/target.h"

namespace fhc::cpu {

/// The function's parameters; a pointer for each argument and then each result follows them.
enum KernelParameter : uint8_t {
  worker_parameter,
  sizes_parameter,
  workspace_parameter,
  first_tensor_parameter
};

struct MemoryNeeds {
  int64_t scratch_bytes = 0;   ///< for each worker
  int64_t workspace_bytes = 0; ///< for the team
};

class Kernel final : public fhc::Kernel {
public:
  /// `builder` stands in the entry block of the kernel's function; `sizes` are the whole model's.
  Kernel(KernelOp op, Builder& builder, const Target& target, ArrayRef<fh::Symbol> sizes);

  /// A worker's own memory. It holds anything at first.
  Buffer scratch(DType dtype, int64_t count);
  /// Memory that the workers share. It holds anything at first.
  Buffer workspace(DType dtype, int64_t count);

  /// Shares the tasks among the workers. Results must not depend on which worker takes which.
  void for_each_task(const Index& count, function_ref<void(Index)> body);
  /// Waits for all workers. It must stand between any two calls of `for_each_task`.
  void barrier();

  /// Runs `body` over [0, count) a vector at a time. If `value` holds a reduction down the columns, as
  /// pooling and a depthwise convolution do, a vector is several registers wide.
  void for_each_vector_of(Value value, const Index& count, function_ref<void(Index, const Lanes&)> body);

  const MemoryNeeds& needs() const { return needs_; }

  const Target& target;

private:
  Val parameter(size_t number) const { return {code, parameters_[number]}; }
  Buffer carve(Val base, int64_t& used, DType dtype, int64_t count);

  mlir::ValueRange parameters_;
  Val scratch_;
  MemoryNeeds needs_;
};

void for_each_task(Val worker, IndexBuilder& indices, const Index& count, function_ref<void(Index)> body);
void call_barrier(Val worker);

// The generators: one for each hero, and one for kernels without any.
void emit_loop(Kernel& kernel);
void emit_matmul(Kernel& kernel);
void emit_attention(Kernel& kernel, AttentionOp op);
void emit_attention_grad(Kernel& kernel, AttentionGradOp op);
void emit_scatter(Kernel& kernel, ScatterOp op);
void emit_cumsum(Kernel& kernel, CumsumOp op);
void emit_top_k(Kernel& kernel, TopKOp op);
void emit_interleave(Kernel& kernel, InterleaveOp op);

/// Calls the generator that suits the kernel's hero.
void emit_kernel(Kernel& kernel);

} // namespace fhc::cpu
