// Operations on a thread's registers, for which LLVM has no op or would choose badly.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

/// Builds a vector from scalars. A single scalar stays a scalar.
Val vector_from(ArrayRef<Val> lanes);
Vals lanes_in(Val vector);

/// Rounds an f32 to tf32, and gives its bits as an i32.
Val tf32_word(Val x);

/// Emits inline PTX. The first `tied` operands share their registers with the results. Unless it
/// `is_ordered`, LLVM may move or drop it.
Vals inline_ptx(Builder& code, StringRef text, ArrayRef<mlir::Type> types, ArrayRef<Val> operands,
                size_t tied, bool is_ordered);
/// Emits one instruction on 32-bit words. `$0` is its result.
Val word_instruction(StringRef text, ArrayRef<Val> operands);
/// This is an optimization barrier: it gives the same values, which must be computed before this place and
/// cannot be used until after it.
Vals held_here(const Vals& values);

/// Computes x / unit % count for powers of two, as one term whose range LLVM knows.
Index digit_of(Kernel& kernel, const Index& x, int64_t unit, int64_t count);

/// Forces rematerialisation. LLVM would compute everything that depends on the thread's number once, at the
/// start, and then run out of registers to keep it in. Within `body`, such values are computed anew.
void with_thread_anew(Kernel& kernel, function_ref<void()> body);

/// Without this, ptxas unrolls a small loop until its registers spill.
void forbid_unrolling(Operation* loop);

} // namespace fhc::cuda
