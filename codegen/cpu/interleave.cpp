// Sorts rows of blocks into panels. A block of each of a panel's rows is first transposed, so that a vector
// holds one word of several rows.
#include "codegen/common/slots.h"
#include "codegen/cpu/kernel.h"

namespace fhc::cpu {

void emit_interleave(Kernel& kernel, InterleaveOp op) {
  IndexBuilder& indices = kernel.indices;
  const Interleaving layout(format_of(op.getFormat()));
  const Format& format = layout.format;
  const int64_t rows = shape_of(op.getInput())[0].value();
  const int64_t row_bytes = shape_of(op.getInput())[1].value();
  const int64_t width = op.getPanelWidth();
  const int64_t lanes = std::min(width, kernel.target.lanes());
  const Buffer words =
      kernel.scratch(DType::i32, width * (1 + (std::max(format.bytes, format.header_bytes) / 4)));

  const auto sort = [&](const Index& panel, const RowPart& part) {
    indices.for_each(width, [&](const Index& lane) {
      // The last row fills the rest of its panel.
      const Index start = (min((panel * width) + lane, rows - 1) * row_bytes) + part.from;
      for (int64_t word = 0; word < part.word_count(); ++word)
        words.store((word * width) + lane,
                    kernel.argument(op.getInput()).from(start + part.word_start(word), DType::i32).load(0));
    });
    indices.for_each(width, lanes, [&](const Index& lane) {
      part.store(kernel.result(op).from(panel * indices.of(shape_of(op)[1]), DType::i8), width, lane,
                 [&](int64_t word) { return words.load_vector((word * width) + lane, lanes); });
    });
  };
  kernel.for_each_task(indices.of(shape_of(op)[0]), [&](const Index& panel) {
    if (format.has_header()) sort(panel, RowPart::header(layout));
    indices.for_each((row_bytes - format.header_bytes) / format.bytes,
                     [&](const Index& block) { sort(panel, RowPart::block(layout, block)); });
  });
}

} // namespace fhc::cpu
