#include "runtime/data/batches.h"

#include "runtime/session/seeding.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace fh::training {

using namespace host;

int64_t shuffled_example(uint64_t seed, int64_t position, int64_t count) {
  // This shuffles without a table, by a Feistel network with cycle walking. The network permutes all numbers
  // of an even count of bits, and applying it again until the result is below `count` permutes that range.
  // For 1000 examples it permutes 0..1023, and a result of 1010 goes through once more. Each epoch has its
  // own key.
  const auto limit = static_cast<uint64_t>(count);
  const uint64_t key = random_bits(seed, position / count);
  const int half = (static_cast<int>(std::bit_width(limit)) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t index = position % count;
  do {
    for (uint64_t round = 0; round < 6; ++round)
      index = (index & mask) << half | (index >> half ^ (random_bits(key + round, index & mask) & mask));
  } while (index >= limit);
  return static_cast<int64_t>(index);
}

void require_loss(const fh_model& model, const fh_entry& entry) {
  const fh_tensor* loss = find_named(outputs_of(entry), "loss");
  if (loss == nullptr || !io::is_real(dtype_of(*loss)) ||
      io::element_count(shape_of(*loss, largest_sizes(model, entry))) != 1)
    throw std::runtime_error("entry '" + std::string(entry.name) +
                             "' must have the output 'loss', a single float");
}

StepFigures figures_among(std::span<const Tensor> outputs) {
  const auto scalar = [&](std::string_view name) -> std::optional<double> {
    const Tensor* output = find_named(outputs, name);
    if (output == nullptr || output->bytes.empty()) return std::nullopt;
    return io::load_real(output->bytes, output->dtype);
  };
  return {*scalar("loss"), scalar("rate"), scalar("gradient_norm")};
}

std::vector<void*> places_of(std::span<Tensor> outputs) {
  std::vector<void*> places;
  places.reserve(outputs.size());
  for (Tensor& output : outputs) places.push_back(output.bytes.data());
  return places;
}

Batches::Batches(const fh_model& model, const fh_entry& entry, const Dataset& data)
    : model_(model), entry_(entry), data_(data) {
  if (entry.input_count == 0)
    throw std::runtime_error("entry '" + std::string(entry.name) + "' has no input for the data");
  for (const fh_tensor& input : inputs_of(entry))
    if (input.rank == 0 && data.fills(input))
      throw std::runtime_error("input '" + std::string(input.name) + "' of entry '" + entry.name +
                               "' has no axis for the batch");
  max_rows_ = std::max<int64_t>(shape_of(entry.inputs[0], largest_sizes(model, entry))[0], 1);
  min_rows_ = std::max<int64_t>(shape_of(entry.inputs[0], smallest_sizes(model))[0], 1);
  resize(max_rows_);
  data.check_indices(entry, sizes_);
}

void Batches::resize(int64_t rows) {
  if (rows == rows_) return;
  std::vector<io::Shape> shapes;
  for (const fh_tensor& input : inputs_of(entry_)) {
    io::Shape& shape = shapes.emplace_back();
    if (!data_.fills(input)) continue;
    shape = data_.row_shape(input);
    shape.insert(shape.begin(), rows);
  }
  try {
    sizes_ = infer_sizes(model_, entry_, shapes, {});
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("a batch of the data does not fit the model: ") + error.what());
  }
  rows_ = rows;
  inputs_.clear();
  outputs_.clear();
  for (const fh_tensor& input : inputs_of(entry_)) inputs_.emplace_back(input, sizes_);
  for (const fh_tensor& output : outputs_of(entry_)) outputs_.emplace_back(output, sizes_);
}

const Sizes& Batches::sizes_for(int64_t rows) {
  resize(rows);
  return sizes_;
}

std::vector<const void*> Batches::fill(Part part, std::span<const int64_t> examples) {
  resize(std::max(std::ssize(examples), min_rows_));
  std::vector<const void*> inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::span<std::byte> bytes = inputs_[i].bytes;
    const size_t row_bytes = bytes.size() / rows_;
    for (int64_t row = 0; row < rows_ && data_.fills(entry_.inputs[i]); ++row)
      data_.write(part, examples[row < std::ssize(examples) ? row : 0], entry_.inputs[i],
                  bytes.subspan(row * row_bytes, row_bytes));
    inputs.push_back(bytes.data());
  }
  return inputs;
}

void Batches::call(Session& session, Part part, std::span<const int64_t> examples) {
  const std::vector<const void*> inputs = fill(part, examples);
  session.call(entry_, sizes_, inputs, places_of(outputs_));
}

std::vector<int64_t> Batches::batch_from(Part part, int64_t first) const {
  std::vector<int64_t> examples(std::min(max_rows_, data_.count(part) - first));
  std::iota(examples.begin(), examples.end(), first);
  return examples;
}

std::vector<double> Batches::means_of(Session& session, const fh_entry& entry,
                                      std::span<const double> further, Part part, const Share& share) {
  std::vector<double> means(entry.output_count);
  const auto add = [&](std::span<const int64_t> examples, int64_t rows) {
    std::vector<const void*> inputs = fill(part, examples);
    for (const double& number : further) inputs.push_back(&number);
    const std::vector<Tensor> outputs = session.call(entry, sizes_, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (io::is_real(outputs[i].dtype) && io::element_count(outputs[i].shape) == 1)
        means[i] += io::load_real(outputs[i].bytes, outputs[i].dtype) * static_cast<double>(rows);
  };
  for (int64_t first = share.number * max_rows_; first < data_.count(part);
       first += share.count * max_rows_) {
    const std::vector<int64_t> examples = batch_from(part, first);
    const int64_t rows = std::max(std::ssize(examples), min_rows_);
    add(examples, rows);
    // A short batch was filled up with its first example, whose further shares are taken off again.
    if (rows > std::ssize(examples)) add({&first, 1}, std::ssize(examples) - rows);
  }
  if (share.sum) share.sum(means);
  for (double& mean : means) mean /= static_cast<double>(data_.count(part));
  return means;
}

double Batches::mean_loss(Session& session, Part part, const Share& share) {
  const auto loss = find_named(outputs_of(entry_), "loss") - entry_.outputs;
  const auto entries = table(model_.entries, model_.entry_count);
  const fh_entry* counting = find_named(entries, label_counts_entry);
  if (counting == nullptr) return means_of(session, entry_, {}, part, share)[loss];

  const std::vector<double> counts = means_of(session, *counting, {}, part, share);
  if (std::ranges::min(counts) * static_cast<double>(data_.count(part)) < 0.5)
    throw std::runtime_error(std::string("the ") + (part == Part::test ? "test" : "validation") +
                             " part has no loss, as all its labels are -100");
  return means_of(session, *find_named(entries, counted_evaluation_entry), counts, part, share)[loss];
}

std::vector<Tensor> Batches::outputs_for(Session& session, Part part, std::optional<std::string_view> only) {
  std::vector<Tensor> all;
  for (int64_t first = 0; first < data_.count(part); first += max_rows_) {
    const std::vector<int64_t> examples = batch_from(part, first);
    call(session, part, examples);
    size_t kept = 0;
    for (const Tensor& output : outputs_) {
      if (only && output.name != *only) continue;
      if (output.shape.empty() || output.shape[0] != rows_)
        throw std::runtime_error("output '" + output.name + "' of entry '" + entry_.name +
                                 "' has no axis for the batch");
      if (first == 0) {
        all.emplace_back(output).bytes.clear();
        // A backtest's forecasts can take gigabytes, and growing would hold them twice for a moment.
        all.back().bytes.reserve(output.bytes.size() / rows_ * data_.count(part));
      }
      Tensor& whole = all[kept++];
      whole.shape[0] = first + std::ssize(examples);
      whole.bytes.insert(whole.bytes.end(), output.bytes.begin(),
                         output.bytes.begin() + std::ssize(output.bytes) / rows_ * std::ssize(examples));
    }
  }
  return all;
}

} // namespace fh::training
