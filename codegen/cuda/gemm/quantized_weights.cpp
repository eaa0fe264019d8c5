// Quantized weights in the warp-specialised GEMM, by mixed-input `wgmma`. TMA bulk copies bring the panels
// into shared memory unchanged, and each thread dequantizes its own fragments, of two adjacent columns, to
// f16 in registers. For example, the bits 0x6400 | q are the f16 1024 + q, so a Q4_0 code q becomes q - 8
// when 1032 is subtracted.
//
// If the weights may be rounded, scales and offsets are applied to the fragments. Otherwise codes are
// multiplied by codes, whose sums are exact, and CUDA cores scale each group's sums.
#include "codegen/cuda/bytes.h"
#include "codegen/cuda/gemm/weight_tile.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

/// One `wgmma` takes four steps of codes, which are 16 values.
constexpr int64_t steps_in_product = 4;
constexpr int64_t products_in_unit = unit_steps / steps_in_product;

constexpr int64_t in_each_half(int64_t bits) { return bits * 0x00010001; }

DequantizeOp matrix_of(ContractOp op) { return storage_of(op.getRhs()).quantized; }

/// The layout of one pipeline step of the panels in shared memory. Units come in runs, and each run follows
/// its scale and offset, so that it reads like the start of a panel.
struct SharedPanels {
  explicit SharedPanels(DequantizeOp matrix)
      : layout(format_of(matrix.getFormat())), width(matrix.getPanelWidthAttr().getInt()),
        units(llvm::divideCeilSigned(shape_of(matrix)[1].value(), Format::unit)) {
    const int64_t in_block = layout.units_in_block();
    const bool has_pairs = layout.format.has_header() || in_block == 1 || in_block % units_in_step == 0;
    run = has_pairs && units % units_in_step == 0 ? units_in_step : 1;
  }

  int64_t real_bytes() const { return (layout.header_bytes() + layout.first_unit_at()) * width; }
  bool has_whole_blocks() const { return !layout.format.has_header() && run % layout.units_in_block() == 0; }
  int64_t run_bytes() const {
    return has_whole_blocks() ? run / layout.units_in_block() * layout.block_bytes() * width
                              : real_bytes() + (run * layout.unit_bytes() * width);
  }
  int64_t panel_bytes() const { return units_in_step / run * run_bytes(); }
  /// Narrow panels that one warp reads begin in different banks.
  int64_t panel_stride() const { return round_up(panel_bytes(), 64) + 32; }
  int64_t panels() const { return weight_tile_columns / width; }

  Interleaving layout;
  int64_t width;
  int64_t units; ///< A row has this many units.
  int64_t run;
};

/// The last unit repeats to fill the last step, where the rows are zeros.
void copy_panels(const WeightTileLoad& load, DequantizeOp matrix) {
  const SharedPanels shared(matrix);
  const BlockReader reader(load.kernel.indices, matrix, load.kernel.argument(matrix.getInput()));
  const int64_t reals = shared.real_bytes();
  for (int64_t panel = 0; panel < shared.panels(); ++panel) {
    Index row = load.first_column + (panel * shared.width);
    if (!load.is_whole) row = min(row, round_up(shape_of(matrix)[0].value(), shared.width) - shared.width);
    for (int64_t first = 0; first < units_in_step; first += shared.run) {
      const auto copy = [&](int64_t at, const Index& from, int64_t bytes) {
        const int64_t to = (panel * shared.panel_stride()) + (first / shared.run * shared.run_bytes()) + at;
        load.copy_in_bulk(load.to.address(to), reader.panels.address(from), bytes);
      };
      Index unit = (load.step * units_in_step) + first;
      if (shared.units % units_in_step != 0) unit = min(unit, shared.units - 1);
      const Index first_unit =
          reader.format.has_header() ? 0 : unit - (unit % reader.layout.units_in_block());
      copy(0, reader.position(row, first_unit) - reals,
           shared.has_whole_blocks() ? shared.run_bytes() : reals);
      if (!shared.has_whole_blocks()) copy(reals, reader.position(row, unit), shared.run_bytes() - reals);
    }
  }
}

/// Decodes this thread's two columns of one unit in shared memory.
class OwnUnit {
public:
  OwnUnit(Kernel& kernel, DequantizeOp matrix, const Buffer& weight_tile, int64_t unit)
      : code_(kernel.code), shared_(matrix),
        reader_(kernel.indices, matrix,
                weight_tile.from(
                    (thread_bits(kernel, 2 * shared_.width, warpgroup_threads) * shared_.panel_stride()) +
                        (unit / shared_.run * shared_.run_bytes()),
                    DType::i8)),
        place_{(thread_bits(kernel, 4, 2 * shared_.width) * 2).along_lanes(2), unit % shared_.run, {2}},
        own_bytes_((narrow(kernel.indices, thread_bits(kernel, 1, 4)) * 0x0101) + 0x0400) {}

  int64_t groups() const { return reader_.layout.groups_in_unit(); }
  bool has_offsets() const { return reader_.format.offset.exists(); }
  Val scales(int64_t group) const { return reader_.scale(place_, group); }
  Val offsets(int64_t group) const { return reader_.offset(place_, group); }

  /// Gives the unscaled values of the codes of one `wgmma`, as pairs of f16. Word `i` belongs to column
  /// `i % 2`.
  Vals codes(int64_t product) const {
    const Format& format = reader_.format;
    Vals words(4);
    for (const int64_t column : {0, 1}) {
      const int64_t step = product * steps_in_product;
      Val looked_up;
      if (!format.codes.table.empty())
        looked_up = look_up_bytes(levels(column, step, 0, 0) | (levels(column, step + 1, 0, 0) << 8),
                                  format.codes.table);
      for (const int64_t half : {0, 1}) {
        // In the f16 `base`, bit `place` has the value 1. Putting the level's bits there adds the level to
        // it.
        const int64_t shift = shift_of(reader_.layout.planes.front(), step + half);
        const int64_t place = !looked_up && shift + format.codes.width() <= 10 ? shift : 0;
        const int64_t base = in_each_half((25 - place) << 10);
        const Val biased = looked_up ? merge(shift_right_unsigned(looked_up, 8 * half), 0xFF, word(base))
                                     : levels(column, step + half, place, base);
        words[(2 * half) + column] = word_instruction(
            "sub.rn.f16x2 $0, $1, $2;", {biased, word(base | in_each_half(zero_byte(format) << place))});
      }
    }
    return words;
  }

  /// Gives the same words as `codes`, with scales and offsets applied.
  Vals weights(int64_t product) const {
    const int64_t group = product * groups() / products_in_unit;
    const auto twice = [](Val x) { return word_instruction("cvt.rn.f16x2.f32 $0, $1, $2;", {x, x}); };
    Vals words = codes(product);
    for (int64_t i = 0; i < std::ssize(words); ++i) {
      const Val scale = twice(lane_of(scales(group), i % 2));
      words[i] = has_offsets() ? word_instruction("fma.rn.f16x2 $0, $1, $2, $3;",
                                                  {words[i], scale, twice(lane_of(offsets(group), i % 2))})
                               : word_instruction("mul.rn.f16x2 $0, $1, $2;", {words[i], scale});
    }
    return words;
  }

private:
  static int64_t shift_of(const Interleaving::Plane& plane, int64_t step) {
    return step % plane.steps_in_word() * plane.width;
  }
  Val word(int64_t number) const { return code_.constant(code_.ops.getI32Type(), number); }
  /// Computes `(bits & mask) | rest` in each half. ptxas would not find this single instruction by itself.
  Val merge(Val bits, int64_t mask, Val rest) const {
    return word_instruction("lop3.b32 $0, $1, $2, $3, 0xEA;", {bits, word(in_each_half(mask)), rest});
  }

  /// Inserts into `base` this thread's levels of `step` and of `step + 2`, one into each half, from bit
  /// `place` on.
  Val levels(int64_t column, int64_t step, int64_t place, int64_t base) const {
    Val result = word(base);
    for (const Interleaving::Plane& plane : reader_.layout.planes) {
      const auto word_of = [&](int64_t own) {
        const Index first = (reader_.position(0, place_.unit) + (plane.at * shared_.width)) / 4;
        const Index at = first + (own / plane.steps_in_word() * shared_.width) + place_.row;
        return lane_of(reader_.panels.from(0, DType::i32).load(at, place_.lanes), column);
      };
      const int64_t from = shift_of(plane, step);
      const int64_t to = place + plane.shift;
      const Val bytes = permute_bytes(
          word_of(step), shift_right_unsigned(word_of(step + 2), shift_of(plane, step + 2) - from),
          own_bytes_);
      result = merge(to >= from ? bytes << (to - from) : shift_right_unsigned(bytes, from - to),
                     ((1 << plane.width) - 1) << to, result);
    }
    return result;
  }

  Builder& code_;
  SharedPanels shared_;

  BlockReader reader_;
  BlockReader::Place place_;
  /// This `prmt` selector puts byte `lane % 4` of two words into the low bytes of two halves.
  Val own_bytes_;
};

Vals multiply_weights(Kernel& kernel, DequantizeOp matrix, const RowImage& image, const Buffer& weight_tile,
                      const Buffer& rows, Vals sums) {
  // One warpgroup unpacks while the other multiplies. The tallest tile leaves registers for only one unit's
  // fragments.
  const int64_t units = image.rows > 192 ? 1 : units_in_step;
  for (int64_t first = 0; first < units_in_step; first += units) {
    Vals fragments;
    for (int64_t unit = first; unit < first + units; ++unit) {
      const OwnUnit own(kernel, matrix, weight_tile, unit);
      for (int64_t product = 0; product < products_in_unit; ++product) fragments.append(own.weights(product));
    }
    ProductGroup group(kernel.code, DType::f16, image.rows, sums, fragments);
    for (int64_t i = 0; i < units * products_in_unit; ++i)
      group.multiply(i, {rows.address(0)}, (first * products_in_unit) + i);
    sums = group.commit();
  }
  return sums;
}

Vals multiply_codes(Kernel& kernel, DequantizeOp matrix, const RowImage& image, const Buffer& weight_tile,
                    const Buffer& rows, Vals sums) {
  for (int64_t unit = 0; unit < units_in_step; ++unit) {
    const OwnUnit own(kernel, matrix, weight_tile, unit);
    const int64_t products = products_in_unit / own.groups();
    for (int64_t group = 0; group < own.groups(); ++group) {
      Vals fragments;
      for (int64_t i = 0; i < products; ++i) fragments.append(own.codes(group + i));
      const Val scales = own.scales(group);
      const Val offsets = own.has_offsets() ? own.offsets(group) : Val();
      ProductGroup started(kernel.code, DType::f16, image.rows, {}, fragments);
      for (int64_t i = 0; i < products; ++i)
        started.multiply(i, {rows.address(0)}, (unit * products_in_unit) + group + i);
      const Vals totals = started.commit();

      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const auto of_row = [&](int64_t number) {
          const Buffer numbers = rows.from(image.numbers_at(unit, number), DType::f32);
          return lane_of(numbers.load_vector((i / 4 * 8) + (thread_bits(kernel, 1, 4) * 2), 2), i % 2);
        };
        Val product = totals[i] * lane_of(scales, i / 2 % 2);
        if (offsets)
          product =
              mul_add(of_row(own.groups() == 1 ? int64_t{RowImage::sum} : RowImage::first_half_sum + group),
                      lane_of(offsets, i / 2 % 2), product);
        sums[i] = mul_add(product, of_row(RowImage::scale), sums[i]);
      }
    }
  }
  return sums;
}

} // namespace

RowImage image_for_quantized(ArrayRef<ContractOp> heroes, bool may_round) {
  bool has_offsets = false;
  for (const ContractOp hero : heroes) {
    const Format format = format_of(matrix_of(hero).getFormat());
    has_offsets |= format.offset.exists();
    // Wider scales may lie outside the range of f16.
    may_round &= format.scale.dtype == DType::f16 && format.offset.dtype == DType::f16;
  }
  const int64_t last = has_offsets ? RowImage::second_half_sum : RowImage::scale;
  return {{DType::f16, true}, may_round ? 0 : last + 1};
}

WeightTileMethod quantized_weights(ContractOp op, const RowImage& image) {
  DequantizeOp matrix = matrix_of(op);
  const SharedPanels shared(matrix);
  const Format& format = shared.layout.format;
  const int64_t for_each_sum = shared.layout.groups_in_unit() * (format.offset.exists() ? 4 : 3);
  const int64_t bulk_bytes = shared.panels() * shared.panel_bytes();
  return {
      .kind = matrix.getFormat().str(),
      .stage_bytes = shared.panels() * shared.panel_stride(),
      .bulk_bytes = bulk_bytes,
      .has_generic_reads = true,
      .has_adjacent_columns = true,
      .effort = {.cores = Cores::wgmma,
                 .products = 1,
                 .instructions = image.keeps_codes() ? static_cast<double>(for_each_sum) / Format::unit : 0,
                 .left = {2},
                 .right = {static_cast<double>(bulk_bytes) / (weight_tile_columns * step_k),
                           unpacking_instructions}},
      .load = [=](const WeightTileLoad& load) { copy_panels(load, matrix); },
      .multiply =
          [=](Kernel& kernel, const Buffer& weight_tile, const Buffer& rows, Vals sums) {
            return (image.keeps_codes() ? multiply_codes : multiply_weights)(
                kernel, matrix, image, weight_tile, rows, std::move(sums));
          }};
}

} // namespace fhc::cuda
