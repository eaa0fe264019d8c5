#include "runtime/core/context.h"

#include "runtime/core/internal.h"

#include <string.h>

fh_status fh_context_open(fh_context* context, const fh_model* model, const fh_memory* memory,
                          const fh_placement* placement, fh_message* message) {
  fh_status status = fh_context_init(context, model, memory, NULL, message);
  if (status != FH_OK) return status;
  if (placement->device != NULL) {
    status = placement->gpu->attach(context, placement->device, 0, message);
    if (status == FH_OK) context->gpu = placement->gpu;
  } else if (placement->pool != NULL) {
    context->pool = placement->pool;
  } else if (placement->threads != 1) {
    status = fh_team_create(placement->threads, &context->team, message);
  }
  return status;
}

void fh_context_close(fh_context* context) {
  if (context->gpu != NULL) context->gpu->detach(context);
  fh_team_destroy(context->team);
  context->gpu = NULL;
  context->team = NULL;
}

fh_status fh_reset_state(fh_context* context, bool is_zeroed, fh_message* message) {
  if (context->gpu != NULL) return context->gpu->reset_state(context, message);
  if (!is_zeroed) memset(context->memory.state, 0, context->model->state_bytes);
  fh_start_state(context);
  return FH_OK;
}

static bool is_optimizer_state(const fh_variable* variable) {
  return strncmp(variable->tensor.name, FH_TRAINING_PREFIX, strlen(FH_TRAINING_PREFIX)) == 0;
}

static void clear(const fh_context* context, const fh_variable* variable) {
  memset((char*)context->memory.state + variable->offset, 0, fh_tensor_bytes(&variable->tensor, NULL));
}

fh_status fh_fetch_state(const fh_context* context, fh_message* message) {
  return context->gpu != NULL ? context->gpu->read_state(context, context->memory.state, message) : FH_OK;
}

fh_status fh_replace_state(fh_context* context, const void* state, fh_message* message) {
  if (context->gpu != NULL) return context->gpu->write_state(context, state, message);
  if (state != context->memory.state) memcpy(context->memory.state, state, context->model->state_bytes);
  return FH_OK;
}

fh_status fh_transfer_state(fh_context* context, const fh_transfer* transfers, int64_t count,
                            fh_message* message) {
  if (context->gpu != NULL) return context->gpu->transfer_state(context, transfers, count, message);
  char* state = context->memory.state;
  for (const fh_transfer* one = transfers; one < transfers + count; ++one) {
    switch (one->kind) {
    case FH_TRANSFER_COPY: memcpy(state + one->offset, state + one->source, one->bytes); break;
    case FH_TRANSFER_READ: memcpy(one->host, state + one->offset, one->bytes); break;
    case FH_TRANSFER_WRITE: memcpy(state + one->offset, one->host, one->bytes); break;
    case FH_TRANSFER_CLEAR: memset(state + one->offset, 0, one->bytes); break;
    }
  }
  return FH_OK;
}

bool fh_has_learnt(const fh_context* context) {
  const fh_memory* memory = &context->memory;
  for (int64_t i = 0; i < context->model->variable_count; ++i) {
    const fh_variable* variable = &context->model->variables[i];
    if (variable->initial >= 0 && memcmp((const char*)memory->state + variable->offset,
                                         (const char*)memory->weights + variable->initial,
                                         fh_tensor_bytes(&variable->tensor, NULL)) != 0)
      return true;
  }
  return false;
}

void fh_adopt_weights(fh_context* context) {
  if (!fh_has_learnt(context)) return;
  for (int64_t i = 0; i < context->model->variable_count; ++i)
    if (is_optimizer_state(&context->model->variables[i])) clear(context, &context->model->variables[i]);
  fh_start_state(context);
}
