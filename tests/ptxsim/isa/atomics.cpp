// atom and red. Lanes update memory in their order.
#include "tests/ptxsim/isa/formats.h"
#include "tests/ptxsim/machine/access.h"

#include <cstring>

namespace ptxsim {
namespace {

template <class T>
struct Operands {
  T old, b, c;
  Space space;
};

template <class T>
T atomic_add(Operands<T> x) {
  return x.old + x.b;
}
template <class T>
T atomic_min(Operands<T> x) {
  return std::min(x.old, x.b);
}
template <class T>
T atomic_max(Operands<T> x) {
  return std::max(x.old, x.b);
}
template <class T>
T atomic_and(Operands<T> x) {
  return x.old & x.b;
}
template <class T>
T atomic_or(Operands<T> x) {
  return x.old | x.b;
}
template <class T>
T atomic_xor(Operands<T> x) {
  return x.old ^ x.b;
}
template <class T>
T atomic_exchange(Operands<T> x) {
  return x.b;
}
template <class T>
T atomic_compare(Operands<T> x) {
  return x.old == x.b ? x.c : x.old;
}
uint32_t atomic_increment(Operands<uint32_t> x) { return x.old >= x.b ? 0 : x.old + 1; }
uint32_t atomic_decrement(Operands<uint32_t> x) { return x.old == 0 || x.old > x.b ? x.b : x.old - 1; }

/// The hardware flushes subnormals in global memory, but not in shared memory.
float atomic_add_f32(Operands<float> x) {
  return x.space == Space::shared ? x.old + x.b
                                  : flush_subnormal(flush_subnormal(x.old) + flush_subnormal(x.b));
}

template <class T, auto To, auto From>
T atomic_add_halves(Operands<T> x) {
  T sum = 0;
  for (unsigned shift = 0; shift < 8 * sizeof(T); shift += 16)
    sum |= T{To(From(x.old >> shift) + From(x.b >> shift))} << shift;
  return sum;
}

/// A chunk has `b` in its first eight bytes and `c` in the rest.
template <auto Function>
void update(std::byte* memory, Chunk& chunk, Space space) {
  using T = decltype(Function({}));
  Operands<T> x{.space = space};
  std::memcpy(&x.old, memory, sizeof(T));
  std::memcpy(&x.b, chunk.data(), sizeof(T));
  std::memcpy(&x.c, chunk.data() + 8, sizeof(T));
  const T result = Function(x);
  std::memcpy(memory, &result, sizeof(T));
  std::memcpy(chunk.data(), &x.old, sizeof(T));
}

/// After the address, the inputs are the four words of a chunk.
void run_atomic(const Step& step, Warp& warp, unsigned size, decltype(Access::update) function) {
  Access access(step.space, Use::atomic, size, warp.active());
  access.update = function;
  read_addresses(step, warp, access);
  for (unsigned word = 0; word < 4; ++word) {
    warp.require(step.in[2 + word], "an operand");
    for (unsigned lane = 0; lane < warp_size; ++lane)
      std::memcpy(&access.data[lane][4 * word], &(*warp.rows(step.in[2 + word]))[lane], 4);
  }
  perform(warp, access);
  for (unsigned word = 0; word < step.outputs; ++word) {
    Row old;
    for (unsigned lane = 0; lane < warp_size; ++lane)
      std::memcpy(&old[lane], &access.data[lane][4 * word], 4);
    warp.write(step.out[word], old);
  }
}

void lower_atomic(Instruction& in) {
  const Type type = in.type();
  const size_t address = in.has("atom"), operands = in.has("cas") ? 2 : 1;
  in.expect_operands(address + 1 + operands);
  Values words(4, in.build.constant(0)), outputs;
  for (size_t i = 0; i < operands; ++i) {
    const Value value = in.source(address + 1 + i, type);
    words[2 * i] = value.low();
    if (type.bits == 64) words[2 * i + 1] = value.high();
  }
  if (in.has("atom")) {
    const Value old = in.destination(0, type);
    outputs = type.bits == 64 ? Values{old.low(), old.high()} : Values{old};
  }
  emit_access(in.build, in.operation().run, in.address(address, in.space()), outputs, words);
}

template <auto Function>
Form atomic(const char* pattern, Level needs = {}) {
  const Handler run = [](const Step& step, Warp& warp) {
    run_atomic(step, warp, sizeof(Function({})), update<Function>);
  };
  return {pattern, Operation{run}, lower_atomic, needs};
}

} // namespace

void add_atomic_forms(Forms& forms) {
  forms.add({atomic<atomic_add<uint32_t>>("atom|red add u32|s32"),
             atomic<atomic_add<uint64_t>>("atom|red add u64"),
             atomic<atomic_add_f32>("atom|red add f32"),
             atomic<atomic_add<double>>("atom|red add f64"),
             atomic<atomic_add_halves<uint16_t, to_f16, from_f16>>("atom|red add noftz f16"),
             atomic<atomic_add_halves<uint32_t, to_f16, from_f16>>("atom|red add noftz f16x2"),
             atomic<atomic_add_halves<uint16_t, to_bf16, from_bf16>>("atom|red add noftz bf16", hopper),
             atomic<atomic_add_halves<uint32_t, to_bf16, from_bf16>>("atom|red add noftz bf16x2", hopper),
             atomic<atomic_min<uint32_t>>("atom|red min u32"),
             atomic<atomic_min<int32_t>>("atom|red min s32"),
             atomic<atomic_min<uint64_t>>("atom|red min u64"),
             atomic<atomic_min<int64_t>>("atom|red min s64"),
             atomic<atomic_max<uint32_t>>("atom|red max u32"),
             atomic<atomic_max<int32_t>>("atom|red max s32"),
             atomic<atomic_max<uint64_t>>("atom|red max u64"),
             atomic<atomic_max<int64_t>>("atom|red max s64"),
             atomic<atomic_and<uint32_t>>("atom|red and b32"),
             atomic<atomic_and<uint64_t>>("atom|red and b64"),
             atomic<atomic_or<uint32_t>>("atom|red or b32"),
             atomic<atomic_or<uint64_t>>("atom|red or b64"),
             atomic<atomic_xor<uint32_t>>("atom|red xor b32"),
             atomic<atomic_xor<uint64_t>>("atom|red xor b64"),
             atomic<atomic_increment>("atom|red inc u32"),
             atomic<atomic_decrement>("atom|red dec u32"),
             atomic<atomic_exchange<uint32_t>>("atom exch b32"),
             atomic<atomic_exchange<uint64_t>>("atom exch b64"),
             atomic<atomic_compare<uint16_t>>("atom cas b16"),
             atomic<atomic_compare<uint32_t>>("atom cas b32"),
             atomic<atomic_compare<uint64_t>>("atom cas b64")},
            "relaxed|acquire|release|acq_rel? cta|gpu|sys? global|shared|shared::cta?");
}

} // namespace ptxsim
