#include "compiler/passes/sequences/text_sizes.h"

#include "compiler/ir/properties.h"

namespace fhc {

std::optional<TextSizes> TextSizes::of(EntryOp next) {
  if (!next || !llvm::hasSingleElement(next.getOps<InputOp>())) return std::nullopt;
  const Shape& shape = shape_of(*next.getOps<InputOp>().begin());
  if (shape.size() != 1 || shape[0].is_static()) return std::nullopt;
  TextSizes sizes{shape[0].terms()[0].factors[0].symbol, 0};
  if (shape[0] != Dim(sizes.chunk)) return std::nullopt;
  for (const fh::Symbol& size : symbols_under(next)) {
    if (size.name == "past")
      sizes.past = Dim(size);
    else if (size != sizes.chunk && (!next.getSlot() || Dim(size) != next.getSlot().getValue()))
      return std::nullopt;
  }
  return sizes;
}

} // namespace fhc
