// A quantized GEMM tile: int8 activations times a quantized matrix, by `mma` on signed bytes. One `mma`
// covers one unit of K, and CUDA cores then apply the unit's two scales.
//
// The panels are copied into shared memory unchanged. From there the block unpacks each code once, to a byte,
// and each scale and offset to an f32, so that the multiplication is the same for every format. A Q4_0 nibble
// of 3, for example, becomes the byte -5.
#include "codegen/common/numerics.h"
#include "codegen/cuda/bytes.h"
#include "codegen/cuda/gemm/warp_tile.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

constexpr int64_t chunk_words = mma_steps * unit_steps;
constexpr int64_t panel_width = Target::panel_width;
/// A unit has one or two groups of codes with a scale of their own.
constexpr int64_t most_groups = 2;
/// This many elements pad each run of numbers, which keeps the numbers of one line in different banks.
constexpr int64_t run_padding = 4;

/// The bytes of a scale and an offset, in a header or a block.
int64_t real_bytes(const Interleaving& layout) { return layout.header_bytes() + layout.first_unit_at(); }
/// A unit of a panel is copied after its scales and offsets, so the copy reads like the start of a panel.
int64_t copy_bytes(const Interleaving& layout) {
  return (real_bytes(layout) + layout.unit_bytes()) * panel_width;
}

/// A 32-bit number for each line of a tile, in each group of a chunk's units.
class GroupNumbers {
public:
  GroupNumbers(TileJob& job, DType dtype, int64_t lines)
      : buffer(job.take(dtype, count(lines))), indices_(job.kernel.indices), lines_(lines) {}
  static int64_t count(int64_t lines) {
    return deposit_stages * mma_steps * most_groups * (lines + run_padding);
  }

  Index at(const Index& chunk, const Index& unit, const Index& group, const Index& line) const {
    const Index run =
        (((stage_of(indices_, chunk, deposit_stages) * mma_steps) + unit) * most_groups) + group;
    return (run * (lines_ + run_padding)) + line;
  }

  Buffer buffer;

private:
  IndexBuilder& indices_;
  int64_t lines_;
};

class QuantizedTile {
public:
  explicit QuantizedTile(TileJob& job)
      : job_(job), kernel_(job.kernel), indices_(kernel_.indices), warp_(job),
        matrix_(right_storage_of(job.op).quantized),
        global_(indices_, matrix_, kernel_.argument(matrix_.getInput())),
        k_extent_(shape_of(matrix_)[1].value()), units_(llvm::divideCeilSigned(k_extent_, Format::unit)),
        groups_(global_.layout.groups_in_unit()),
        left_(job, DType::i32, job.left.capacity, chunk_words, true, deposit_stages),
        right_(job, DType::i32, job.right.capacity, chunk_words, true, deposit_stages),
        copies_(job.take(DType::i8, copy_stages * mma_steps * panels() * copy_bytes(global_.layout))),
        left_scales_(job, DType::f32, job.left.capacity), left_sums_(job, DType::i32, job.left.capacity),
        scales_(job, DType::f32, job.right.capacity), offsets_(job, DType::f32, job.right.capacity) {}

  void emit() {
    const Loader copier{deposit_iterations + copy_iterations,
                        std::bind_front(&QuantizedTile::copy_panels, this)};
    const Loader unpacker{deposit_iterations, [](const Index&) { return Vals(); },
                          [this](const Index& chunk, const Vals&) { unpack(chunk); }};
    const Loader quantizer{deposit_iterations, std::bind_front(&QuantizedTile::quantize_rows, this),
                           std::bind_front(&QuantizedTile::deposit_rows, this)};
    warp_.store(fold_chunks(job_, mma_steps * Format::unit, {copier, unpacker, quantizer}, warp_.zeros(),
                            std::bind_front(&QuantizedTile::add_chunk, this)));
  }

private:
  int64_t panels() const { return job_.right.capacity / panel_width; }
  /// This is subtracted from an unsigned code to make a signed byte. If the format's zero differs from it,
  /// the sums are corrected for the difference.
  int64_t bias() const { return global_.format.codes.width() == 8 ? 128 : zero_byte(global_.format); }
  bool needs_left_sums() const {
    return global_.format.offset.exists() || bias() != zero_byte(global_.format);
  }

  /// The last unit repeats to fill the last chunk, where the left operand's scale is 0.
  Index unit_of(const Index& chunk, const Index& step) const {
    const Index unit = (chunk * mma_steps) + step;
    return units_ % mma_steps == 0 ? unit : min(unit, units_ - 1);
  }

  Index copy_at(const Index& chunk, const Index& part) const {
    return ((stage_of(indices_, chunk, copy_stages) * (mma_steps * panels())) + part) *
           copy_bytes(global_.layout);
  }

  /// Each warp copies one unit of one panel.
  Vals copy_panels(const Index& chunk) const {
    const Interleaving& layout = global_.layout;
    const int64_t reals = real_bytes(layout) * panel_width;
    kernel_.code.when(indices_.value(kernel_.warp) < mma_steps * panels(), [&] {
      const Index panel = min(kernel_.warp % panels(), (job_.right.count - 1) / panel_width);
      const Index row = job_.first_column + (panel * panel_width);
      const Index unit = unit_of(chunk, kernel_.warp / panels());
      const Index first_unit = layout.format.has_header() ? 0 : unit - (unit % layout.units_in_block());
      for (int64_t first = 0; first < copy_bytes(layout); first += warp_size * vector_bytes) {
        const Index byte = (kernel_.lane * vector_bytes) + first;
        kernel_.code.when(indices_.value(byte) < copy_bytes(layout), [&] {
          const Val start =
              select(indices_.value(byte) < reals, indices_.value(global_.position(row, first_unit)),
                     indices_.value(global_.position(row, unit)));
          copy_async(kernel_.code, copies_.address(copy_at(chunk, kernel_.warp) + byte),
                     global_.panels.address(indices_.of(start) + byte - reals));
        });
      }
    });
    return {};
  }

  /// Each warp unpacks the unit that it copied, and each lane one of its columns.
  void unpack(const Index& chunk) const {
    kernel_.code.when(indices_.value(kernel_.warp) < mma_steps * panels(), [&] {
      const BlockReader reader(indices_, matrix_, copies_.from(copy_at(chunk, kernel_.warp), DType::i8));
      const BlockReader::Place place{kernel_.thread % panel_width, 0, {}};
      const Index unit = kernel_.warp / panels();
      const Index column = (kernel_.warp % panels() * panel_width) + kernel_.lane;
      for (int64_t first = 0; first < unit_steps; first += right_.vector_width()) {
        Vals words;
        for (int64_t step = first; step < first + right_.vector_width(); ++step)
          words.push_back((unsigned_codes(reader, place, step) + in_each_byte(128 - bias())) ^
                          in_each_byte(128));
        right_.buffer.store_vector(right_.offset(chunk, column, (unit * unit_steps) + first),
                                   vector_from(words));
      }
      for (int64_t group = 0; group < groups_; ++group) {
        scales_.buffer.store(scales_.at(chunk, unit, group, column), reader.scale(place, group));
        if (reader.format.offset.exists())
          offsets_.buffer.store(offsets_.at(chunk, unit, group, column), reader.offset(place, group));
      }
    });
  }

  /// Quantizes this thread's items of the left operand. Gives a word of codes and its scale for each.
  Vals quantize_rows(const Index& chunk) const {
    Vals quantized;
    for_own_items(kernel_, left_.lines * chunk_words, [&](const Index& item, int64_t) {
      const Index row = min(item / chunk_words, job_.left.count - 1);
      const Index step = item / unit_steps % mma_steps;
      auto [codes, scale] =
          quantize_step(kernel_, unit_of(chunk, step), k_extent_,
                        [&](const Index& k, const Lanes& lanes) { return job_.left.read(row, k, lanes); });
      if (units_ % mma_steps != 0)
        scale = select(indices_.value((chunk * mma_steps) + step) < units_, scale, 0);
      quantized.append({codes, scale});
    });
    return quantized;
  }

  void deposit_rows(const Index& chunk, const Vals& quantized) const {
    for_own_items(kernel_, left_.lines * chunk_words, [&](const Index& item, int64_t iteration) {
      const Index row = item / chunk_words;
      const Val codes = quantized[2 * iteration];
      left_.buffer.store(left_.offset(chunk, row, item % chunk_words), codes);

      const int64_t group_steps = unit_steps / groups_;
      const auto number = [&](int64_t value) { return kernel_.code.constant(codes.type(), value); };
      const Val sum = needs_left_sums()
                          ? kernel_.combine_lanes(dp4a(number(in_each_byte(1)), codes, number(0)),
                                                  std::plus<>(), 1, group_steps)
                          : Val();
      kernel_.code.when(eq(indices_.value(item % group_steps), 0), [&] {
        const Index at =
            left_scales_.at(chunk, item / unit_steps % mma_steps, item / group_steps % groups_, row);
        left_scales_.buffer.store(at, quantized[(2 * iteration) + 1]);
        if (sum) left_sums_.buffer.store(at, sum);
      });
    });
  }

  Vals add_chunk(const Index& chunk, Vals sums) const {
    SmallVector<Vals> right;
    for (int64_t j = 0; j < warp_.across; ++j) right.push_back(warp_.right_fragments(right_, chunk, j));
    const int64_t words = 2 / groups_;
    for (int64_t unit = 0; unit < mma_steps; ++unit) {
      // ptxas would load the scales of all groups of all units at once, and spill. It moves no load past this
      // barrier.
      if (unit > 0 && groups_ > 1) kernel_.warp_barrier();
      for (int64_t i = 0; i < warp_.down; ++i) {
        const Vals left = warp_.left_fragment(left_, chunk, i, unit);
        for (int64_t group = 0; group < groups_; ++group)
          for (int64_t j = 0; j < warp_.across; ++j)
            add_group({chunk, unit, group, i, j}, ArrayRef(left).slice(2 * words * group, 2 * words),
                      ArrayRef(right[j]).slice((2 * unit) + group, words), warp_.sums_of(sums, i, j));
      }
    }
    return sums;
  }

  struct Step {
    Index chunk;
    int64_t unit;
    int64_t group;
    int64_t i;
    int64_t j;
  };

  void add_group(const Step& step, ArrayRef<Val> left, ArrayRef<Val> right,
                 llvm::MutableArrayRef<Val> sums) const {
    // An integer that is added to the bits of this number is added to its value, which saves a slow
    // conversion.
    constexpr float integer_place = 0x1.8p23;
    Builder& code = kernel_.code;
    const auto of_row = [&](const GroupNumbers& numbers, int64_t e) {
      return numbers.buffer.load(numbers.at(step.chunk, step.unit, step.group, warp_.row(step.i, e / 2)));
    };
    const auto of_column = [&](const GroupNumbers& numbers, int64_t e) {
      const Index at = numbers.at(step.chunk, step.unit, step.group, warp_.column(step.j));
      return lane_of(numbers.buffer.load_vector(at, 2), e % 2);
    };
    Vals totals(sums.size(), code.constant(code.ops.getI32Type(), std::bit_cast<int32_t>(integer_place)));
    if (const int64_t excess = bias() - zero_byte(global_.format))
      for (int64_t e = 0; e < std::ssize(totals); ++e)
        totals[e] = totals[e] + (of_row(left_sums_, e) * excess);
    totals = multiply_fragments(DType::i8, left, right, totals);
    for (int64_t e = 0; e < std::ssize(totals); ++e) {
      Val product = (bitcast(sums[e].type(), totals[e]) - integer_place) * of_column(scales_, e);
      if (global_.format.offset.exists())
        product =
            mul_add(convert(of_row(left_sums_, e), DType::i32, DType::f32), of_column(offsets_, e), product);
      sums[e] = mul_add(product, of_row(left_scales_, e), sums[e]);
    }
  }

  TileJob& job_;
  Kernel& kernel_;
  IndexBuilder& indices_;
  WarpTile warp_;
  DequantizeOp matrix_;
  BlockReader global_;
  int64_t k_extent_;
  int64_t units_;
  int64_t groups_;
  PipelinedTile left_;
  PipelinedTile right_;
  Buffer copies_;
  GroupNumbers left_scales_;
  GroupNumbers left_sums_;
  GroupNumbers scales_;
  GroupNumbers offsets_;
};

} // namespace

TileMethod quantized_method(ContractOp op, TileSize shape) {
  const Interleaving layout(right_storage_of(op).format());
  int64_t bytes = copy_stages * mma_steps * (shape.columns / panel_width) * copy_bytes(layout);
  for (const int64_t lines : {shape.rows, shape.columns})
    bytes += PipelinedTile::bytes(DType::i32, lines, chunk_words, deposit_stages) +
             (2 * GroupNumbers::count(lines) * byte_width(DType::f32));
  // Each group's sums are converted and scaled twice, and each row is quantized again for every tile.
  const Effort effort{
      .cores = Cores::mma,
      .products = 0.5,
      .instructions = 4.0 * static_cast<double>(layout.groups_in_unit()) / Format::unit,
      .left = {4, 4 * computing_instructions},
      .right = {static_cast<double>(layout.block_bytes()) / static_cast<double>(layout.format.values),
                unpacking_instructions},
      .waits_after = mma_steps * Format::unit};
  return {bytes, effort, [](TileJob& job) { QuantizedTile(job).emit(); }};
}

} // namespace fhc::cuda
