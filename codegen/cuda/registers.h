// What generators do to values in a thread's registers, where LLVM has no op for it or would choose badly.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

/// A single scalar stays one.
Val vector_from(ArrayRef<Val> lanes);
Vals lanes_in(Val vector);

/// An f32 rounded to tf32, as an i32.
Val tf32_word(Val x);

/// The first `tied` operands share their registers with the results. Unless it `is_ordered`, LLVM may move or
/// drop it.
Vals inline_ptx(Builder& code, StringRef text, ArrayRef<mlir::Type> types, ArrayRef<Val> operands,
                size_t tied, bool is_ordered);
/// One instruction on words. `$0` is its result.
Val word_instruction(StringRef text, ArrayRef<Val> operands);
/// The same values, which are now computed before this place and used after it.
Vals held_here(const Vals& values);

/// x / unit % count for powers of two, as one term whose range LLVM knows.
Index digit_of(Kernel& kernel, const Index& x, int64_t unit, int64_t count);

/// LLVM would compute all that follows from a thread's number once, at the start, and then run out of
/// registers to keep it in. Within `body`, none of that is computed earlier.
void with_thread_anew(Kernel& kernel, function_ref<void()> body);

/// ptxas unrolls a small loop until its registers spill.
void forbid_unrolling(Operation* loop);

} // namespace fhc::cuda
