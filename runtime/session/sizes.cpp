#include "runtime/session/sizes.h"

#include "runtime/support/nearest.h"

#include <algorithm>
#include <set>

namespace fh::host {
namespace {

using std::to_string;

std::set<int64_t> sizes_in(const fh_extent& extent) {
  std::set<int64_t> indices;
  for (const fh_term& term : table(extent.terms, extent.term_count))
    for (const fh_factor& factor : table(term.factors, term.factor_count)) indices.insert(factor.size);
  return indices;
}

std::set<int64_t> sizes_shown_by_inputs(const fh_entry& entry) {
  std::set<int64_t> indices;
  for (const fh_tensor& input : inputs_of(entry))
    for (const fh_extent& extent : extents_of(input)) indices.merge(sizes_in(extent));
  return indices;
}

bool is_linear_in(const fh_extent& extent, int64_t size) {
  for (const fh_term& term : table(extent.terms, extent.term_count)) {
    int uses = 0;
    for (const fh_factor& factor : table(term.factors, term.factor_count))
      if (factor.size == size && (++uses > 1 || factor.divisor != 1)) return false;
  }
  return true;
}

class Inference {
public:
  Inference(const fh_model& model, const fh_entry& entry, std::span<const io::Shape> shapes)
      : model_(model), entry_(entry), shapes_(shapes), values_(smallest_sizes(model)),
        unknown_(sizes_shown_by_inputs(entry)) {}

  void give(const std::string& name, int64_t value) {
    std::vector<std::string> names;
    for (const int64_t size : sizes_of(entry_)) {
      if (name == model_.sizes[size].name) {
        set(size, value, "");
        return;
      }
      names.emplace_back(model_.sizes[size].name);
    }
    throw std::runtime_error("entry '" + std::string(entry_.name) + "' has no size '" + name + "'" +
                             io::suggest(name, names));
  }

  Sizes solve() {
    for (size_t i = 0; i < shapes_.size(); ++i)
      if (std::ssize(shapes_[i]) != entry_.inputs[i].rank && !is_left_out(i))
        throw std::runtime_error(mismatch(i));

    for (size_t before = SIZE_MAX; unknown_.size() < before;) {
      before = unknown_.size();
      for (size_t i = 0; i < shapes_.size(); ++i)
        for (size_t axis = 0; axis < shapes_[i].size(); ++axis) solve_axis(i, axis);
    }
    if (!unknown_.empty())
      throw std::runtime_error("the shapes of the inputs do not settle size '" +
                               std::string(model_.sizes[*unknown_.begin()].name) + "'; give it by name");

    for (size_t i = 0; i < shapes_.size(); ++i)
      if (const io::Shape wanted = shape_of(entry_.inputs[i], values_);
          wanted != shapes_[i] && !is_left_out(i))
        throw std::runtime_error(mismatch(i) + ", here " + io::shape_text(wanted));
    fh_message message;
    if (fh_check_sizes(&model_, &entry_, values_.data(), &message) != FH_OK)
      throw std::runtime_error(message.text);
    return values_;
  }

private:
  /// An optional input that is not given comes with no axes.
  bool is_left_out(size_t input) const {
    return entry_.inputs[input].is_optional != 0 && shapes_[input].empty();
  }

  /// Learns a size from an extent that is linear in it and has no other unknown.
  void solve_axis(size_t input, size_t axis) {
    const fh_extent& extent = entry_.inputs[input].shape[axis];
    std::set<int64_t> open = sizes_in(extent);
    std::erase_if(open, [&](int64_t size) { return !unknown_.contains(size); });
    if (open.size() != 1 || !is_linear_in(extent, *open.begin())) return;

    const int64_t size = *open.begin();
    Sizes trial = values_;
    const int64_t at_minimum = fh_evaluate(&extent, trial.data());
    ++trial[size];
    const int64_t slope = fh_evaluate(&extent, trial.data()) - at_minimum;
    if (slope == 0) return;
    // An empty tensor may claim any extent; the cap keeps the arithmetic from overflowing.
    const int64_t rise = std::min(shapes_[input][axis], INT64_MAX / 2) - at_minimum;
    if (rise % slope != 0) throw std::runtime_error(mismatch(input));
    set(size, values_[size] + rise / slope, description(input) + ", so ");
  }

  void set(int64_t index, int64_t value, const std::string& cause) {
    const fh_size& size = model_.sizes[index];
    if (value < size.min || value > size.max)
      throw std::runtime_error(cause + "size '" + size.name + "' is " + to_string(value) + ", outside " +
                               to_string(size.min) + ".." + to_string(size.max));
    values_[index] = value;
    unknown_.erase(index);
  }

  std::string description(size_t input) const {
    return "input '" + std::string(entry_.inputs[input].name) + "' has the shape " +
           io::shape_text(shapes_[input]);
  }

  std::string mismatch(size_t input) const {
    return description(input) + ", but entry '" + entry_.name + "' takes " + type_text(entry_.inputs[input]);
  }

  const fh_model& model_;
  const fh_entry& entry_;
  std::span<const io::Shape> shapes_;
  Sizes values_; // the minimum while unknown
  std::set<int64_t> unknown_;
};

} // namespace

Sizes infer_sizes(const fh_model& model, const fh_entry& entry, std::span<const io::Shape> input_shapes,
                  const NamedSizes& given) {
  Inference inference(model, entry, input_shapes);
  for (const auto& [name, value] : given) inference.give(name, value);
  return inference.solve();
}

Sizes smallest_sizes(const fh_model& model) {
  Sizes sizes;
  for (const fh_size& size : table(model.sizes, model.size_count)) sizes.push_back(size.min);
  return sizes;
}

Sizes largest_sizes(const fh_model& model, const fh_entry& entry) {
  const std::set<int64_t> shown = sizes_shown_by_inputs(entry);
  std::vector<int64_t> order(shown.begin(), shown.end());
  for (const int64_t size : sizes_of(entry))
    if (!shown.contains(size)) order.push_back(size);

  Sizes sizes = smallest_sizes(model);
  fh_message message;
  const auto accepted = [&] { return fh_check_sizes(&model, &entry, sizes.data(), &message) == FH_OK; };

  // Find a corner of the bounds that the entry accepts, lowering the last sizes first.
  constexpr size_t max_lowered = 12;
  const size_t corners = size_t{1} << std::min(order.size(), max_lowered);
  for (size_t lowered = 0;; ++lowered) {
    if (lowered == corners)
      throw std::runtime_error("found no sizes that entry '" + std::string(entry.name) +
                               "' takes: " + message.text);
    size_t bits = lowered;
    for (auto size = order.rbegin(); size != order.rend(); ++size, bits >>= 1)
      sizes[*size] = (bits & 1) != 0 ? model.sizes[*size].min : model.sizes[*size].max;
    if (accepted()) break;
  }

  // Then raise each again by bisection.
  for (const int64_t size : order) {
    int64_t good = sizes[size];
    for (int64_t highest = model.sizes[size].max; good < highest;) {
      sizes[size] = highest - (highest - good) / 2;
      if (accepted())
        good = sizes[size];
      else
        highest = sizes[size] - 1;
    }
    sizes[size] = good;
  }
  return sizes;
}

} // namespace fh::host
