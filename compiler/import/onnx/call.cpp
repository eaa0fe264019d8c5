#include "compiler/import/onnx/importer.h"

namespace fh::onnx {

Call::Call(Importer& importer, const Frame& frame, const NodeProto& node, Values inputs)
    : importer_(importer), frame_(frame), node_(node), inputs_(std::move(inputs)) {}

Model& Call::model() const { return importer_.model(); }
int64_t Call::opset() const { return frame_.opset; }

const Value& Call::value(int64_t input) const {
  require(input >= 0 && has(input), "input ", input, " is missing");
  return inputs_[input];
}

Tensor Call::operator[](int64_t input) const {
  require(element(input) != Element::u64, "it is not supported on u64");
  return bits(input);
}

Tensor Call::bits(int64_t input) const {
  const Tensor& x = value(input).tensor;
  return convert_in_layout(x, widened(x.dtype()));
}

void Call::freeze(int64_t input) const { importer_.freeze(value(input).tensor); }

const Numbers* Call::find(const Tensor& tensor) const { return importer_.evaluator().find(tensor); }

const Numbers& Call::known(int64_t input) const {
  const Numbers* numbers = find(value(input).tensor);
  require(numbers != nullptr, "its input '", node_.inputs[input],
          "' decides a shape, so it must follow from constants and sizes; --fix makes an input of the graph "
          "constant");
  return *numbers;
}

Shape Call::sizes(int64_t input) const {
  require(!is_real(element(input)), "its input '", node_.inputs[input], "' must hold integers");
  Shape sizes;
  for (const Number& number : known(input)) sizes.push_back(number.whole);
  return sizes;
}

Axes Call::constants(int64_t input) const {
  Axes constants;
  for (const Dim& size : sizes(input)) constants.push_back(size.value());
  return constants;
}

int64_t Call::constant(int64_t input) const {
  const Axes all = constants(input);
  require(all.size() == 1, "its input '", node_.inputs[input], "' must be one number");
  return all[0];
}

std::vector<double> Call::real_constants(int64_t input) const {
  std::vector<double> reals;
  for (const Number& number : known(input))
    reals.push_back(is_real(element(input)) ? number.real : static_cast<double>(number.whole.value()));
  return reals;
}

const AttributeProto* Call::attribute(std::string_view name) const {
  asked_.emplace(name);
  return frame_.resolve(node_.find(name));
}

std::optional<int64_t> Call::optional_integer(std::string_view name) const {
  const AttributeProto* found = attribute(name);
  if (found == nullptr) return std::nullopt;
  require(found->integers.size() == 1, "its attribute '", name, "' must be one integer");
  return integers(name)[0];
}

int64_t Call::integer(std::string_view name) const {
  require(attribute(name) != nullptr, "it lacks the attribute '", name, "'");
  return integer(name, 0);
}

double Call::real(std::string_view name, double otherwise) const {
  const AttributeProto* found = attribute(name);
  if (found == nullptr) return otherwise;
  require(found->reals.size() == 1, "its attribute '", name, "' must be one float");
  return found->reals[0];
}

Axes Call::integers(std::string_view name, const Axes& otherwise) const {
  const AttributeProto* found = attribute(name);
  if (found == nullptr) return otherwise;
  // Ops multiply these with one another, so they are clamped against overflow. A larger number is meaningful
  // only as the end of a slice, which is clamped anyway.
  Axes integers;
  for (const int64_t integer : found->integers)
    integers.push_back(std::clamp(integer, -rules::max_extent, rules::max_extent));
  return integers;
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> allowed) const {
  const AttributeProto* found = attribute(name);
  if (found == nullptr) return *allowed.begin();
  require(found->strings.size() == 1, "its attribute '", name, "' must be one string");
  const auto* chosen = std::ranges::find(allowed, found->strings[0]);
  require(chosen != allowed.end(), "the ", name, " '", found->strings[0], "' is not supported");
  return *chosen;
}

std::optional<Element> Call::element_attribute(std::string_view name) const {
  const int64_t number = integer(name, 0);
  if (number == 0) return std::nullopt;
  const auto element = static_cast<Element>(std::clamp<int64_t>(number, 0, 255));
  held_as(element);
  return element;
}

Axes Call::integers_or_input(std::string_view name, int64_t input) const {
  if (has(input)) return constants(input);
  return integers(name);
}

void Call::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) asked_.emplace(name);
}

void Call::require_all_attributes_read() const {
  for (const AttributeProto& given : node_.attributes)
    require(asked_.contains(given.name) || frame_.resolve(&given) == nullptr, "its attribute '", given.name,
            "' is not supported");
}

Value Call::import_tensor(const TensorProto& tensor) const { return importer_.import_tensor(tensor); }

Values Call::import_graph(std::string_view name, const Values& inputs) const {
  const AttributeProto* found = attribute(name);
  require(found != nullptr && found->graph != nullptr, "it lacks the graph '", name, "'");
  require(found->graph->inputs.size() == inputs.size(), "its graph '", name, "' must have ", inputs.size(),
          " inputs");
  return importer_.import_body(*found->graph, frame_.within(), inputs);
}

Values Definition::operator()(const Call& call) const {
  return std::visit([&](auto function) { return Values{function(call)}; }, function_);
}

Tensor from_either_end(const Tensor& indices, const Dim& extent) {
  require(is_integer(indices.dtype()), "indices must be integers, but are ", indices.type());
  const Tensor wide = convert(indices, indices.dtype() == i8 ? i32 : indices.dtype());
  return where(wide < 0, wide + convert(detail::size(indices.graph(), extent), wide.dtype()), wide);
}

Tensor along_axis(const Tensor& vector, int64_t axis, int64_t rank) {
  if (element_count(vector.shape()) == 1) return reshape(vector, {});
  return reshape(vector, joined(Shape{element_count(vector.shape())}, Shape(rank - 1 - axis, 1)));
}

} // namespace fh::onnx
