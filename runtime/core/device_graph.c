/* Captures an entry's launches as a CUDA graph, so that a call costs one launch. Loops are unrolled, so a
 * graph serves only the calls that take the same variant and the same trip counts. For example, all
 * decoding steps of a transformer replay one graph, while a scan over 8 positions and one over 9 need two.
 * Each entry keeps its most recently used graphs. */
#include "runtime/core/device_internal.h"

#include <stdlib.h>
#include <string.h>

typedef struct capture {
  fh_attempt* attempt;
  const fh_device_context* context;
  const fh_exchange* exchange;
  const fh_entry* entry;
  bool has_launched;
} capture;

/* The loops around a step, from the innermost. */
typedef struct loop {
  const struct loop* outer;
  int64_t depth;
  int64_t iteration;
} loop;

static uint64_t value_of(const capture* self, const fh_argument* argument, const loop* around) {
  const fh_exchange* exchange = self->exchange;
  switch ((fh_argument_kind)argument->kind) {
  case FH_ARGUMENT_SIZES: return exchange->address;
  case FH_ARGUMENT_INPUT: return exchange->address + fh_input_slots(exchange)[argument->at].offset;
  case FH_ARGUMENT_OUTPUT:
    return exchange->address + fh_output_slots(exchange, self->entry)[argument->at].offset;
  case FH_ARGUMENT_WEIGHTS: return self->context->device->weights + argument->at;
  case FH_ARGUMENT_STATE: return self->context->state + argument->at;
  case FH_ARGUMENT_ARENA: return self->context->arena + argument->at;
  case FH_ARGUMENT_COUNTER:
    for (; around != NULL; around = around->outer)
      if (around->depth == argument->at) return around->iteration;
  }
  return 0;
}

static unsigned blocks_for(const fh_device_context* context, int64_t number) {
  const fh_kernel* kernel = &context->device->kernels->kernels[number];
  const int64_t limit =
      context->max_blocks > 0 ? context->max_blocks : context->device->functions[number].filling_blocks;
  const int64_t blocks = kernel->blocks < limit ? kernel->blocks : limit;
  return blocks > kernel->least_blocks ? blocks : kernel->least_blocks;
}

static void launch(capture* self, const fh_step* step, const loop* around) {
  const fh_device_context* context = self->context;
  const fh_device_model* set = context->device->kernels;
  const fh_kernel* kernel = &set->kernels[step->kernel];
  uint64_t* values = fh_allocate_zeros(self->attempt, step->argument_count, sizeof *values);
  void** pointers = (void**)fh_allocate_zeros(self->attempt, step->argument_count, sizeof *pointers);
  for (int64_t i = 0; values != NULL && pointers != NULL && i < step->argument_count; ++i) {
    values[i] = value_of(self, &step->arguments[i], around);
    pointers[i] = &values[i];
  }
  /* Each launch but the first may overlap the one before it. The first waits for the upload, so every
   * kernel may read the sizes at once. */
  fh_launch_attribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {.flag = 1}};
  const fh_launch_config config = {.grid = {blocks_for(context, step->kernel), 1, 1},
                                   .block = {kernel->threads, 1, 1},
                                   .shared_bytes = kernel->shared_bytes,
                                   .stream = context->stream,
                                   .attributes = &overlap,
                                   .attribute_count =
                                       set->compute_capability == FH_HOPPER && self->has_launched};
  FH_TRY(self->attempt, cuLaunchKernelEx, &config, context->device->functions[step->kernel].handle, pointers,
         NULL);
  self->has_launched = true;
  free((void*)pointers);
  free(values);
}

static void record(capture* self, const fh_step* steps, int64_t count, const loop* around) {
  const fh_device_context* context = self->context;
  for (const fh_step* step = steps; count-- > 0; ++step) {
    for (int64_t i = 0; i < step->born_count; ++i)
      fh_declare(self->attempt, context->arena + step->born[i].offset, step->born[i].bytes, context->stream);
    if (step->kernel >= 0) {
      launch(self, step, around);
    } else {
      const int64_t trip_count = fh_evaluate(&step->trip_count, context->sizes);
      loop inner = {.outer = around, .depth = around != NULL ? around->depth + 1 : 0};
      for (; inner.iteration < trip_count; ++inner.iteration)
        record(self, step->steps, step->step_count, &inner);
    }
    for (int64_t i = 0; i < step->dying_count; ++i)
      fh_retire(self->attempt, context->arena + step->dying[i].offset, step->dying[i].bytes, context->stream);
  }
}

/* Returns null after a failure. */
static void* instantiate(capture* self, const fh_variant* variant) {
  fh_attempt* attempt = self->attempt;
  const fh_device_context* context = self->context;
  FH_TRY(attempt, cuStreamBeginCapture_v2, context->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  if (attempt->status != FH_OK) return NULL;
  fh_retire(attempt, context->arena, context->device->kernels->arena_bytes, context->stream);
  record(self, variant->steps, variant->step_count, NULL);

  void *graph = NULL, *executable = NULL;
  FH_FINALLY(attempt, cuStreamEndCapture, context->stream, &graph);
  FH_TRY(attempt, cuGraphInstantiateWithFlags, &executable, graph, 0);
  if (attempt->status != FH_OK) executable = NULL;
  if (graph != NULL) FH_FINALLY(attempt, cuGraphDestroy, graph);
  return executable;
}

static bool applies(const fh_variant* variant, const int64_t* sizes) {
  for (int64_t i = 0; i < variant->narrowed_count; ++i)
    if (sizes[variant->narrowed[i]] < 1 || sizes[variant->narrowed[i]] > variant->limit) return false;
  return true;
}

static bool has_same_trip_counts(const fh_step* steps, int64_t count, const int64_t* these,
                                 const int64_t* those) {
  for (const fh_step* step = steps; count-- > 0; ++step)
    if (step->kernel < 0 && (fh_evaluate(&step->trip_count, these) != fh_evaluate(&step->trip_count, those) ||
                             !has_same_trip_counts(step->steps, step->step_count, these, those)))
      return false;
  return true;
}

static bool serves(const fh_graph* graph, const fh_variant* variant, const int64_t* sizes) {
  return graph->executable != NULL && graph->variant == variant &&
         has_same_trip_counts(variant->steps, variant->step_count, graph->sizes, sizes);
}

static void drop(fh_attempt* attempt, fh_graph* graph) {
  if (graph->executable != NULL) FH_FINALLY(attempt, cuGraphExecDestroy, graph->executable);
  free(graph->sizes);
  *graph = (fh_graph){.executable = NULL};
}

void fh_drop_graphs(fh_attempt* attempt, fh_device_entry* held) {
  for (int i = 0; i < FH_GRAPHS_PER_ENTRY; ++i) drop(attempt, &held->graphs[i]);
}

void* fh_graph_for(fh_attempt* attempt, const fh_device_context* self, fh_device_entry* held,
                   const fh_entry* entry) {
  if (attempt->status != FH_OK) return NULL;
  const fh_variant* variant = entry->variants;
  while (variant->set != self->device->set || !applies(variant, self->sizes)) ++variant;

  int place = 0;
  while (place < FH_GRAPHS_PER_ENTRY - 1 && !serves(&held->graphs[place], variant, self->sizes)) ++place;
  fh_graph graph = held->graphs[place];
  if (!serves(&graph, variant, self->sizes)) {
    drop(attempt, &graph);
    const int64_t size_count = self->device->model->size_count;
    graph.variant = variant;
    graph.sizes = fh_allocate_zeros(attempt, size_count, sizeof *graph.sizes);
    if (graph.sizes != NULL) memcpy(graph.sizes, self->sizes, size_count * sizeof *graph.sizes);
    graph.executable = instantiate(&(capture){attempt, self, &held->exchange, entry, false}, variant);
  }
  memmove(held->graphs + 1, held->graphs, place * sizeof graph);
  held->graphs[0] = graph;
  return graph.executable;
}
