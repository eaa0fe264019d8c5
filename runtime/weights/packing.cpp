#include "runtime/weights/packing.h"

#include "fh/formats/formats.h"
#include "runtime/quantize/outcome.h"
#include "runtime/session/seeding.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace fh::host {
namespace {

/// A parameter is in memory twice while it is packed. The largest go first, while most of the weights are
/// still untouched, which keeps the peak of memory low.
std::vector<const fh_parameter*> largest_first(const fh_model& model) {
  std::vector<const fh_parameter*> order;
  for (const fh_parameter& parameter : parameters_of(model))
    if (parameter.offset >= 0) order.push_back(&parameter);
  std::ranges::sort(order, [](const auto* a, const auto* b) {
    return std::pair(-a->bytes, a->offset) < std::pair(-b->bytes, b->offset);
  });
  return order;
}

/// What the parameter's packer takes: the tensor itself, or its rows of blocks.
const fh_tensor& stored_form(const fh_parameter& parameter) {
  return parameter.format != nullptr ? parameter.packer->inputs[0] : parameter.tensor;
}

/// The parameter's type or format, as a checkpoint names it.
std::string_view stored_type(const fh_parameter& parameter) {
  if (parameter.format == nullptr) return io::type_name(dtype_of(parameter.tensor));
  const std::string_view spelling = parameter.format;
  return spelling.substr(0, spelling.find(' '));
}

void pack_one(Session& session, const fh_parameter& parameter, const ParameterSource& source,
              std::byte* packed) {
  const io::Bytes plain = source.read(parameter);
  if (std::ssize(plain) != bytes_of(stored_form(parameter)))
    throw std::runtime_error("parameter '" + std::string(parameter.tensor.name) + "' was given " +
                             std::to_string(plain.size()) + " bytes, which is not " +
                             type_text(stored_form(parameter)));

  if (parameter.packer != nullptr) {
    const std::array<const void*, 1> inputs{plain.data()};
    const std::array<void*, 1> outputs{packed};
    session.call(*parameter.packer, {}, inputs, outputs);
    source.release(plain);
    return;
  }
  constexpr size_t piece_bytes = size_t{8} << 20;
  for (size_t done = 0; done < plain.size(); done += piece_bytes) {
    const io::Bytes piece = plain.subspan(done, std::min(piece_bytes, plain.size() - done));
    std::memcpy(packed + done, piece.data(), piece.size());
    source.release(piece);
  }
}

/// Calls `use` for each fold, with the packed forms of its sources. A source is read from `weights` if that
/// is not null and holds it, and is otherwise packed anew.
void for_each_fold(Session& session, std::span<const fh_fold> chosen, const ParameterSource& source,
                   const std::byte* weights,
                   const std::function<void(const fh_fold&, std::span<const void* const>)>& use) {
  std::vector<fh_fold> folds(chosen.begin(), chosen.end());
  // A source is held from one fold to the next, so that one of many slices is packed only once.
  std::ranges::sort(folds, {},
                    [](const fh_fold& fold) { return std::pair(fold.sources[0].parameter, fold.offset); });
  std::map<int64_t, Pages> held;
  for (const fh_fold& fold : folds) {
    std::map<int64_t, Pages> needed;
    for (const fh_fold_source& one : sources_of(fold)) needed.insert(held.extract(one.parameter));
    held = std::move(needed);
    std::vector<const void*> inputs;
    for (const fh_fold_source& one : sources_of(fold)) {
      const fh_parameter& parameter = session.model().parameters[one.parameter];
      if (weights != nullptr && parameter.offset >= 0) {
        inputs.push_back(weights + parameter.offset);
        continue;
      }
      require_memory(parameter.bytes, "folding");
      const auto [pages, is_new] = held.try_emplace(one.parameter, parameter.bytes, "folding");
      if (is_new) pack_one(session, parameter, source, pages->second.data());
      inputs.push_back(pages->second.data());
    }
    use(fold, inputs);
  }
}

const io::TensorView& require_tensor(const io::Checkpoint& checkpoint, const fh_parameter& parameter) {
  const fh_tensor& wanted = parameter.tensor;
  const io::TensorView& tensor = checkpoint.require(wanted.name, shape_of(wanted));
  const std::optional<fh_dtype> dtype = io::find_dtype(tensor.type);
  if (tensor.type == stored_type(parameter)) return tensor;
  if (dtype && (parameter.format != nullptr ? io::is_real(*dtype) : io::widens(*dtype, dtype_of(wanted))))
    return tensor;
  const std::string path = checkpoint.path();
  throw std::runtime_error(path + ": tensor '" + tensor.name + "' is " + tensor.type +
                           ", but this program was built for " + std::string(stored_type(parameter)) +
                           "; rebuild it with --weights " + path);
}

/// Holds the parameter that is being packed, if it had to be converted or seeded and so does not lie in a
/// checkpoint.
struct Workbench {
  Pages pages;
  std::vector<quantize::Outcome> quantized;

  std::span<std::byte> room_for(const fh_parameter& parameter) {
    pages = Pages::to_fill(bytes_of(stored_form(parameter)), "a parameter");
    return pages.bytes();
  }

  /// `origin` is for messages.
  io::Bytes encode(const fh_parameter& parameter, const io::TensorView& floats, const std::string& origin,
                   int threads) {
    const Format format = formats::parse(parameter.format);
    if (!format.is_writable())
      throw std::runtime_error(origin + ": tensor '" + floats.name + "' is " + floats.type +
                               ", but this program was built for " + std::string(format.name.view()) +
                               ", which fhc only reads; build it again with these weights");
    if (const quantize::Choice choice = quantize::choose_format(floats, format); !choice.format)
      throw std::runtime_error(origin + ": tensor '" + floats.name + "' " + choice.reason +
                               ", so it cannot be quantized to " + std::string(format.name.view()));
    const std::span<std::byte> rows = room_for(parameter);
    quantize::Outcome& outcome = quantized.emplace_back(quantize::outcome_of(floats));
    outcome.loss = quantize::Encoder(format).encode(quantize::matrix_of(floats, format), rows, threads);
    outcome.bytes_after = std::ssize(rows);
    return rows;
  }
};

/// The mapping of a packed file is private, so a page that is written becomes a copy.
std::byte* made_writable(const std::byte* place, int64_t bytes) {
  auto* start = const_cast<std::byte*>(place);
  const size_t within = reinterpret_cast<uintptr_t>(place) % sysconf(_SC_PAGESIZE);
  if (mprotect(start - within, bytes + within, PROT_READ | PROT_WRITE) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make room for the adapter");
  return start;
}

void require_fit(const fh_model& model, const std::string& origin, const io::TensorView& tensor) {
  const fh_parameter* place = nullptr;
  for (const fh_parameter& parameter : parameters_of(model))
    if (parameter.is_adapter != 0 && parameter.tensor.name == tensor.name) place = &parameter;
  if (place == nullptr)
    throw std::runtime_error(origin + " has the adapter '" + tensor.name +
                             "', and the model has none there (see lora.targets)");
  if (shape_of(place->tensor) != tensor.shape)
    throw std::runtime_error(origin + ": tensor '" + tensor.name + "' has the shape " +
                             io::shape_text(tensor.shape) + ", but the model needs " +
                             io::shape_text(shape_of(place->tensor)));
}

} // namespace

int64_t adapter_rank(const fh_model& model) {
  for (const fh_parameter& parameter : parameters_of(model))
    if (parameter.is_adapter != 0 && std::string_view(parameter.tensor.name).ends_with(io::adapter_b_suffix))
      return shape_of(parameter.tensor).back();
  return 0;
}

void swap_adapter(const fh_model& model, const io::Adapter& adapter, const Weights& weights) {
  const std::vector<io::TensorView> tensors = adapter.tensors();
  for (const io::TensorView& tensor : tensors) require_fit(model, adapter.path, tensor);
  std::vector<std::byte> zeros;
  const ParameterSource source{.read = [&](const fh_parameter& parameter) -> io::Bytes {
    if (const io::TensorView* given = io::find_tensor(tensors, parameter.tensor.name)) return given->bytes;
    if (parameter.is_adapter == 0)
      throw std::runtime_error("the model folds '" + std::string(parameter.tensor.name) +
                               "' with an adapter, so that cannot be swapped");
    zeros.assign(bytes_of(parameter.tensor), {});
    return zeros;
  }};

  Session session(model, nullptr, 1);
  for (const fh_parameter& parameter : parameters_of(model))
    if (parameter.is_adapter != 0 && parameter.offset >= 0)
      pack_one(session, parameter, source, made_writable(weights.get() + parameter.offset, parameter.bytes));
  const auto is_adapter = [&](const fh_fold_source& one) {
    return model.parameters[one.parameter].is_adapter != 0;
  };
  std::vector<fh_fold> folds;
  for (const fh_fold& fold : folds_of(model))
    if (std::ranges::any_of(sources_of(fold), is_adapter)) folds.push_back(fold);
  for_each_fold(session, folds, source, weights.get(), [&](const fh_fold& fold, auto sources) {
    session.call(*fold.packer, {}, sources,
                 std::array<void*, 1>{made_writable(weights.get() + fold.offset, fold.bytes)});
  });
}

bool is_new_adapter(const fh_parameter& parameter, const io::Checkpoint& checkpoint) {
  return parameter.is_adapter != 0 && checkpoint.lacks_adapter(parameter.tensor.name);
}

ParameterSource checkpoint_parameters(const fh_model& model, const io::Checkpoint& checkpoint,
                                      const std::set<std::string>& except, int threads) {
  std::map<std::string, std::string> readers;
  for (const fh_parameter& parameter : parameters_of(model)) {
    if (except.contains(parameter.tensor.name) || is_new_adapter(parameter, checkpoint)) continue;
    const auto [known, is_first] =
        readers.emplace(require_tensor(checkpoint, parameter).name, parameter.tensor.name);
    if (!is_first)
      throw std::runtime_error(checkpoint.path().string() + ": tensor '" + known->first +
                               "' could be either '" + known->second + "' or '" + parameter.tensor.name +
                               "'");
  }
  checkpoint.check_unused(parameter_names_of(model));

  const auto bench = std::make_shared<Workbench>();
  const auto read = [=, &checkpoint,
                     seeded = seeded_parameters(model, threads)](const fh_parameter& parameter) -> io::Bytes {
    if (is_new_adapter(parameter, checkpoint)) return seeded.read(parameter);
    const io::TensorView& tensor = require_tensor(checkpoint, parameter);
    const io::Bytes bytes = checkpoint.read(tensor);
    if (tensor.type == stored_type(parameter)) return bytes;
    if (parameter.format != nullptr)
      bench->encode(parameter, {tensor.name, tensor.type, tensor.shape, bytes}, checkpoint.path(), threads);
    else
      io::convert_reals(bytes, *io::find_dtype(tensor.type), bench->room_for(parameter),
                        dtype_of(parameter.tensor));
    checkpoint.evict(tensor.bytes);
    return bench->pages.bytes();
  };
  return {read, [&checkpoint](io::Bytes part) { checkpoint.evict(part); },
          [bench] { return quantize::summary_of(bench->quantized); }};
}

ParameterSource seeded_parameters(const fh_model& model, int threads) {
  const fh_setting* option = find_named(table(model.options, model.option_count), "train.seed");
  const uint64_t seed = option != nullptr ? std::strtoull(option->value, nullptr, 10) : 0;
  const auto bench = std::make_shared<Workbench>();
  const auto read = [bench, threads, seed](const fh_parameter& parameter) -> io::Bytes {
    const fh_tensor& tensor = parameter.tensor;
    Pages values = Pages::to_fill(bytes_of(tensor), "initial values");
    values.prefer_huge_pages();
    fill_seeded(values.bytes(), dtype_of(tensor),
                {static_cast<fh_fill>(parameter.fill), parameter.center, parameter.spread}, tensor.name,
                threads, seed);
    if (parameter.format != nullptr)
      return bench->encode(parameter, {tensor.name, "f32", shape_of(tensor), values.bytes()},
                           "the seeded values", threads);
    bench->pages = std::move(values);
    return bench->pages.bytes();
  };
  return {read, [bench](io::Bytes part) { bench->pages.discard(part); },
          [bench] { return quantize::summary_of(bench->quantized); }};
}

Weights pack_weights(const fh_model& model, const ParameterSource& source, int threads) {
  Session session(model, nullptr, threads);
  const auto weights = std::make_shared<Pages>(Pages::to_fill(model.weight_bytes, "the packed weights"));
  weights->prefer_huge_pages();
  for (const fh_parameter* parameter : largest_first(model))
    pack_one(session, *parameter, source, weights->data() + parameter->offset);
  for_each_fold(session, folds_of(model), source, weights->data(), [&](const fh_fold& fold, auto sources) {
    session.call(*fold.packer, {}, sources, std::array<void*, 1>{weights->data() + fold.offset});
  });
  return {weights, weights->data()};
}

Weights pack_weights(const fh_model& model, const ReadParameter& read, int threads) {
  return pack_weights(model, ParameterSource{.read = read}, threads);
}

void pack_each(const fh_model& model, const ParameterSource& source, int threads,
               const std::function<void(int64_t offset, io::Bytes packed)>& write) {
  Session session(model, nullptr, threads);
  for (const fh_parameter* parameter : largest_first(model)) {
    Pages packed = Pages::to_fill(parameter->bytes, "packing a parameter");
    packed.prefer_huge_pages();
    pack_one(session, *parameter, source, packed.data());
    write(parameter->offset, packed.bytes());
  }
  for_each_fold(session, folds_of(model), source, nullptr, [&](const fh_fold& fold, auto sources) {
    Pages folded = Pages::to_fill(fold.bytes, "folding");
    session.call(*fold.packer, {}, sources, std::array<void*, 1>{folded.data()});
    write(fold.offset, folded.bytes());
  });
}

} // namespace fh::host
