// The instruction set, a family to a file.
#pragma once

#include "tests/ptxsim/lower/instruction.h"
#include "tests/ptxsim/lower/lanewise.h"

namespace ptxsim {

void add_integer_forms(Forms& forms);
void add_bit_forms(Forms& forms);
void add_real_forms(Forms& forms);
void add_comparison_forms(Forms& forms);
void add_conversion_forms(Forms& forms);
void add_memory_forms(Forms& forms);
void add_atomic_forms(Forms& forms);
void add_control_forms(Forms& forms);
void add_collective_forms(Forms& forms);
void add_matrix_forms(Forms& forms);
void add_mbarrier_forms(Forms& forms);
void add_bulk_copy_forms(Forms& forms);
void add_warpgroup_forms(Forms& forms);

inline Forms instruction_set() {
  Forms forms;
  for (const auto add :
       {add_integer_forms, add_bit_forms, add_real_forms, add_comparison_forms, add_conversion_forms,
        add_memory_forms, add_atomic_forms, add_control_forms, add_collective_forms, add_matrix_forms,
        add_mbarrier_forms, add_bulk_copy_forms, add_warpgroup_forms})
    add(forms);
  return forms;
}

inline constexpr Level ampere{80, 70}, hopper{90, 78}, hopper_async{90, 80};

/// Lowers an instruction without operands.
template <Handler Run>
void lower_step(Instruction& in) {
  in.expect_operands(0);
  in.build.emit(Run, {}, {});
}

/// Lowers a hint or a fence, which does nothing here: memory is sequentially consistent, and has no caches.
void lower_nothing(Instruction& in);

/// Extends an integer of a type to the width of its register, and moves it there.
void extend_into(Builder& build, Value destination, Value value, Type type);

/// Emits a step whose first two inputs are the base of an address. `read_addresses` is its other half.
void emit_access(Builder& build, Handler run, const Address& address, const Values& outputs, Values inputs);
struct Access;
void read_addresses(const Step& step, const Warp& warp, Access& access);

/// Emits a step at which lanes wait for all of their warp that have not exited.
void await_warp(Builder& build);
/// Fails unless all 32 lanes are active, and orders their accesses.
void join_warp(Warp& warp);

} // namespace ptxsim
