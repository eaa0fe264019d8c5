#pragma once

#include "runtime/core/context.h"
#include "runtime/session/pages.h"
#include "runtime/session/sizes.h"

#include <functional>
#include <memory>

namespace fh::host {

inline void throw_unless_ok(fh_status status, const fh_message& message) {
  if (status != FH_OK) throw std::runtime_error(message.text);
}

/// A model's packed weights, wherever they lie. Sessions may share them.
using Weights = std::shared_ptr<const std::byte>;

/// A tensor that owns its bytes.
struct Tensor {
  /// Zeros, in the shape that `declared` has with these sizes.
  Tensor(const fh_tensor& declared, const Sizes& sizes);

  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  io::TensorView view() const { return {name, std::string(io::type_name(dtype)), shape, bytes}; }

  std::string name;
  fh_dtype dtype;
  io::Shape shape;
  std::vector<std::byte> bytes;
};

/// Finds an entry by name. If there is none it throws, and suggests the nearest names.
const fh_entry& require_entry(const fh_model& model, std::string_view name);

/// A model with its own state, working memory and threads. A refused call throws and changes nothing.
class Session {
public:
  /// A callback that runs before each call, and may make calls of its own.
  using Watcher =
      std::function<void(Session&, const fh_entry&, const Sizes&, std::span<const void* const> inputs)>;

  /// `weights` may be null if the model has none, or if only its packers will be called, which need no GPU.
  Session(const fh_model& model, Weights weights, int threads = 1, Watcher watcher = {});

  const fh_model& model() const { return *context_->model; }

  /// Matches the inputs by name, and infers from their shapes what `given_sizes` leaves out.
  /// The outputs come in the entry's order.
  std::vector<Tensor> call(std::string_view name, const std::vector<io::TensorView>& inputs,
                           const NamedSizes& given_sizes = {});

  /// The pointers come in the entry's order.
  std::vector<Tensor> call(const fh_entry& entry, const Sizes& sizes, std::span<const void* const> inputs);

  /// Allocates nothing on the CPU. The pointers come in the entry's order.
  void call(const fh_entry& entry, const Sizes& sizes, std::span<const void* const> inputs,
            std::span<void* const> outputs);

  void watch(Watcher watcher) { watcher_ = std::move(watcher); }

  void reset_state();
  /// The state may be read and written until the next call. A GPU's state is copied to the host now, and back
  /// before that call.
  std::span<std::byte> state();
  void transfer_state(std::span<const fh_transfer> transfers);

private:
  /// Sends back to a GPU the state that `state` has lent to the caller.
  void end_loan();

  struct Closer {
    void operator()(fh_context* context) const;
  };

  Weights weights_;
  Pages state_;
  Pages arena_;
  Pages scratch_;
  std::unique_ptr<fh_device, decltype(&fh_device_close)> device_{nullptr, fh_device_close};
  std::unique_ptr<fh_context, Closer> context_;
  Watcher watcher_;
  bool state_is_on_loan_ = false; ///< `state_` may be newer than a GPU's
};

} // namespace fh::host
