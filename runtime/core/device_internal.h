/* What the device_*.c files share. */
#ifndef FH_RUNTIME_CORE_DEVICE_INTERNAL_H
#define FH_RUNTIME_CORE_DEVICE_INTERNAL_H

#include "runtime/core/device.h"
#include "runtime/core/device_model.h"
#include "runtime/core/driver.h"

typedef struct fh_function {
  void* handle;
  int64_t filling_blocks; /* This many blocks fill the GPU. */
} fh_function;

struct fh_device {
  const fh_model* model;
  const fh_device_model* kernels; /* the set that suits the GPU */
  int64_t set;                    /* its number, as in fh_variant */
  fh_driver driver;
  int gpu;
  int multiprocessors;
  void* context; /* the GPU's primary one */
  void* module;
  fh_function* functions; /* for each kernel */
  fh_address weights;
};

/* The place of the sizes, of one input or of one output in an fh_exchange. */
typedef struct fh_slot {
  int64_t offset;
  int64_t capacity;
  int64_t used; /* The current call uses this many bytes. */
} fh_slot;

/* One allocation that holds an entry's sizes, inputs and outputs, in this order. */
typedef struct fh_exchange {
  fh_address address;
  int64_t bytes;
  char* mirror; /* pinned memory of the host, with the same layout; null if that would be too large */
  fh_slot* slots;
} fh_exchange;

static inline fh_slot* fh_input_slots(const fh_exchange* exchange) { return exchange->slots + 1; }
static inline fh_slot* fh_output_slots(const fh_exchange* exchange, const fh_entry* entry) {
  return fh_input_slots(exchange) + entry->input_count;
}

typedef struct fh_graph {
  void* executable; /* null in an empty place */
  const fh_variant* variant;
  int64_t* sizes; /* The sizes of the call that captured the graph. */
} fh_graph;

enum { FH_GRAPHS_PER_ENTRY = 16 };

typedef struct fh_device_entry {
  fh_exchange exchange;
  fh_graph graphs[FH_GRAPHS_PER_ENTRY]; /* the last used comes first */
} fh_device_entry;

/* What an attached context owns. */
typedef struct fh_device_context {
  fh_runner runner;
  const fh_device* device;
  int64_t max_blocks; /* 0 means enough blocks to fill the GPU. */
  void* stream;
  fh_address state;
  fh_address arena;
  int64_t* sizes;           /* of the present call; 0 for those that its entry does not read */
  int64_t used_sizes;       /* These include the rows of the call's sequences. */
  fh_device_entry* entries; /* indexed like fh_model::entries */
} fh_device_context;

/* Makes room for the present call. Returns whether the slots have moved. */
bool fh_fit_exchange(fh_attempt* attempt, const fh_device_context* self, fh_exchange* exchange,
                     const fh_entry* entry);
void fh_send_inputs(fh_attempt* attempt, const fh_device_context* self, const fh_exchange* exchange,
                    const fh_entry* entry, const void* const* inputs);
/* Copies the outputs to the host, and waits until the stream has finished. */
void fh_fetch_outputs(fh_attempt* attempt, const fh_device_context* self, const fh_exchange* exchange,
                      const fh_entry* entry, void* const* outputs);
/* Frees the device's memory and the mirror, but keeps the array of slots. */
void fh_empty_exchange(fh_attempt* attempt, fh_exchange* exchange);

/* The executable graph for the present call, which is captured if the entry has none. */
void* fh_graph_for(fh_attempt* attempt, const fh_device_context* self, fh_device_entry* held,
                   const fh_entry* entry);
void fh_drop_graphs(fh_attempt* attempt, fh_device_entry* held);

#endif
