/* Generated code checks nothing, so everything that it relies on is checked here first. */
#include "runtime/core/internal.h"

#include <inttypes.h>
#include <stdio.h>

int64_t fh_evaluate(const fh_extent* extent, const int64_t* sizes) {
  int64_t sum = extent->constant;
  for (int64_t t = 0; t < extent->term_count; ++t) {
    const fh_term* term = &extent->terms[t];
    int64_t product = term->coefficient;
    for (int64_t f = 0; f < term->factor_count; ++f) {
      const fh_factor* factor = &term->factors[f];
      product *= (sizes[factor->size] + factor->offset) / factor->divisor;
    }
    sum += product;
  }
  return sum;
}

fh_status fh_check_model(const fh_model* model, fh_message* message) {
  if (model->abi_version != FH_ABI_VERSION)
    return fh_fail(message, FH_UNSUPPORTED,
                   "the model was compiled for ABI version %" PRId64 ", but this runtime has version %d",
                   model->abi_version, FH_ABI_VERSION);
  return fh_check_cpu_features(model->cpu_features, message);
}

static fh_status check_extents(const char* role, const fh_tensor* tensors, int64_t count,
                               const int64_t* sizes, fh_message* message) {
  for (int64_t i = 0; i < count; ++i)
    for (int64_t axis = 0; axis < tensors[i].rank; ++axis) {
      const fh_extent* extent = &tensors[i].shape[axis];
      const int64_t value = fh_evaluate(extent, sizes);
      if (value < 0)
        return fh_fail(message, FH_REFUSED, "%s '%s' would have a negative extent: %s is %" PRId64, role,
                       tensors[i].name, extent->text, value);
    }
  return FH_OK;
}

static fh_status check_fit(const fh_size_check* check, const int64_t* sizes, fh_message* message) {
  const int64_t needed = fh_evaluate(&check->needed, sizes);
  const int64_t available = fh_evaluate(&check->available, sizes);
  if (needed <= available) return FH_OK;
  if (check->available.term_count == 0)
    return fh_fail(message, FH_REFUSED, "%s is %" PRId64 ", over the limit %" PRId64, check->needed.text,
                   needed, available);
  if (check->needed.term_count == 0)
    return fh_fail(message, FH_REFUSED, "%s is %" PRId64 ", under the minimum %" PRId64,
                   check->available.text, available, needed);
  return fh_fail(message, FH_REFUSED, "%s is %" PRId64 ", over the limit %" PRId64 " set by %s",
                 check->needed.text, needed, available, check->available.text);
}

fh_status fh_check_sizes(const fh_model* model, const fh_entry* entry, const int64_t* sizes,
                         fh_message* message) {
  if (sizes == NULL && entry->size_count > 0)
    return fh_fail(message, FH_BAD_ARGUMENT, "entry '%s' was given no sizes", entry->name);
  /* The bounds are checked first, because extents are only safe from overflow within them. */
  for (int64_t i = 0; i < entry->size_count; ++i) {
    const fh_size* size = &model->sizes[entry->sizes[i]];
    const int64_t value = sizes[entry->sizes[i]];
    if (value < size->min || value > size->max)
      return fh_fail(message, FH_REFUSED, "size '%s' is %" PRId64 ", outside %" PRId64 "..%" PRId64,
                     size->name, value, size->min, size->max);
  }

  fh_status status = check_extents("input", entry->inputs, entry->input_count, sizes, message);
  if (status == FH_OK) status = check_extents("output", entry->outputs, entry->output_count, sizes, message);
  for (int64_t i = 0; status == FH_OK && i < entry->size_check_count; ++i)
    status = check_fit(&entry->size_checks[i], sizes, message);
  return status;
}

static fh_status check_present(const char* role, const fh_tensor* tensors, int64_t count,
                               const void* const* data, const int64_t* sizes, fh_message* message) {
  for (int64_t i = 0; i < count; ++i)
    if (data == NULL || (data[i] == NULL && fh_element_count(&tensors[i], sizes) > 0))
      return fh_fail(message, FH_BAD_ARGUMENT, "%s '%s' is a null pointer", role, tensors[i].name);
  return FH_OK;
}

static fh_status check_indices(const fh_entry* entry, const fh_index_check* check, const fh_frame* frame,
                               fh_message* message) {
  fh_bad_index bad;
  if (!fh_find_bad_index(entry, check, frame, 0, &bad)) return FH_OK;
  char derived[64] = "";
  if (bad.index != bad.element)
    snprintf(derived, sizeof derived, ", which gives the index %" PRId64, bad.index);
  return fh_fail(message, FH_REFUSED,
                 "input '%s' holds %" PRId64 " at position %" PRId64 "%s, outside 0..%" PRId64,
                 entry->inputs[bad.input].name, bad.element, bad.position, derived, bad.limit - 1);
}

static fh_status check_finite(const fh_tensor* input, const void* data, const int64_t* sizes,
                              fh_message* message) {
  const int64_t position = fh_find_not_finite(data, input->dtype, fh_element_count(input, sizes));
  if (position < 0) return FH_OK;
  return fh_fail(message, FH_REFUSED, "input '%s' holds NaN or infinity at position %" PRId64, input->name,
                 position);
}

fh_status fh_check_call(const fh_model* model, const fh_entry* entry, const fh_frame* frame,
                        fh_message* message) {
  fh_status status = fh_check_sizes(model, entry, frame->sizes, message);
  if (status == FH_OK)
    status = check_present("input", entry->inputs, entry->input_count, frame->inputs, frame->sizes, message);
  if (status == FH_OK)
    status = check_present("output", entry->outputs, entry->output_count, (const void* const*)frame->outputs,
                           frame->sizes, message);
  for (int64_t i = 0; status == FH_OK && i < entry->index_check_count; ++i)
    status = check_indices(entry, &entry->index_checks[i], frame, message);
  for (int64_t i = 0; status == FH_OK && entry->writes_state && i < entry->input_count; ++i)
    status = check_finite(&entry->inputs[i], frame->inputs[i], frame->sizes, message);
  return status;
}
