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
  int64_t sizes;     /* The sizes in force begin at this place among those of the call. */
  int64_t sequences; /* Each launch covers this many sequences. */
} loop;

static const loop outside = {.depth = -1, .sequences = 1};

static int64_t sizes_of_iteration(const fh_step* step, const int64_t* sizes, int64_t size_count,
                                  int64_t outer, int64_t iteration) {
  if (step->loop_kind == FH_LOOP_PLAIN) return outer;
  return (1 + fh_evaluate(&step->first_sequence, sizes) + iteration) * size_count;
}

static uint64_t value_of(const capture* self, const fh_argument* argument, const loop* around) {
  const fh_exchange* exchange = self->exchange;
  switch ((fh_argument_kind)argument->kind) {
  case FH_ARGUMENT_SIZES: return exchange->address + around->sizes * sizeof(int64_t);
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

static unsigned blocks_for(const fh_device_context* context, int64_t number, int64_t sequences) {
  const fh_kernel* kernel = &context->device->kernels->kernels[number];
  const int64_t filling = (context->device->functions[number].filling_blocks + sequences - 1) / sequences;
  const int64_t limit = context->max_blocks > 0 ? context->max_blocks : filling;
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
  const fh_launch_config config = {
      .grid = {blocks_for(context, step->kernel, around->sequences), around->sequences, 1},
      .block = {kernel->threads, 1, 1},
      .shared_bytes = kernel->shared_bytes,
      .stream = context->stream,
      .attributes = &overlap,
      .attribute_count = set->compute_capability == FH_HOPPER && self->has_launched};
  FH_TRY(self->attempt, cuLaunchKernelEx, &config, context->device->functions[step->kernel].handle, pointers,
         NULL);
  self->has_launched = true;
  free((void*)pointers);
  free(values);
}

static void record(capture* self, const fh_step* steps, int64_t count, const loop* around);

static void record_loop(capture* self, const fh_step* step, const loop* around) {
  const int64_t* sizes = self->context->sizes;
  const int64_t trip_count = fh_evaluate(&step->trip_count, sizes + around->sizes);
  const bool is_at_once = step->loop_kind == FH_LOOP_SEQUENCES_AT_ONCE;
  loop inner = {
      .outer = around, .depth = around->depth + 1, .sequences = is_at_once ? trip_count : around->sequences};
  for (; inner.iteration < trip_count; inner.iteration += is_at_once ? trip_count : 1) {
    inner.sizes = sizes_of_iteration(step, sizes, self->context->device->model->size_count, around->sizes,
                                     inner.iteration);
    record(self, step->steps, step->step_count, &inner);
  }
}

static void record(capture* self, const fh_step* steps, int64_t count, const loop* around) {
  const fh_device_context* context = self->context;
  for (const fh_step* step = steps; count-- > 0; ++step) {
    for (int64_t i = 0; i < step->born_count; ++i)
      fh_declare(self->attempt, context->arena + step->born[i].offset, step->born[i].bytes, context->stream);
    if (step->kernel >= 0)
      launch(self, step, around);
    else
      record_loop(self, step, around);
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
  record(self, variant->steps, variant->step_count, &outside);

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

/* Two calls' sizes, which have rows of `size_count`. */
typedef struct two_calls {
  const int64_t* these;
  const int64_t* those;
  int64_t size_count;
} two_calls;

static bool has_same_trip_counts(const fh_step* steps, int64_t count, const two_calls* calls, int64_t row) {
  for (const fh_step* step = steps; count-- > 0; ++step) {
    if (step->kernel >= 0) continue;
    const int64_t trip_count = fh_evaluate(&step->trip_count, calls->these + row);
    if (trip_count != fh_evaluate(&step->trip_count, calls->those + row) ||
        fh_evaluate(&step->first_sequence, calls->these) != fh_evaluate(&step->first_sequence, calls->those))
      return false;
    /* The sizes change between iterations only in a loop that takes the sequences one by one. */
    const int64_t distinct = step->loop_kind == FH_LOOP_SEQUENCES_IN_TURN || trip_count == 0 ? trip_count : 1;
    for (int64_t i = 0; i < distinct; ++i)
      if (!has_same_trip_counts(step->steps, step->step_count, calls,
                                sizes_of_iteration(step, calls->these, calls->size_count, row, i)))
        return false;
  }
  return true;
}

static bool serves(const fh_graph* graph, const fh_variant* variant, const fh_device_context* context) {
  const two_calls calls = {graph->sizes, context->sizes, context->device->model->size_count};
  return graph->executable != NULL && graph->variant == variant &&
         has_same_trip_counts(variant->steps, variant->step_count, &calls, 0);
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
  while (place < FH_GRAPHS_PER_ENTRY - 1 && !serves(&held->graphs[place], variant, self)) ++place;
  fh_graph graph = held->graphs[place];
  if (!serves(&graph, variant, self)) {
    drop(attempt, &graph);
    const int64_t size_count = self->used_sizes;
    graph.variant = variant;
    graph.sizes = fh_allocate_zeros(attempt, size_count, sizeof *graph.sizes);
    if (graph.sizes != NULL) memcpy(graph.sizes, self->sizes, size_count * sizeof *graph.sizes);
    graph.executable = instantiate(&(capture){attempt, self, &held->exchange, entry, false}, variant);
  }
  memmove(held->graphs + 1, held->graphs, place * sizeof graph);
  held->graphs[0] = graph;
  return graph.executable;
}
