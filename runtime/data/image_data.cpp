#include "runtime/data/image_data.h"

#include "runtime/data/picture_folder.h"
#include "runtime/support/excerpt.h"
#include "runtime/support/nearest.h"
#include "runtime/support/reals.h"

#include <algorithm>

namespace fh::training {

ImageData::ImageData(const DataRequest& request)
    : folder_(request.path), preparer_(request.model), classes_(request.options.list("data.classes")) {
  PictureFiles found = files_under(folder_);
  files_ = std::move(found.pictures);
  if (!found.others.empty())
    request.note("left out " + counted(std::ssize(found.others), "file") +
                 " not named as JPEG or PNG, such as " + (folder_ / found.others.front()).string());
  if (files_.empty()) throw std::runtime_error(folder_.string() + " holds no JPEG or PNG file");

  fitted_ = request.earlier;
  std::vector<uint64_t> hashes;
  Hash all;
  for (size_t i = 0; request.purpose != Part::query && i < files_.size(); ++i) {
    const int32_t label = labels_.emplace_back(class_of(files_[i]));
    const io::Picture picture = preparer_.read(folder_ / files_[i]);
    hashes.push_back(Hash().add(std::as_bytes(std::span(picture.pixels))).value());
    all.add(classes_[label]).add(std::to_string(hashes.back()));
  }
  fitted_.fingerprint = all.text();
  split_ = RowSplit(request, Kind::images,
                    {std::ssize(files_), [&](int64_t row) { return labels_[row]; },
                     [&](int64_t row) { return hashes[row]; }},
                    fitted_);
  if (request.purpose != Part::training) return;
  std::vector<int64_t> counts(classes_.size());
  for (const int64_t row : split_.rows(Part::training)) ++counts[labels_[row]];
  fitted_.baseline = {static_cast<double>(std::ranges::max_element(counts) - counts.begin())};
  if (const auto unmet = std::ranges::find(counts, 0); unmet != counts.end())
    request.note("the class " + io::excerpt(classes_[unmet - counts.begin()]) +
                 " has no picture to train on");
}

int32_t ImageData::class_of(const std::filesystem::path& file) const {
  if (!file.has_parent_path())
    throw std::runtime_error((folder_ / file).string() + " does not lie in the subfolder of a class");
  const std::string name = *file.begin();
  const auto found = std::ranges::find(classes_, name);
  if (found == classes_.end())
    throw std::runtime_error((folder_ / name).string() + " is not a class that the program was built for" +
                             io::suggest(name, classes_));
  return static_cast<int32_t>(found - classes_.begin());
}

io::Shape ImageData::row_shape(const fh_tensor& input) const {
  const std::string name = input.name;
  if (name == "images" && input.dtype == FH_F32) return preparer_.shape();
  if (name == "label" && input.dtype == FH_I32 && !labels_.empty()) return {};
  throw std::runtime_error("pictures fill only the inputs 'images' of f32 and 'label' of i32, and not '" +
                           name + "'");
}

void ImageData::write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const {
  if (input.dtype == FH_I32) return io::store_real(row, FH_I32, 0, class_of(part, example));
  std::ranges::copy(preparer_.prepare(*session_, preparer_.read(folder_ / file_of(part, example))).bytes,
                    row.begin());
}

} // namespace fh::training
