// wgmma. Each warp of the four computes its own 16 rows, at once; machine/products.h then guards them.
// Every product of two elements is exact in f32, and so is a sum of 32 products of bytes.
#include "tests/ptxsim/isa/formats.h"
#include "tests/ptxsim/machine/block.h"

#include <cstring>

namespace ptxsim {
namespace {

/// An operand has 32 bytes along k, so eight of its rows are 16 lines.
constexpr size_t depth_bytes = 32, lines_in_group = 16, max_columns = 256, rows_of_a = 64;

/// Appends an operand's lines: the two of each row, or if it is transposed, one for each k of eight rows.
void locate(const Warp& warp, uint64_t descriptor, unsigned rows, bool transposed, Lines& lines) {
  if (descriptor >> 49 & 7)
    warp.fail(0, Status::launch_failed, {"the base offset of a descriptor is not simulated"});
  const auto field = [&](unsigned bit) -> uint32_t { return (descriptor >> bit & 0x3fff) * line_bytes; };
  const uint32_t start = field(0), leading = field(16), stride = field(32);
  const uint32_t width = std::array{16, 128, 64, 32}[descriptor >> 62];
  const bool plain = width == line_bytes;
  const size_t first = lines.size();
  lines.resize(first + (2 * size_t{rows}));
  for (uint32_t group = 0; group < rows / 8; ++group) {
    const uint32_t along = group * line_bytes;
    const uint32_t base = transposed && !plain ? (along / width * leading) + (along % width) : group * stride;
    const uint32_t swizzled_half = transposed ? stride : line_bytes;
    const uint32_t half = plain ? leading : swizzled_half;
    uint32_t* line = &lines[first + (group * lines_in_group)];
    for (uint32_t i = 0; i < lines_in_group; ++i) {
      const uint32_t offset =
          transposed ? (i / 8 * half) + (i % 8 * width) : (i % 2 * half) + (i / 2 * width);
      line[i] = swizzled(start + base + offset, width);
    }
  }
}

/// Eight rows of an operand, as their lines lie.
struct RowGroup {
  alignas(32) std::array<std::byte, lines_in_group * line_bytes> bytes;
  alignas(32) std::array<float, lines_in_group * line_bytes> values;

  void load(const std::byte* memory, const uint32_t* lines, Type type) {
    for (size_t i = 0; i < lines_in_group; ++i)
      std::memcpy(&bytes[i * line_bytes], memory + lines[i], line_bytes);
    if (type.kind == Type::half) decode<uint16_t>([](uint16_t x) { return from_f16(x); });
    if (type.kind == Type::bfloat) decode<uint16_t>([](uint16_t x) { return from_bf16(x); });
    if (type.kind == Type::tf32)
      decode<uint32_t>([](uint32_t x) { return std::bit_cast<float>(x & ~0x1fffU); });
    if (type.kind == Type::signed_int) decode<int8_t>([](int8_t x) { return static_cast<float>(x); });
    if (type.kind == Type::unsigned_int) decode<uint8_t>([](uint8_t x) { return static_cast<float>(x); });
  }

  template <class T>
  void decode(auto convert) {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
      T element;
      std::memcpy(&element, &bytes[i * sizeof(T)], sizeof(T));
      values[i] = convert(element);
    }
  }
};

/// Where row `i` of a group has its element `k`.
struct GroupStrides {
  GroupStrides(Type type, bool transposed)
      : depth(depth_bytes / type.bytes()), i(transposed ? 1 : depth), k(transposed ? 8 : 1) {}
  size_t depth, i, k;
};

using Eight = float __attribute__((vector_size(32)));
/// The warp's rows of A: [k][upper or lower eight][g].
using LeftRows = std::array<std::array<Eight, 2>, depth_bytes>;

void read_left(const Warp& warp, const GroupProduct& product, const uint32_t* lines, LeftRows& rows) {
  const GroupStrides strides(product.a, product.transposes_a);
  for (unsigned half = 0; half < 2; ++half) {
    RowGroup group;
    if (product.a_registers.empty()) {
      const size_t number = (warp.index() % 4 * 2) + half;
      group.load(warp.block().shared.data(), lines + (number * lines_in_group), product.a);
    } else {
      // A register is a line from each of eight rows, and the next line of these is two registers on.
      const std::array registers{*warp.rows(product.a_registers[half]),
                                 *warp.rows(product.a_registers[half + 2])};
      std::array<uint32_t, lines_in_group> order;
      for (unsigned i = 0; i < lines_in_group; ++i) order[i] = (i % 2 * sizeof(Row)) + (i / 2 * line_bytes);
      group.load(reinterpret_cast<const std::byte*>(registers.data()), order.data(), product.a);
    }
    for (size_t k = 0; k < strides.depth; ++k)
      for (size_t g = 0; g < 8; ++g) rows[k][half][g] = group.values[(g * strides.i) + (k * strides.k)];
    if (product.negates)
      for (size_t k = 0; k < strides.depth; ++k) rows[k][half] = -rows[k][half];
  }
}

/// Adds what lane 4 g + t finds in `terms[t][g]` to a register.
void add_to_register(Warp& warp, RowId row, const Eight (&terms)[4], bool integers, bool keeps) {
  std::array<float, warp_size> term;
  for (unsigned g = 0; g < 8; ++g)
    for (unsigned t = 0; t < 4; ++t) term[(4 * g) + t] = terms[t][g];
  Row sums = keeps ? *warp.rows(row) : Row{};
  if (integers)
    for (unsigned lane = 0; lane < warp_size; ++lane) sums[lane] += static_cast<int32_t>(term[lane]);
  else
    for (unsigned lane = 0; lane < warp_size; ++lane)
      set_lane(&sums, lane, get_lane<float>(&sums, lane) + term[lane]);
  warp.write(row, sums);
}

void add_product(Warp& warp, const GroupProduct& product, const Lines& lines, bool keeps) {
  LeftRows left;
  read_left(warp, product, lines.data() + (2 * size_t{product.columns}), left);
  const GroupStrides strides(product.b, product.transposes_b);
  for (size_t tile = 0; tile < product.columns / 8U; ++tile) {
    RowGroup right;
    right.load(warp.block().shared.data(), &lines[tile * lines_in_group], product.b);
    for (size_t odd = 0; odd < 2; ++odd) {
      Eight terms[2][4] = {};
      for (size_t k = 0; k < strides.depth; ++k)
        for (size_t t = 0; t < 4; ++t) {
          const float factor = right.values[(((2 * t) + odd) * strides.i) + (k * strides.k)];
          terms[0][t] += left[k][0] * factor;
          terms[1][t] += left[k][1] * factor;
        }
      for (size_t half = 0; half < 2; ++half)
        add_to_register(warp, product.sums[(4 * tile) + (2 * half) + odd], terms[half],
                        product.a.is_integer(), keeps);
    }
  }
}

/// The step's inputs are the descriptors of A and B, and whether the old sums count.
void multiply_in_group(const Step& step, Warp& warp) {
  join_warp(warp);
  const GroupProduct& product = warp.block().kernel().products[step.immediate];
  const auto descriptor = [&](RowId row) {
    return warp.uniform(row) | uint64_t{warp.uniform(row + 1)} << 32;
  };
  const uint64_t a = descriptor(step.in[0]), b = descriptor(step.in[1]);
  const bool keeps = warp.uniform(step.in[2]) != 0;
  warp.block().warpgroups.issue(warp, a, b);

  Lines lines;
  lines.reserve(2 * (product.columns + rows_of_a));
  locate(warp, b, product.columns, product.transposes_b, lines);
  if (product.a_registers.empty()) locate(warp, a, rows_of_a, product.transposes_a, lines);
  for (const RowId row : product.a_registers) warp.require(row, "a matrix");
  if (keeps)
    for (const RowId row : product.sums) warp.require(row, "a sum");
  warp.products.issue(product, lines, warp);
  add_product(warp, product, lines, keeps);
}

std::string shape_name(size_t columns, unsigned depth) { return join({"m64n", columns, "k", depth}); }

/// The operands are the sums, A, B, and whether to keep the sums. Floats then have two signs, and halves also
/// their transposition flags.
void lower_wgmma(Instruction& in) {
  GroupProduct product{.columns = 8, .a = in.type(1), .b = in.type(2)};
  while (!in.has(shape_name(product.columns, depth_bytes / product.a.bytes()))) product.columns += 8;
  const bool in_registers = in.operand(1).kind == Operand::list, signs = !product.a.is_integer();
  const size_t flags = product.a.is_half() ? 2 - in_registers : 0, operands = 4 + (signs ? 2 : 0) + flags;
  in.expect_operands(operands);
  for (size_t i = 4; i < operands; ++i)
    if (in.immediate(i) != 1 && in.immediate(i) != (i < 6 ? -1 : 0)) in.reject({"bad operand ", i + 1});
  product.negates = signs && in.immediate(4) != in.immediate(5);
  product.transposes_a = flags == 2 && in.immediate(6) == 1;
  product.transposes_b = flags != 0 && in.immediate(operands - 1) == 1;

  for (const Operand& item : in.items(0, product.columns / 2))
    product.sums.push_back(in.destination(item, b32).row);
  if (in_registers)
    for (const Operand& item : in.items(1, 4)) product.a_registers.push_back(in.source(item, b32).row);
  const Values inputs{in_registers ? in.build.constant(0, 64) : in.source(1, b64), in.source(2, b64),
                      in.source(3, pred)};
  await_warp(in.build);
  in.build.emit(multiply_in_group, {}, inputs, in.build.add_product(std::move(product)));
}

void lower_wgmma_order(Instruction& in) {
  static constexpr Handler handlers[] = {
      [](const Step&, Warp& warp) { warp.products.fence(); },
      [](const Step&, Warp& warp) { warp.products.commit(); },
      [](const Step& step, Warp& warp) { warp.products.wait(step.immediate, warp); }};
  const bool waits = in.has("wait_group");
  in.expect_operands(waits);
  await_warp(in.build);
  in.build.emit(handlers[in.which({"fence", "commit_group", "wait_group"})], {}, {},
                waits ? in.immediate(0) : 0);
  in.build.emit([](const Step&, Warp& warp) { join_warp(warp); }, {}, {});
}

/// Spells the shapes with one extent of K, as a group of a pattern. Wide products of integers go in steps
/// of 16.
std::string shapes_of(unsigned depth) {
  std::string names = shape_name(8, depth);
  for (size_t columns = 16; columns <= max_columns; columns += depth == 32 && columns >= 32 ? 16 : 8)
    names += "|" + shape_name(columns, depth);
  return names;
}

} // namespace

void add_warpgroup_forms(Forms& forms) {
  constexpr Level only_hopper{90, 80, true};
  const std::pair<unsigned, const char*> kinds[] = {
      {16, "f32 f16 f16"}, {16, "f32 bf16 bf16"}, {8, "f32 tf32 tf32"}, {32, "s32 s8|u8 s8|u8"}};
  for (const auto& [depth, types] : kinds)
    forms.add({{"wgmma mma_async sync aligned " + shapes_of(depth), lower_wgmma, only_hopper}}, types);
  forms.add({{"wgmma fence|commit_group|wait_group", lower_wgmma_order, only_hopper},
             {"setmaxnreg inc|dec u32", lower_nothing, only_hopper}},
            "sync aligned");
}

} // namespace ptxsim
