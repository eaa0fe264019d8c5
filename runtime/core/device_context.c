/* A context's state on the device, and its calls. */
#include "runtime/core/device_internal.h"

#include <stdlib.h>
#include <string.h>

static fh_attempt enter(const fh_device_context* self, fh_message* message) {
  return fh_enter(&self->device->driver, self->device->context, message);
}

static fh_status finish(fh_attempt* attempt, const fh_device_context* self) {
  FH_TRY(attempt, cuStreamSynchronize, self->stream);
  return fh_leave(attempt);
}

static fh_status run(fh_runner* runner, const fh_entry* entry, const fh_frame* frame, fh_message* message) {
  fh_device_context* self = (fh_device_context*)runner;
  const fh_model* model = self->device->model;
  const uintptr_t index = ((uintptr_t)entry - (uintptr_t)model->entries) / sizeof *entry;
  if (index >= (uintptr_t)model->entry_count)
    return fh_fail(message, FH_BAD_ARGUMENT, "entry '%s' is not in the model's table", entry->name);
  fh_device_entry* held = &self->entries[index];

  memset(self->sizes, 0, model->size_count * sizeof *self->sizes);
  for (int64_t i = 0; i < entry->size_count; ++i)
    self->sizes[entry->sizes[i]] = frame->sizes[entry->sizes[i]];
  self->used_sizes = (1 + fh_evaluate(&entry->sequence_count, self->sizes)) * model->size_count;
  for (int64_t i = model->size_count; i < self->used_sizes; ++i) self->sizes[i] = frame->sizes[i];

  fh_attempt attempt = enter(self, message);
  if (fh_fit_exchange(&attempt, self, &held->exchange, entry)) fh_drop_graphs(&attempt, held);
  void* graph = fh_graph_for(&attempt, self, held, entry);
  if (attempt.status == FH_OK) {
    fh_send_inputs(&attempt, self, &held->exchange, entry, frame->inputs);
    FH_TRY(&attempt, cuGraphLaunch, graph, self->stream);
    fh_fetch_outputs(&attempt, self, &held->exchange, entry, frame->outputs);
  }
  return fh_leave(&attempt);
}

fh_status fh_device_attach(fh_context* context, fh_device* device, int max_blocks, fh_message* message) {
  const fh_model* model = context->model;
  if (device == NULL || device->model != model || context->runner != NULL || max_blocks < 0)
    return fh_fail(message, FH_BAD_ARGUMENT,
                   "a context is attached once, to a device that holds its model, with no negative limit");
  fh_attempt attempt = fh_enter(&device->driver, device->context, message);
  fh_device_context* self = fh_allocate_zeros(&attempt, 1, sizeof *self);
  if (self == NULL) return fh_leave(&attempt);

  context->runner = &self->runner;
  self->runner.run = run;
  self->device = device;
  self->max_blocks = max_blocks;
  self->sizes = fh_allocate_zeros(&attempt, (1 + model->slot_count) * model->size_count, sizeof *self->sizes);
  self->entries = fh_allocate_zeros(&attempt, model->entry_count, sizeof *self->entries);
  self->state = fh_allocate(&attempt, model->state_bytes, "the state");
  self->arena = fh_allocate(&attempt, device->kernels->arena_bytes, "the arena");
  FH_TRY(&attempt, cuStreamCreate, &self->stream, CU_STREAM_NON_BLOCKING);

  fh_status status = fh_leave(&attempt);
  if (status == FH_OK) status = fh_device_reset_state(context, message);
  if (status != FH_OK) fh_device_detach(context);
  return status;
}

void fh_device_detach(fh_context* context) {
  fh_device_context* self = (fh_device_context*)context->runner;
  if (self == NULL) return;
  fh_attempt attempt = enter(self, NULL);
  for (int64_t i = 0; self->entries != NULL && i < context->model->entry_count; ++i) {
    fh_drop_graphs(&attempt, &self->entries[i]);
    fh_empty_exchange(&attempt, &self->entries[i].exchange);
    free(self->entries[i].exchange.slots);
  }
  if (self->stream != NULL) FH_FINALLY(&attempt, cuStreamDestroy_v2, self->stream);
  fh_release(&attempt, self->arena);
  fh_release(&attempt, self->state);
  fh_leave(&attempt);
  free(self->entries);
  free(self->sizes);
  free(self);
  context->runner = NULL;
}

static fh_status not_attached(fh_message* message) {
  return fh_fail(message, FH_BAD_ARGUMENT, "the context is not attached to a device");
}

fh_status fh_device_reset_state(const fh_context* context, fh_message* message) {
  const fh_device_context* self = (const fh_device_context*)context->runner;
  if (self == NULL) return not_attached(message);
  const fh_model* model = context->model;
  fh_attempt attempt = enter(self, message);
  if (self->state != 0) FH_TRY(&attempt, cuMemsetD8Async, self->state, 0, model->state_bytes, self->stream);
  for (int64_t i = 0; i < model->variable_count; ++i) {
    const fh_variable* variable = &model->variables[i];
    const int64_t bytes = fh_tensor_bytes(&variable->tensor, NULL);
    if (variable->initial >= 0 && bytes > 0)
      FH_TRY(&attempt, cuMemcpyDtoDAsync_v2, self->state + variable->offset,
             self->device->weights + variable->initial, bytes, self->stream);
  }
  return finish(&attempt, self);
}

fh_status fh_device_read_state(const fh_context* context, void* state, fh_message* message) {
  const fh_device_context* self = (const fh_device_context*)context->runner;
  if (self == NULL) return not_attached(message);
  fh_attempt attempt = enter(self, message);
  if (self->state != 0)
    FH_TRY(&attempt, cuMemcpyDtoHAsync_v2, state, self->state, context->model->state_bytes, self->stream);
  return finish(&attempt, self);
}

fh_status fh_device_write_state(const fh_context* context, const void* state, fh_message* message) {
  const fh_device_context* self = (const fh_device_context*)context->runner;
  if (self == NULL) return not_attached(message);
  fh_attempt attempt = enter(self, message);
  if (self->state != 0)
    FH_TRY(&attempt, cuMemcpyHtoDAsync_v2, self->state, state, context->model->state_bytes, self->stream);
  return finish(&attempt, self);
}

fh_status fh_device_transfer_state(const fh_context* context, const fh_transfer* transfers, int64_t count,
                                   fh_message* message) {
  const fh_device_context* self = (const fh_device_context*)context->runner;
  if (self == NULL) return not_attached(message);
  fh_attempt attempt = enter(self, message);
  for (const fh_transfer* one = transfers; one < transfers + count; ++one) {
    const fh_address place = self->state + one->offset;
    switch (one->kind) {
    case FH_TRANSFER_COPY:
      FH_TRY(&attempt, cuMemcpyDtoDAsync_v2, place, self->state + one->source, one->bytes, self->stream);
      break;
    case FH_TRANSFER_READ:
      FH_TRY(&attempt, cuMemcpyDtoHAsync_v2, one->host, place, one->bytes, self->stream);
      break;
    case FH_TRANSFER_WRITE:
      FH_TRY(&attempt, cuMemcpyHtoDAsync_v2, place, one->host, one->bytes, self->stream);
      break;
    case FH_TRANSFER_CLEAR: FH_TRY(&attempt, cuMemsetD8Async, place, 0, one->bytes, self->stream); break;
    }
  }
  return finish(&attempt, self);
}
