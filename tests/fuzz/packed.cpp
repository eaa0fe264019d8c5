// A file of packed weights, as programs and as libraries read it, or a library's saved state.
#include "runtime/library/api.h"
#include "runtime/library/tables.h"
#include "runtime/weights/packed_file.h"
#include "tests/fuzz/target.h"

alignas(FH_ALIGNMENT) static const int64_t embedded = 0;
const fh_model fh_compiled_model{.abi_version = FH_ABI_VERSION,
                                 .cpu_features = "",
                                 .checkpoint = "",
                                 .signature = 7,
                                 .weight_bytes = 8,
                                 .state_bytes = 8};
const fh_library fh_compiled_library{
    .state_signature = 7, .context_bytes = 1024, .arena_bytes = 1024, .embedded_weights = &embedded};

namespace fh::fuzz {
namespace {

void restore_state(std::string_view input) {
  fhlib_message message{};
  fhlib_context* context = nullptr;
  check(fhlib_context_create(nullptr, nullptr, &context, &message) == FHLIB_OK, "a context can be made");
  const fhlib_status status = fhlib_state_restore(context, input.data(), input.size(), &message);
  fhlib_context_destroy(context);
  if (status != FHLIB_OK) throw std::runtime_error(message.text);
}

void open_weights(std::string contents) {
  // The weights begin at 64 KiB, and that much padding would only dilute the mutations.
  if (contents.size() > 64) contents.resize((size_t{1} << 16) + fh_compiled_model.weight_bytes);
  const std::filesystem::path path = scratch_file("model.fhw", contents);
  fhlib_weights weights{};
  const bool library_reads = fhlib_weights_load_file(&weights, path.c_str(), nullptr) == FHLIB_OK;
  fhlib_weights_close(&weights);
  host::PackedFile(path, fh_compiled_model).source();
  check(library_reads, "a library reads what a program does");
}

} // namespace

void exercise(std::string_view input) {
  input.starts_with("FHS") ? restore_state(input) : open_weights(std::string(input));
}

} // namespace fh::fuzz
