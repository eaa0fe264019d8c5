// Puts a kernel together from rows and steps.
#pragma once

#include "tests/ptxsim/machine/kernel.h"

#include <map>
#include <span>

namespace ptxsim {

struct Value {
  RowId row = 0;
  uint8_t bits = 0;

  Value low() const { return {row, 32}; }
  Value high() const { return {row + 1, 32}; }
};
using Values = std::vector<Value>;

/// A function that every lane applies for itself. `lanewise` makes them.
struct Operation {
  Handler run = nullptr;
  Type result;
  std::array<Type, 4> sources{};
  uint8_t arity = 0;
  Flow flow = Flow::never;

  constexpr Operation defined(Flow when) const { return {run, result, sources, arity, when}; }
};

enum class Label : uint32_t {};

class Builder {
public:
  explicit Builder(Kernel& kernel) : kernel(kernel) {}

  Value new_register(unsigned bits);
  /// Gives a register that lasts until the end of the instruction.
  Value temporary(unsigned bits);
  Value constant(uint64_t value, unsigned bits = 32);
  Value argument(Extent source);
  Value special(uint32_t (*value)(const ThreadPlace&));
  Value carry();

  /// These give the address of new storage, in its own space.
  uint64_t place_parameter(const Variable& variable);
  uint64_t place_local(const Variable& variable);
  Value place_shared(const Variable& variable);

  void begin_instruction(int line);
  void end_instruction();
  Step& emit(Handler run, const Values& outputs, const Values& inputs, int64_t immediate = 0);
  Value apply(const Operation& operation, const Values& inputs);
  /// If the last step computed `from`, it now writes `to` instead.
  void move(Value to, Value from);
  Value invert(Value predicate);
  /// LLVM merges loads across gaps. This spares the last step, a load, the checks on what nobody uses: the
  /// bytes outside a mask, and the elements whose registers no step reads.
  void excuse_gaps(uint16_t used_bytes, unsigned bytes_per_output);

  /// Returns its place in the kernel's list.
  int64_t add_product(GroupProduct product);

  Label new_label();
  void place(Label label);
  void jump(Label target);
  void jump_if(Value predicate, bool wanted, Label target);
  void exit();

  /// Resolves the labels, and puts dynamic shared memory after the rest.
  void finish();

  Kernel& kernel;

private:
  Value add_rows(unsigned bits, Mask undefined);
  void fill(Value rows, uint64_t value);
  void drop_unread_elements(Step& load, unsigned bytes_per_output) const;
  void watch_registers_of_products();

  uint32_t line_ = 0;
  std::map<std::pair<uint64_t, bool>, RowId> constants_;
  std::vector<RowId> temporaries_;
  size_t temporaries_used_ = 0;
  /// This is the row that the last step computed, if `apply` emitted it.
  std::optional<RowId> fresh_;
  std::optional<Value> carry_, dynamic_shared_;
  uint64_t dynamic_alignment_ = 16;
  std::vector<uint32_t> labels_, jumps_;
  std::vector<std::pair<uint32_t, unsigned>> loads_;
  std::vector<bool> is_read_;
};

} // namespace ptxsim
