#include "runtime/pictures/image_preparer.h"

#include <algorithm>

namespace fh::host {

ImagePreparer::ImagePreparer(const fh_model& model) : entry_(require_entry(model, "prepare_image")) {
  const auto is_fixed = [](const fh_extent& extent) { return extent.term_count == 0; };
  if (entry_.input_count != 1 || entry_.inputs[0].dtype != FH_I8 || entry_.inputs[0].rank != 3 ||
      entry_.output_count != 1 || entry_.outputs[0].dtype != FH_F32 ||
      !std::ranges::all_of(extents_of(entry_.outputs[0]), is_fixed))
    throw std::runtime_error(
        "the entry 'prepare_image' must map i8[rows, columns, 3] to f32 of a fixed shape");
  const io::Shape largest = shape_of(entry_.inputs[0], largest_sizes(model, entry_));
  max_side_ = std::min(largest[0], largest[1]);
  shape_ = shape_of(entry_.outputs[0]);
}

Tensor ImagePreparer::prepare(Session& session, const io::Picture& picture) const {
  const io::TensorView pixels{entry_.inputs[0].name,
                              "i8",
                              {picture.rows, picture.columns, io::Picture::channels},
                              std::as_bytes(std::span(picture.pixels))};
  return std::move(session.call(entry_.name, {pixels}).front());
}

} // namespace fh::host
