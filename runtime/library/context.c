/* A context has two blocks of memory. The first holds its own fields, the sizes of the current call, and
 * the state. The second holds the model's arena, and then each thread's scratch. */
#include "runtime/library/internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char* aligned(void* address) { return (char*)address + (-(uintptr_t)address % FH_ALIGNMENT); }

/* Uses the caller's memory if some is given. Otherwise it allocates zeros, which `allocation` then owns. */
static fhlib_status obtain(const char* what, void* given, size_t given_bytes, int64_t needed, char** memory,
                           void** allocation, fhlib_message* message) {
  if (given != NULL && given_bytes < (size_t)needed)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the %s has %zu bytes, but needs %" PRId64, what, given_bytes,
                   needed);
  if (given == NULL) given = *allocation = calloc(1, needed);
  if (given == NULL)
    return FH_FAIL(message, FHLIB_NO_RESOURCES, "cannot allocate %" PRId64 " bytes for the %s", needed, what);
  *memory = aligned(given);
  return FHLIB_OK;
}

static fhlib_status place(const fhlib_options* options, int threads, fhlib_context** result,
                          fhlib_message* message) {
  const fh_model* model = &fh_compiled_model;
  const fh_library* library = &fh_compiled_library;
  void* allocations[2] = {NULL, NULL};
  char* memory = NULL;
  char* arena = NULL;
  fhlib_status status = obtain("context's memory", options->memory, options->memory_bytes,
                               library->context_bytes, &memory, &allocations[0], message);
  if (status == FHLIB_OK)
    status = obtain("arena", options->arena, options->arena_bytes,
                    library->arena_bytes + library->thread_bytes * threads, &arena, &allocations[1], message);
  if (status != FHLIB_OK) {
    free(allocations[0]);
    return status;
  }

  int64_t* sizes = (int64_t*)(memory + FH_CONTEXT_HEAD_BYTES);
  char* state = aligned(sizes + model->size_count);
  /* A large state from the heap is left untouched, so that its pages cost nothing until they are used. */
  if (options->memory != NULL) memset(memory, 0, state + model->state_bytes - memory);
  fhlib_context* self = *result = (fhlib_context*)memory;
  self->core.memory =
      (fh_memory){.state = state, .arena = arena, .scratch = aligned(arena + model->arena_bytes)};
  self->sizes = sizes;
  memcpy((void*)self->allocations, (void*)allocations, sizeof allocations);
  return FHLIB_OK;
}

static fhlib_status start(fhlib_context* self, const fhlib_options* options, int threads,
                          fhlib_message* message) {
  const fhlib_status status = fh_begin(self, message);
  if (status != FHLIB_OK) return status;
  const bool has_pool = threads > 1 && options->parallel_for != NULL;
  if (has_pool) self->pool = (fh_pool){threads, options->parallel_for, options->pool, getpid()};
  const fh_placement placement = {.threads = threads,
                                  .pool = has_pool ? &self->pool : NULL,
                                  .gpu = fh_compiled_library.gpu,
                                  .device = self->held->set.device};
  const fh_memory memory = self->core.memory;
  return fh_end(self,
                fh_context_open(&self->core, &fh_compiled_model, &memory, &placement, FH_CORE(message)));
}

fhlib_status fhlib_context_create(fhlib_weights* weights, const fhlib_options* options,
                                  fhlib_context** context, fhlib_message* message) {
  if (context == NULL)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the place for the context is a null pointer");
  *context = NULL;
  const fhlib_options chosen = options != NULL ? *options : (fhlib_options){0};
  const int threads = chosen.threads != 0 ? chosen.threads : 1;
  if (threads < 1 || threads > FH_MAX_THREADS)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the thread count is %d, outside 1..%d", threads,
                   FH_MAX_THREADS);

  fhlib_context* self = NULL;
  fhlib_status status = weights == NULL ? fh_default_weights(&weights, message) : FHLIB_OK;
  if (status == FHLIB_OK) status = place(&chosen, threads, &self, message);
  if (status != FHLIB_OK) return status;
  self->weights = weights;
  if (fh_compiled_library.gpu != NULL) fh_count_attached(weights, 1);
  status = start(self, &chosen, threads, message);
  if (status == FHLIB_OK)
    *context = self;
  else
    fhlib_context_destroy(self);
  return status;
}

void fhlib_context_destroy(fhlib_context* context) {
  if (context == NULL) return;
  fh_context_close(&context->core);
  if (fh_compiled_library.gpu != NULL) fh_count_attached(context->weights, -1);
  if (context->allocations[1] != NULL) free(context->allocations[1]);
  if (context->allocations[0] != NULL) free(context->allocations[0]);
}

fhlib_status fh_begin(fhlib_context* context, fhlib_message* message) {
  if (context == NULL) return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the context has not been created");
  if (atomic_exchange_explicit(&context->is_busy, true, memory_order_acquire))
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the context is in another call; give each thread its own");
  const fhlib_status status = fh_hold(context->weights, &context->held, message);
  if (status != FHLIB_OK) {
    atomic_store_explicit(&context->is_busy, false, memory_order_release);
    return status;
  }
  const fh_weight_set* set = &context->held->set;
  context->core.memory.weights = set->packed.weights;
  if (context->set_number != 0 && context->set_number != set->number) {
    fh_adopt_weights(&context->core);
    context->owner = 0;
  }
  context->set_number = set->number;
  return FHLIB_OK;
}

fhlib_status fh_end(fhlib_context* context, int status) {
  fh_let_go(context->held);
  atomic_store_explicit(&context->is_busy, false, memory_order_release);
  return (fhlib_status)status;
}
