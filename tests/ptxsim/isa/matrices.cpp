// Matrices that are spread over a warp: ldmatrix, stmatrix, movmatrix and mma.
// In every layout, lane 4 g + t holds elements of row or column g, and t picks among them.
#include "tests/ptxsim/isa/formats.h"
#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/block.h"

#include <cstring>

namespace ptxsim {
namespace {

/// An 8 x 8 matrix of halves has the same bytes in a row of registers as in eight rows of memory.
Row transposed(const Row& matrix) {
  const auto from = std::bit_cast<std::array<uint16_t, 64>>(matrix);
  std::array<uint16_t, 64> to;
  for (unsigned i = 0; i < 64; ++i) to[i] = from[i % 8 * 8 + i / 8];
  return std::bit_cast<Row>(to);
}

template <bool Transpose>
void load_matrices(const Step& step, Warp& warp) {
  join_warp(warp);
  Access access(step.space, Use::read, 16, all_lanes >> (warp_size - 8 * step.outputs));
  read_addresses(step, warp, access);
  perform(warp, access);
  for (unsigned i = 0; i < step.outputs; ++i) {
    Row matrix;
    std::memcpy(matrix.data(), &access.data[8 * i], sizeof matrix);
    warp.write(step.out[i], Transpose ? transposed(matrix) : matrix);
  }
  join_warp(warp);
}

void lower_ldmatrix(Instruction& in) {
  in.expect_operands(2);
  Values outputs;
  for (const Operand& item : in.items(0, 1U << in.which({"x1", "x2", "x4"})))
    outputs.push_back(in.destination(item, b32));
  await_warp(in.build);
  emit_access(in.build, in.has("trans") ? load_matrices<true> : load_matrices<false>,
              in.address(1, in.space()), outputs, {});
}

template <bool Transpose>
void store_matrices(const Step& step, Warp& warp) {
  join_warp(warp);
  const unsigned count = step.inputs - 2;
  Access access(step.space, Use::write, 16, all_lanes >> (warp_size - (8 * count)));
  read_addresses(step, warp, access);
  for (size_t i = 0; i < count; ++i) {
    warp.require(step.in[2 + i], "the stored value");
    const Row matrix = Transpose ? transposed(*warp.rows(step.in[2 + i])) : *warp.rows(step.in[2 + i]);
    std::memcpy(access.data[8 * i].data(), matrix.data(), sizeof matrix);
  }
  perform(warp, access);
  join_warp(warp);
}

void lower_stmatrix(Instruction& in) {
  in.expect_operands(2);
  Values inputs;
  for (const Operand& item : in.items(1, 1U << in.which({"x1", "x2", "x4"})))
    inputs.push_back(in.source(item, b32));
  await_warp(in.build);
  emit_access(in.build, in.has("trans") ? store_matrices<true> : store_matrices<false>,
              in.address(0, in.space()), {}, inputs);
}

void move_matrix(const Step& step, Warp& warp) {
  join_warp(warp);
  warp.require(step.in[0], "the matrix");
  warp.write(step.out[0], transposed(*warp.rows(step.in[0])));
}

void lower_movmatrix(Instruction& in) {
  in.expect_operands(2);
  await_warp(in.build);
  in.build.emit(move_matrix, {in.destination(0, b32)}, {in.source(1, b32)});
}

/// The shape and the types of an `mma`, which fit in a step's immediate. N is always 8.
struct Product {
  uint8_t m, k;
  Type a, b, sum;
};

unsigned per_register(Type type) { return std::max(1, 32 / type.bits); }
unsigned registers_for(unsigned elements, Type type) { return elements / warp_size / per_register(type); }

using Elements = std::array<double, warp_size>;

/// Extracts one element of each lane's register. Every type is exact in f64, and so are the integers' sums.
Elements unpack(const Row* rows, Type type, unsigned element) {
  Elements result;
  const auto each = [&, shift = element * type.bits](auto convert) {
    for (unsigned lane = 0; lane < warp_size; ++lane) result[lane] = convert((*rows)[lane] >> shift, lane);
    return result;
  };
  if (type == f64) return each([&](uint32_t, unsigned lane) { return get_lane<double>(rows, lane); });
  if (type.kind == Type::half) return each([](uint32_t bits, unsigned) { return from_f16(bits); });
  if (type.kind == Type::bfloat) return each([](uint32_t bits, unsigned) { return from_bf16(bits); });
  if (type.kind == Type::unsigned_int) return each([](uint32_t bits, unsigned) { return bits & 0xff; });
  if (type.kind == Type::signed_int)
    return each([above = 32 - type.bits](uint32_t bits, unsigned) {
      return static_cast<int32_t>(bits << above) >> above;
    });
  return each([kept = type == f32 ? ~0U : ~0x1fffU](uint32_t bits, unsigned) {
    return std::bit_cast<float>(bits & kept);
  });
}

/// Eight rows of A, or the columns of B, or eight rows of sums: [k or n][g].
using Panel = std::array<std::array<double, 8>, 32>;

/// Deals registers out to one or two panels, in turn. A lane has `run` neighbouring elements in each group of
/// 4 runs.
void gather(const Warp& warp, std::span<const RowId> registers, Type type, unsigned run,
            std::span<Panel> panels) {
  const unsigned per = per_register(type);
  for (unsigned i = 0; i < registers.size() * per; ++i) {
    const RowId row = registers[i / per];
    warp.require(row, "a matrix");
    const Elements elements = unpack(warp.rows(row), type, i % per);
    const unsigned turn = i / run, first = turn / panels.size() * 4 * run + i % run;
    Panel& panel = panels[turn % panels.size()];
    for (unsigned t = 0; t < 4; ++t)
      for (unsigned g = 0; g < 8; ++g) panel[first + run * t][g] = elements[4 * g + t];
  }
}

void write_sums(const Step& step, Warp& warp, Type type, std::span<const Panel> sums) {
  for (unsigned r = 0; r < step.outputs; ++r) {
    Row rows[2];
    const auto each = [&](auto convert) {
      for (unsigned lane = 0; lane < warp_size; ++lane) {
        const auto element = [&](unsigned i) { return sums[i / 2][2 * (lane % 4) + i % 2][lane / 4]; };
        set_lane(rows, lane, convert(element));
      }
    };
    const auto half = [](double x) -> uint32_t { return to_f16(round_to_odd(x)); };
    if (type == f32) each([&](auto element) { return static_cast<float>(element(r)); });
    if (type == f64) each([&](auto element) { return element(r); });
    if (type.is_integer())
      each([&](auto element) { return static_cast<uint32_t>(static_cast<int64_t>(element(r))); });
    if (type.is_half())
      each([&](auto element) { return half(element(2 * r)) | half(element(2 * r + 1)) << 16; });
    warp.write(step.out[r], rows[0]);
    if (type == f64) warp.write(step.out[r] + 1, rows[1]);
  }
}

/// Multiplies four columns at a time, so that they stay in the host's registers.
void accumulate(const Panel& a, const Panel& b, unsigned depth, Panel& sums) {
  for (unsigned first = 0; first < 8; first += 4) {
    std::array columns{sums[first], sums[first + 1], sums[first + 2], sums[first + 3]};
    for (unsigned k = 0; k < depth; ++k)
      for (unsigned n = 0; n < 4; ++n)
        for (unsigned m = 0; m < 8; ++m) columns[n][m] = std::fma(a[k][m], b[k][first + n], columns[n][m]);
    for (unsigned n = 0; n < 4; ++n) sums[first + n] = columns[n];
  }
}

void multiply(const Step& step, Warp& warp) {
  join_warp(warp);
  const auto shape = std::bit_cast<Product>(step.immediate);
  const unsigned tall = shape.m / 8, in_a = registers_for(shape.m * shape.k, shape.a);
  const unsigned in_b = registers_for(8 * shape.k, shape.b);
  const std::span<const RowId> inputs(step.in.data(), step.inputs);
  Panel a[2], b, sums[2];
  gather(warp, inputs.first(in_a), shape.a, per_register(shape.a), {a, tall});
  gather(warp, inputs.subspan(in_a, in_b), shape.b, per_register(shape.b), {&b, 1});
  gather(warp, inputs.subspan(in_a + in_b), shape.sum, 2, {sums, tall});
  for (unsigned p = 0; p < tall; ++p) accumulate(a[p], b, shape.k, sums[p]);
  write_sums(step, warp, shape.sum, {sums, tall});
}

template <uint8_t M, uint8_t K>
void lower_mma(Instruction& in) {
  in.expect_operands(4);
  const Product shape{M, K, in.type(1), in.type(2), in.type(0)};
  const Type whole = shape.sum == f64 ? b64 : b32;
  const unsigned counts[] = {registers_for(M * 8, shape.sum), registers_for(M * K, shape.a),
                             registers_for(8 * K, shape.b), registers_for(M * 8, shape.sum)};
  Values outputs, inputs;
  for (const Operand& item : in.items(0, counts[0])) outputs.push_back(in.destination(item, whole));
  for (size_t i = 1; i < 4; ++i)
    for (const Operand& item : in.items(i, counts[i])) inputs.push_back(in.source(item, whole));
  await_warp(in.build);
  in.build.emit(multiply, outputs, inputs, std::bit_cast<int64_t>(shape));
}

} // namespace

void add_matrix_forms(Forms& forms) {
  for (const char* types : {"f32 f16 f16 f32", "f16 f16 f16 f16", "f32 bf16 bf16 f32"})
    forms.add({{"mma sync aligned row col m16n8k8", lower_mma<16, 8>},
               {"mma sync aligned row col m16n8k16", lower_mma<16, 16>}},
              types);
  forms.add({{"mma m16n8k4 row col f32 tf32 tf32 f32", lower_mma<16, 4>},
             {"mma m16n8k8 row col f32 tf32 tf32 f32", lower_mma<16, 8>},
             {"mma m8n8k4 row col f64 f64 f64 f64", lower_mma<8, 4>},
             {"mma m8n8k16 row col s32 s8|u8 s8|u8 s32", lower_mma<8, 16>},
             {"mma m16n8k16 row col s32 s8|u8 s8|u8 s32", lower_mma<16, 16>},
             {"mma m16n8k32 row col s32 s8|u8 s8|u8 s32", lower_mma<16, 32>},
             {"ldmatrix m8n8 x1|x2|x4 trans? shared|shared::cta? b16", lower_ldmatrix},
             {"stmatrix m8n8 x1|x2|x4 trans? shared|shared::cta? b16", lower_stmatrix, hopper},
             {"movmatrix m8n8 trans b16", lower_movmatrix, {80, 78}}},
            "sync aligned");
}

} // namespace ptxsim
