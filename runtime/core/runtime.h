/* Calls a compiled model. Needs only libc; never prints or exits. Only the team and thread-count
 * functions allocate, and only a team starts threads. A model for a GPU needs device.h too. */
#ifndef FH_RUNTIME_CORE_RUNTIME_H
#define FH_RUNTIME_CORE_RUNTIME_H

#include "runtime/core/model.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum fh_status {
  FH_OK,
  FH_REFUSED,       /* a size or an input that the entry cannot take */
  FH_BAD_ARGUMENT,  /* missing, misaligned or overlapping memory, or a thread count out of range */
  FH_UNSUPPORTED,   /* a model for another ABI, CPU or GPU */
  FH_NO_RESOURCES,  /* the system gave no memory or no thread */
  FH_DEVICE_FAILED, /* the GPU or its driver reported an error */
  FH_BAD_DATA,      /* weights or a saved state that are truncated, corrupt or another model's */
  FH_FILE_ERROR     /* a file cannot be read or written */
} fh_status;

/* Why a status was not FH_OK. Wherever one is asked for, null will do. */
typedef struct fh_message {
  char text[256];
} fh_message;

/* `sizes` is always indexed like fh_model::sizes; only those that the entry reads need values. */
int64_t fh_evaluate(const fh_extent* extent, const int64_t* sizes);

/* The position of the first NaN or infinity among `count` elements, or -1. */
int64_t fh_find_not_finite(const void* elements, int64_t dtype, int64_t count);

/* Can this runtime, on this CPU, run the model? */
fh_status fh_check_model(const fh_model* model, fh_message* message);

/* Which of fh_model::instruction_sets runs: the best that this CPU has, or the one that the environment
 * variable FHC_INSTRUCTION_SET names. A model with just one ignores the variable. */
fh_status fh_choose_instruction_set(const fh_model* model, int64_t* chosen, fh_message* message);

/* Does the entry take these sizes? If so, the extents of its inputs and outputs are not negative. */
fh_status fh_check_sizes(const fh_model* model, const fh_entry* entry, const int64_t* sizes,
                         fh_message* message);

typedef struct fh_bad_index {
  int64_t place; /* Its position among the indices that the check covers. */
  int64_t index;
  int64_t limit;
  int64_t input; /* the index comes from this input's `element`, which is at `position` */
  int64_t position;
  int64_t element;
} fh_bad_index;

/* Looks from `first_place` on for an index that fails one of the entry's checks. It reads only the frame's
 * sizes, which the entry must take, and its integer inputs. */
bool fh_find_bad_index(const fh_entry* entry, const fh_index_check* check, const fh_frame* frame,
                       int64_t first_place, fh_bad_index* bad);

/* Threads that run calls together. The calling thread is one of them, so a team of one starts none.
 * A team may serve many contexts, but one call at a time. Between calls its threads soon sleep.
 * In the child of a fork, the first call starts them again. */
typedef struct fh_team fh_team;

enum { FH_MAX_THREADS = 1024 };

fh_status fh_team_create(int threads, fh_team** result, fh_message* message);
void fh_team_destroy(fh_team* team);

/* The caller's own threads, in place of a team. `parallel_for` runs task(call, i) once for each i below
 * `count`, together or not, and returns when all have returned. */
typedef struct fh_pool {
  int threads;
  void (*parallel_for)(void* data, int count, void (*task)(void* call, int index), void* call);
  void* data;
  /* The process that owns the threads. In the child of a fork, calls run on the calling thread alone. */
  int process;
} fh_pool;

/* Gives one thread for each physical core in the affinity mask, but no more than the cgroup's CPU quota. */
int fh_default_threads(void);

/* What one caller needs to call a model. Each part is aligned to FH_ALIGNMENT, and may be null if its
 * size is zero. Only the weights may be shared with a context that is in use at the same time.
 * A model for a GPU uses only the arena and the scratch, for its packers. */
typedef struct fh_memory {
  const void* weights; /* fh_model::weight_bytes; null in a context that only runs packers */
  void* state;         /* fh_model::state_bytes; zeros, which fh_start_state completes */
  void* arena;         /* fh_model::arena_bytes; carries nothing between calls */
  void* scratch;       /* fh_scratch_bytes; carries nothing between calls */
} fh_memory;

int64_t fh_scratch_bytes(const fh_model* model, int threads);

typedef enum fh_transfer_kind {
  FH_TRANSFER_COPY,  /* from `source`, which is an offset in the state too */
  FH_TRANSFER_READ,  /* into `host` */
  FH_TRANSFER_WRITE, /* from `host` */
  FH_TRANSFER_CLEAR
} fh_transfer_kind;

/* What is to be done with a range of the state, wherever that lies. The range is not empty. */
typedef struct fh_transfer {
  fh_transfer_kind kind;
  int64_t offset;
  int64_t bytes;
  int64_t source;
  void* host;
} fh_transfer;

/* A model with the memory to call it. After fh_context_init a context owns nothing; context.h gives it
 * threads or a GPU of its own. */
typedef struct fh_context {
  const fh_model* model;
  fh_memory memory;
  fh_team* team;
  int64_t instruction_set;        /* as fh_choose_instruction_set has it */
  struct fh_runner* runner;       /* set by fh_device_attach */
  const fh_pool* pool;            /* may be set after fh_context_init, with scratch for its threads */
  const struct fh_gpu_calls* gpu; /* set by fh_context_open */
} fh_context;

/* Checks the model and the memory, and calls fh_start_state. With a null `team`, calls run on the calling
 * thread alone. */
fh_status fh_context_init(fh_context* context, const fh_model* model, const fh_memory* memory, fh_team* team,
                          fh_message* message);

/* Makes a state of zeros the initial state, by copying the trained parameters from the weights. To reset a
 * context, zero its state and call this again. Does nothing in a context with no weights, or of a model for a
 * GPU. */
void fh_start_state(const fh_context* context);

/* Runs an entry or a packer. A call that fails, but for FH_DEVICE_FAILED, has changed neither the state nor
 * the outputs. The code runs with denormals flushed to zero; the caller's floating-point flags are left as
 * they were. */
fh_status fh_call(const fh_context* context, const fh_entry* entry, const int64_t* sizes,
                  const void* const* inputs, void* const* outputs, fh_message* message);

#ifdef __cplusplus
}
#endif

#endif
