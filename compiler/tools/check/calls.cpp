#include "compiler/tools/check/calls.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "runtime/session/seeding.h"
#include "runtime/session/valid_indices.h"
#include "runtime/support/reals.h"

namespace fhc::checking {
namespace {

/// The innermost size of the inputs is chosen so that it fills a tile of rows and leaves a remainder.
constexpr int64_t inner_size = 13;
constexpr int64_t outer_size = 3;
constexpr int64_t farthest_try = 64;
/// This bounds the seeded integers that index nothing directly.
constexpr int64_t integer_limit = 2;

class SizeSearch {
public:
  SizeSearch(const fh_model& model, const fh_entry& entry, const Sizes& fixed)
      : model_(model), entry_(entry), fixed_(fixed) {}

  /// Chooses the sizes nearest to the wishes that the entry takes. A size without a wish is at its minimum.
  std::optional<Sizes> near(const Sizes& wishes) {
    Sizes sizes;
    tries_left_ = 1'000'000;
    return complete(sizes, host::sizes_of(entry_), wishes) ? std::optional(sizes) : std::nullopt;
  }

  const char* last_refusal() const { return message_.text; }

private:
  bool complete(Sizes& sizes, std::span<const int64_t> open, const Sizes& wishes) {
    if (open.empty()) {
      --tries_left_;
      return fh_check_sizes(&model_, &entry_, in_order(model_, sizes).data(), &message_) == FH_OK;
    }
    const fh_size& size = model_.sizes[open.front()];
    const auto works = [&](int64_t value) {
      sizes[size.name] = value;
      return tries_left_ > 0 && complete(sizes, open.subspan(1), wishes);
    };
    if (fixed_.contains(size.name)) return works(fixed_.at(size.name));
    const int64_t wish =
        std::clamp(wishes.contains(size.name) ? wishes.at(size.name) : 0, size.min, size.max);
    for (int64_t away = 0; away <= farthest_try; ++away)
      if ((wish + away <= size.max && works(wish + away)) ||
          (away > 0 && wish - away >= size.min && works(wish - away)))
        return true;
    return works(size.max);
  }

  const fh_model& model_;
  const fh_entry& entry_;
  const Sizes& fixed_;
  fh_message message_{};
  int64_t tries_left_ = 0;
};

void fill_integers(host::Tensor& tensor, const fh_entry& entry, const host::Sizes& sizes, size_t index,
                   uint64_t seed) {
  Array input = array_of(tensor);
  int64_t limit = INT64_MAX;
  for (const fh_index_check& check : host::table(entry.index_checks, entry.index_check_count))
    if (std::cmp_equal(check.input, index)) limit = std::min(limit, fh_evaluate(&check.limit, sizes.data()));
  if (limit == INT64_MAX || input.dtype == DType::boolean) limit = std::min(limit, integer_limit);
  if (input.dtype == DType::i8) limit = std::min<int64_t>(limit, INT8_MAX);
  for (const auto [at, element] : llvm::enumerate(input.elements))
    element.integer = static_cast<int64_t>(host::random_bits(seed, at) % limit);
  tensor.bytes = input.bytes();
}

Arrays seeded_inputs(const fh_entry& entry, const host::Sizes& sizes, size_t number) {
  std::vector<host::Tensor> tensors;
  for (const auto [index, declared] : llvm::enumerate(host::inputs_of(entry))) {
    host::Tensor& tensor = tensors.emplace_back(declared, sizes);
    if (is_float(static_cast<DType>(tensor.dtype)))
      host::fill_seeded(tensor.bytes, tensor.dtype, {FH_FILL_NORMAL, 0, 1},
                        tensor.name + std::to_string(number));
    else
      fill_integers(tensor, entry, sizes, index, (number << 32) + index);
  }
  host::move_into_range(entry, sizes, tensors);
  Arrays inputs;
  for (const host::Tensor& tensor : tensors) inputs.emplace(tensor.name, array_of(tensor));
  return inputs;
}

io::Shape without_batch(const io::Shape& shape, int64_t rank) {
  return {shape.begin() + (std::ssize(shape) == rank + 1 && shape.front() == 1 ? 1 : 0), shape.end()};
}

} // namespace

std::vector<Call> seeded_calls(const Program& program, const std::string& entry, const Sizes& fixed) {
  EntryOp op = find_entry(program.lowered(), entry);
  const fh_entry& table = host::require_entry(program.tables(), entry);
  SmallVector<fh::Symbol> shown;
  for (InputOp input : op.getOps<InputOp>())
    for (const Dim& extent : shape_of(input)) collect_symbols(extent, shown);
  Sizes wishes;
  for (const fh::Symbol& size : shown)
    wishes[std::string(size.name.view())] = size == shown.back() ? inner_size : outer_size;

  std::vector<Call> calls;
  const auto add = [&](const Sizes& sizes) {
    calls.push_back({entry, sizes, seeded_inputs(table, in_order(program.tables(), sizes), calls.size())});
  };
  SizeSearch search(program.tables(), table, fixed);
  const std::optional<Sizes> first = search.near(wishes);
  if (!first)
    throw std::runtime_error("found no sizes for entry '" + entry + "': " + search.last_refusal() +
                             "; choose them with --size");
  add(*first);

  // In the second call, a size that no input shows, such as a cache's length, is what the first has filled.
  for (const auto& [name, value] : *first) wishes.try_emplace(name, inner_size);
  const bool has_hidden_sizes = wishes.size() > shown.size();
  if (has_hidden_sizes || !op.getOps<WriteOp>().empty()) add(search.near(wishes).value_or(*first));
  // The calls of variants continue where the second call ended, since not every model can rewind its state.
  for (auto& [name, wish] : wishes)
    if (llvm::none_of(shown, [&](const fh::Symbol& size) { return size.name.view() == name; }))
      wish += inner_size;
  for (EntryOp variant : variants_of(op)) {
    if (variant == op) continue;
    Sizes narrow = wishes;
    for (const StringRef name : variant.getNarrowedSizes()) narrow[name.str()] = variant.getLimit();
    const std::optional<Sizes> sizes = search.near(narrow);
    if (sizes && llvm::none_of(calls, [&](const Call& call) { return call.sizes == *sizes; })) add(*sizes);
  }
  return calls;
}

bool has_inputs(const io::SafetensorsFile& file, EntryOp entry) {
  return llvm::all_of(entry.getOps<InputOp>(), [&](InputOp input) {
    const io::TensorView* tensor = file.find(input.getName());
    if (tensor == nullptr) return attrs::optional.is_on(input);
    return std::ssize(without_batch(tensor->shape, type_of(input).rank())) == type_of(input).rank();
  });
}

Call call_from(const io::SafetensorsFile& file, const Program& program, const std::string& entry,
               const Sizes& fixed) {
  const fh_model& model = program.tables();
  const fh_entry& table = host::require_entry(model, entry);
  Call call{entry, {}, {}};
  std::vector<io::Shape> shapes;
  for (const fh_tensor& declared : host::inputs_of(table)) {
    const io::TensorView* tensor = file.find(declared.name);
    if (tensor == nullptr && declared.is_optional != 0) {
      shapes.emplace_back();
      continue;
    }
    if (tensor == nullptr)
      throw std::runtime_error("entry '" + entry + "' needs the input '" + declared.name + "', " +
                               host::type_text(declared) + ", which the file lacks");
    const auto dtype = static_cast<DType>(declared.dtype);
    const io::Shape& shape = shapes.emplace_back(without_batch(tensor->shape, declared.rank));
    call.inputs.emplace(declared.name,
                        Array(dtype, shape, converted(as_carried(*tensor, declared), dtype, shape).bytes()));
  }
  Sizes given;
  for (const int64_t size : host::sizes_of(table))
    if (const auto found = fixed.find(model.sizes[size].name); found != fixed.end()) given.insert(*found);
  const host::Sizes sizes = host::infer_sizes(model, table, shapes, given);
  for (const int64_t size : host::sizes_of(table)) call.sizes[model.sizes[size].name] = sizes[size];
  for (const fh_tensor& declared : host::inputs_of(table))
    if (!call.inputs.contains(declared.name))
      call.inputs.emplace(declared.name, array_of(host::Tensor(declared, sizes)));
  return call;
}

io::TensorView as_carried(io::TensorView tensor, const fh_tensor& declared) {
  if (declared.element != nullptr && tensor.type == declared.element && !tensor.type.ends_with("16"))
    tensor.type = io::type_name(host::dtype_of(declared));
  return tensor;
}

Array converted(const io::TensorView& tensor, DType dtype, io::Shape shape) {
  if (dtype != DType::boolean && tensor.type == io::type_name(static_cast<fh_dtype>(dtype)))
    return {dtype, std::move(shape), tensor.bytes};
  Array array(dtype, std::move(shape));
  for (const auto [element, value] : llvm::zip(array.elements, io::plain_values(tensor.bytes, tensor.type))) {
    if (is_float(dtype)) {
      element.real = value;
      continue;
    }
    element.integer = std::abs(value) < 0x1p63 ? reference::wrapped(static_cast<int64_t>(value), dtype) : 0;
    fh::require(static_cast<double>(element.integer) == value, "the tensor '", io::printable(tensor.name),
                "' holds ", io::real_text(value), ", which is no ", dtype);
  }
  return array;
}

} // namespace fhc::checking
