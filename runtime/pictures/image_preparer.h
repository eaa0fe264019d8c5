// Drives the entry `prepare_image` of any model, by the protocol that docs/images.md describes.
#pragma once

#include "runtime/pictures/picture.h"
#include "runtime/session/session.h"

namespace fh::host {

class ImagePreparer {
public:
  /// Throws, saying what is amiss, if the entry does not keep to the protocol.
  explicit ImagePreparer(const fh_model& model);

  const io::Shape& shape() const { return shape_; }
  io::Picture read(const std::filesystem::path& file) const { return io::read_picture(file, max_side_); }
  /// Gives an f32 image of that shape.
  Tensor prepare(Session& session, const io::Picture& picture) const;

private:
  const fh_entry& entry_;
  io::Shape shape_;
  int64_t max_side_ = 0;
};

} // namespace fh::host
