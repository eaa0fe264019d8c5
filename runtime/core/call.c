#include "runtime/core/internal.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The CPU prefetches cache lines in pairs, so each worker's scratch is rounded up to whole pairs to avoid
 * false sharing. */
static int64_t scratch_stride(const fh_model* model) {
  const int64_t pair = 2 * (int64_t)FH_ALIGNMENT;
  return (model->scratch_bytes + pair - 1) / pair * pair;
}

int64_t fh_scratch_bytes(const fh_model* model, int threads) { return scratch_stride(model) * threads; }

static fh_status check_part(const char* name, const void* address, int64_t bytes, fh_message* message) {
  if (address == NULL && bytes > 0)
    return fh_fail(message, FH_BAD_ARGUMENT, "no memory was given for the %s", name);
  if ((uintptr_t)address % FH_ALIGNMENT != 0)
    return fh_fail(message, FH_BAD_ARGUMENT, "the memory for the %s is not aligned to %d bytes", name,
                   FH_ALIGNMENT);
  return FH_OK;
}

fh_status fh_context_init(fh_context* context, const fh_model* model, const fh_memory* memory, fh_team* team,
                          fh_message* message) {
  int64_t instruction_set = 0;
  fh_status status = fh_check_model(model, message);
  if (status == FH_OK) status = fh_choose_instruction_set(model, &instruction_set, message);
  if (status == FH_OK) status = check_part("weights", memory->weights, 0, message);
  if (status == FH_OK && model->device == NULL)
    status = check_part("state", memory->state, model->state_bytes, message);
  if (status == FH_OK) status = check_part("arena", memory->arena, model->arena_bytes, message);
  if (status == FH_OK) status = check_part("scratch", memory->scratch, model->scratch_bytes, message);
  if (status != FH_OK) return status;
  *context =
      (fh_context){.model = model, .memory = *memory, .team = team, .instruction_set = instruction_set};
  fh_start_state(context);
  return FH_OK;
}

void fh_start_state(const fh_context* context) {
  const fh_memory* memory = &context->memory;
  if (memory->weights == NULL || context->model->device != NULL) return;
  for (int64_t i = 0; i < context->model->variable_count; ++i) {
    const fh_variable* variable = &context->model->variables[i];
    if (variable->initial < 0) continue;
    const int64_t bytes = fh_tensor_bytes(&variable->tensor, NULL);
    if (bytes > 0)
      memcpy((char*)memory->state + variable->offset, (const char*)memory->weights + variable->initial,
             bytes);
  }
}

static bool is_packer(const fh_model* model, const fh_entry* entry) {
  for (int64_t i = 0; i < model->parameter_count; ++i)
    if (model->parameters[i].packer == entry) return true;
  for (int64_t i = 0; model->folding != NULL && i < model->folding->fold_count; ++i)
    if (model->folding->folds[i].packer == entry) return true;
  return false;
}

fh_status fh_call(const fh_context* context, const fh_entry* entry, const int64_t* sizes,
                  const void* const* inputs, void* const* outputs, fh_message* message) {
  const fh_model* model = context->model;
  const fh_frame frame = {.sizes = sizes,
                          .inputs = inputs,
                          .outputs = outputs,
                          .weights = context->memory.weights,
                          .state = context->memory.state,
                          .arena = context->memory.arena,
                          .instruction_set = context->instruction_set};
  const bool on_device = entry->variant_count > 0;
  if (on_device && context->runner == NULL)
    return fh_fail(message, FH_BAD_ARGUMENT,
                   "entry '%s' runs on a GPU, but the context is not attached to one", entry->name);
  if (!on_device && frame.weights == NULL && model->weight_bytes > 0 && !is_packer(model, entry))
    return fh_fail(message, FH_BAD_ARGUMENT, "entry '%s' was called with no weights", entry->name);

  const int threads = context->pool != NULL ? context->pool->threads : fh_team_size(context->team);
  fh_status status = fh_check_call(model, entry, &frame, message);
  if (status == FH_OK)
    status = fh_check_apart(model, entry, &frame, context->memory.scratch, fh_scratch_bytes(model, threads),
                            message);
  if (status != FH_OK) return status;
  if (on_device) return context->runner->run(context->runner, entry, &frame, message);
  if (context->pool != NULL)
    fh_pool_run(context->pool, entry, &frame, context->memory.scratch, scratch_stride(model));
  else
    fh_team_run(context->team, entry, &frame, context->memory.scratch, scratch_stride(model));
  return FH_OK;
}
