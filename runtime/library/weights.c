/* Swaps weights under running calls, in the style of read-copy-update (RCU). There are two slots with a
 * reference count each, and one slot is current. For example, while a call runs on slot 0, a load fills
 * slot 1 and makes it current. Later calls use slot 1, and the next load waits for that first call before
 * it reuses slot 0.
 *
 * A call adds itself to the current slot's count, and then checks that the slot is still current; if not,
 * it leaves and tries again. These steps are sequentially consistent, so either the load sees the call's
 * count, or the call sees that the slot is not current. Only loads ever wait. */
#include "runtime/library/internal.h"

#include <time.h>

/* What an fhlib_weights holds. */
typedef struct __attribute__((may_alias)) shared {
  fh_weight_slot slots[2];
  atomic_uint current;
  atomic_uint is_changing; /* This lock lets one load run at a time. */
  atomic_int attached;
  uint64_t loads;
} shared;
_Static_assert(sizeof(shared) <= sizeof(fhlib_weights), "the caller's struct has room");

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 50 * 1000}, NULL); }

/* Detects a struct that the caller did not zero, whose lock would otherwise seem to be held for ever. */
static bool is_sound(const shared* self) {
  return self != NULL && atomic_load(&self->current) <= 1 && atomic_load(&self->is_changing) <= 1;
}

static fhlib_status unsound(fhlib_message* message) {
  return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the weights are a null pointer, or did not start as zeros");
}

static bool begin_change(shared* self, bool waits) {
  while (atomic_exchange(&self->is_changing, 1) != 0) {
    if (!waits) return false;
    pause_briefly();
  }
  return true;
}

static void end_change(shared* self) { atomic_store(&self->is_changing, 0); }

static void release(fh_weight_set* set) {
  if (set->device != NULL) fh_compiled_library.gpu->close(set->device);
  fh_packed_close(&set->packed);
  *set = (fh_weight_set){0};
}

static bool empty_old_slot(shared* self, bool waits) {
  fh_weight_slot* old = &self->slots[1 - atomic_load(&self->current)];
  while (atomic_load(&old->users) > 0) {
    if (!waits) return false;
    pause_briefly();
  }
  release(&old->set);
  return true;
}

static void publish(shared* self, const fh_weight_set* set) {
  empty_old_slot(self, true);
  const unsigned next = 1 - atomic_load(&self->current);
  self->slots[next].set = *set;
  atomic_store(&self->current, next);
}

/* Takes ownership of `packed`, even if it fails. */
static fhlib_status load(fhlib_weights* weights, fh_packed packed, fhlib_message* message) {
  shared* self = (shared*)weights;
  fh_weight_set set = {.packed = packed};
  if (!is_sound(self)) {
    release(&set);
    return unsound(message);
  }
  const fh_gpu_calls* gpu = fh_compiled_library.gpu;
  fhlib_status status = FHLIB_OK;
  begin_change(self, true);
  set.number = ++self->loads;
  if (atomic_load(&self->attached) > 0)
    status =
        FH_FAIL(message, FHLIB_UNSUPPORTED, "a GPU's weights cannot be swapped while they have contexts");
  else if (gpu != NULL)
    status = (fhlib_status)gpu->open(&fh_compiled_model, packed.weights, &set.device, FH_CORE(message));
  if (status == FHLIB_OK)
    publish(self, &set);
  else
    release(&set);
  end_change(self);
  return status;
}

fhlib_status fhlib_weights_load_file(fhlib_weights* weights, const char* path, fhlib_message* message) {
  if (path == NULL) return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the path is a null pointer");
  fh_packed packed;
  const fh_status status = fh_packed_open(&fh_compiled_model, path, "library", &packed, FH_CORE(message));
  return status != FH_OK ? (fhlib_status)status : load(weights, packed, message);
}

fhlib_status fhlib_weights_load_memory(fhlib_weights* weights, const void* bytes, size_t size,
                                       fhlib_message* message) {
  if (bytes == NULL || (uintptr_t)bytes % FH_ALIGNMENT != 0)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT,
                   "the memory of the weights is null or not aligned to %d bytes", FH_ALIGNMENT);
  fh_packed packed;
  const fh_status status = fh_packed_parse(&fh_compiled_model, (fh_bytes){bytes, size}, "the memory",
                                           "library", &packed, FH_CORE(message));
  return status != FH_OK ? (fhlib_status)status : load(weights, packed, message);
}

fhlib_status fhlib_weights_load_embedded(fhlib_weights* weights, fhlib_message* message) {
  const fh_library* library = &fh_compiled_library;
  if (library->embedded_weights == NULL && fh_compiled_model.weight_bytes > 0)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT,
                   "this library has no weights of its own; load a file, or build it with --embed-weights");
  return load(weights, (fh_packed){library->embedded_weights, library->embedded_records}, message);
}

fhlib_status fh_default_weights(fhlib_weights** weights, fhlib_message* message) {
  static fhlib_weights embedded;
  static atomic_bool is_loaded;
  *weights = &embedded;
  if (atomic_load(&is_loaded)) return FHLIB_OK;
  /* Threads that arrive here together may each load the weights. On a GPU a later load is refused once a
   * context is attached, which is harmless because the weights are loaded by then. */
  const fhlib_status status = fhlib_weights_load_embedded(&embedded, message);
  if (status != FHLIB_OK && atomic_load(&((shared*)&embedded)->attached) == 0) return status;
  atomic_store(&is_loaded, true);
  return FHLIB_OK;
}

int fhlib_weights_release_old(fhlib_weights* weights, int wait) {
  shared* self = (shared*)weights;
  if (!is_sound(self)) return 1;
  if (!begin_change(self, wait != 0)) return 0;
  const bool is_free = empty_old_slot(self, wait != 0);
  end_change(self);
  return is_free;
}

void fhlib_weights_close(fhlib_weights* weights) {
  shared* self = (shared*)weights;
  if (!is_sound(self)) return;
  begin_change(self, true);
  if (atomic_load(&self->attached) == 0) {
    publish(self, &(fh_weight_set){0});
    empty_old_slot(self, true);
  }
  end_change(self);
}

fhlib_status fh_hold(fhlib_weights* weights, fh_weight_slot** slot, fhlib_message* message) {
  shared* self = (shared*)weights;
  if (!is_sound(self)) return unsound(message);
  for (;;) {
    const unsigned seen = atomic_load(&self->current);
    *slot = &self->slots[seen];
    atomic_fetch_add(&(*slot)->users, 1);
    if (atomic_load(&self->current) == seen) break;
    fh_let_go(*slot);
  }
  if ((*slot)->set.number != 0) return FHLIB_OK;
  fh_let_go(*slot);
  return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "no weights are loaded");
}

void fh_let_go(fh_weight_slot* slot) { atomic_fetch_sub(&slot->users, 1); }

void fh_count_attached(fhlib_weights* weights, int change) {
  shared* self = (shared*)weights;
  if (!is_sound(self)) return;
  begin_change(self, true);
  atomic_fetch_add(&self->attached, change);
  end_change(self);
}
