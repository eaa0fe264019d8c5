// Training on a folder of pictures, and the predictions for one.
#include "runtime/cli/parts.h"
#include "runtime/data/csv.h"
#include "runtime/data/csv_numbers.h"
#include "runtime/data/image_data.h"
#include "runtime/train/class_predictions.h"

namespace fh::host {
namespace {

using namespace training;

class ImagePredictions final : public Predictions {
public:
  ImagePredictions(const ImageData& data, Part part, const Tensor& prediction)
      : data_(data), part_(part), classes_(data.classes(), prediction) {}

  void write_csv(const std::function<void(std::string_view)>& write) const override {
    Cells headings = {"file", "class"};
    if (part_ == Part::test) headings.emplace_back("class_actual");
    classes_.append_headings(headings);
    write(csv_line(headings));
    for (int64_t example = 0; example < data_.count(part_); ++example) {
      Cells cells = {io::csv_text(data_.file_of(part_, example).string()), classes_.likeliest_cell(example)};
      if (part_ == Part::test) cells.push_back(class_cell(data_.classes()[data_.class_of(part_, example)]));
      classes_.append_probabilities(example, cells);
      write(csv_line(cells));
    }
  }

  Scores scores() const override {
    return classes_.scores([&](int64_t example) { return data_.class_of(part_, example); },
                           data_.fitted().baseline);
  }

private:
  const ImageData& data_;
  Part part_;
  ClassPredictions classes_;
};

} // namespace

const CsvPart fh_image_data_part = CsvPart::of<ImageData, ImagePredictions>();

} // namespace fh::host
