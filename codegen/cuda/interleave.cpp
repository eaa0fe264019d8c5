// Packs quantized rows into panels at run time, for a matrix that is not a parameter. A thread takes one
// quantized block of one row.
#include "codegen/common/slots.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

void emit_interleave(Launches& launches, InterleaveOp op) {
  const Interleaving layout(format_of(op.getFormat()));
  const int64_t rows = shape_of(op.getInput())[0].value();
  const int64_t row_bytes = shape_of(op.getInput())[1].value();
  const int64_t width = op.getPanelWidth();
  const Shape items = {shape_of(op)[0], (row_bytes - layout.format.header_bytes) / layout.format.bytes,
                       width};
  launches.add(128, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    kernel.for_each_by_thread(
        indices.of(element_count(items)), element_count(items).max(), [&](const Index& i) {
          const Coordinates item = indices.unflatten(i, items);
          const auto sort = [&](const RowPart& part) {
            // The last row fills the rest of its panel.
            const Index start = (min((item[0] * width) + item[2], rows - 1) * row_bytes) + part.from;
            const auto word = [&](int64_t number) {
              Val bits = kernel.code.constant(kernel.code.ops.getI32Type(), 0);
              for (int64_t byte = 0; byte < 4; ++byte) {
                const Val plain = kernel.argument(op.getInput()).load(start + part.word_start(number) + byte);
                bits = bits | (cast_to<mlir::arith::ExtUIOp>(bits.type(), plain) << (8 * byte));
              }
              return bits;
            };
            const Vals words = llvm::map_to_vector(llvm::seq(part.word_count()), word);
            part.store(kernel.result(op).from(item[0] * indices.of(shape_of(op)[1]), DType::i8), width,
                       item[2], [&](int64_t number) { return words[number]; });
          };
          sort(RowPart::block(layout, item[1]));
          if (layout.format.has_header())
            kernel.code.when(eq(indices.value(item[1]), 0), [&] { sort(RowPart::header(layout)); });
        });
  });
}

} // namespace fhc::cuda
