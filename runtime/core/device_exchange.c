/* Moves a call's sizes and inputs to the device, and its outputs back, through a staging buffer in pinned
 * host memory (the mirror). A CUDA graph holds their addresses, so each has a slot that stays in place
 * until a call needs more room. For example, the sizes and two small inputs lie in adjacent slots, and go
 * up in one copy. */
#include "runtime/core/device_internal.h"

#include <string.h>

enum {
  SLOT_ALIGNMENT = 256,
  MAX_MIRROR_BYTES = 64 << 20, /* pinned memory is scarce */
  MAX_BRIDGED_BYTES = 16 << 10 /* sending this much slack costs less than another copy */
};

static int64_t slot_count(const fh_entry* entry) { return 1 + entry->input_count + entry->output_count; }

/* A slot grows by at least half, so that a rising size moves the slots only a few times. Each slot keeps
 * some unused bytes at its end, so that the simulator of tests/ptxsim can detect an overrun. */
static int64_t lay_out(fh_slot* slots, int64_t count) {
  int64_t end = 0;
  for (fh_slot* slot = slots; slot < slots + count; ++slot) {
    const int64_t grown = slot->capacity + slot->capacity / 2;
    if (slot->used >= slot->capacity)
      slot->capacity = ((slot->used > grown ? slot->used : grown) / SLOT_ALIGNMENT + 1) * SLOT_ALIGNMENT;
    slot->offset = end;
    end += slot->capacity;
  }
  return end;
}

bool fh_fit_exchange(fh_attempt* attempt, const fh_device_context* self, fh_exchange* exchange,
                     const fh_entry* entry) {
  const int64_t count = slot_count(entry);
  if (exchange->slots == NULL) exchange->slots = fh_allocate_zeros(attempt, count, sizeof(fh_slot));
  if (exchange->slots == NULL || attempt->status != FH_OK) return false;

  exchange->slots[0].used = entry->size_count > 0 ? self->used_sizes * (int64_t)sizeof(int64_t) : 0;
  for (int64_t i = 0; i < entry->input_count; ++i)
    fh_input_slots(exchange)[i].used = fh_tensor_bytes(&entry->inputs[i], self->sizes);
  for (int64_t i = 0; i < entry->output_count; ++i)
    fh_output_slots(exchange, entry)[i].used = fh_tensor_bytes(&entry->outputs[i], self->sizes);
  bool fits = true;
  for (int64_t i = 0; i < count; ++i) fits = fits && exchange->slots[i].used < exchange->slots[i].capacity;
  if (fits) return false;

  fh_empty_exchange(attempt, exchange);
  exchange->bytes = lay_out(exchange->slots, count);
  exchange->address = fh_allocate(attempt, exchange->bytes, "the inputs and outputs");
  void* mirror = NULL;
  if (exchange->bytes <= MAX_MIRROR_BYTES) FH_TRY(attempt, cuMemAllocHost_v2, &mirror, exchange->bytes);
  if (attempt->status == FH_OK)
    exchange->mirror = mirror;
  else /* a smaller call may still find room */
    memset(exchange->slots, 0, count * sizeof(fh_slot));
  return true;
}

void fh_empty_exchange(fh_attempt* attempt, fh_exchange* exchange) {
  fh_release(attempt, exchange->address);
  if (exchange->mirror != NULL) FH_FINALLY(attempt, cuMemFreeHost, exchange->mirror);
  *exchange = (fh_exchange){.slots = exchange->slots};
}

static void upload(fh_attempt* attempt, const fh_device_context* self, fh_address to, const void* from,
                   int64_t bytes) {
  if (bytes > 0) FH_TRY(attempt, cuMemcpyHtoDAsync_v2, to, from, bytes, self->stream);
}

static void declare_slack(fh_attempt* attempt, const fh_device_context* self, const fh_exchange* exchange,
                          const fh_entry* entry) {
  for (const fh_slot* slot = exchange->slots; slot < fh_output_slots(exchange, entry); ++slot)
    fh_declare(attempt, exchange->address + slot->offset + slot->used, slot->capacity - slot->used,
               self->stream);
}

void fh_send_inputs(fh_attempt* attempt, const fh_device_context* self, const fh_exchange* exchange,
                    const fh_entry* entry, const void* const* inputs) {
  /* The simulator is told to forget the last call's data, so that it reports a read of stale bytes. */
  fh_retire(attempt, exchange->address, exchange->bytes, self->stream);
  for (const fh_slot* slot = exchange->slots; slot < exchange->slots + slot_count(entry); ++slot)
    fh_declare(attempt, exchange->address + slot->offset, slot->used, self->stream);
  declare_slack(attempt, self, exchange, entry);

  int64_t begin = 0, end = 0; /* This range of the mirror has been filled and not yet uploaded. */
  for (int64_t i = 0; i <= entry->input_count; ++i) {
    const fh_slot* slot = &exchange->slots[i];
    if (slot->used == 0) continue;
    const void* data = i == 0 ? self->sizes : inputs[i - 1];
    if (exchange->mirror == NULL) {
      upload(attempt, self, exchange->address + slot->offset, data, slot->used);
      continue;
    }
    if (begin == end || slot->offset - end > MAX_BRIDGED_BYTES) {
      upload(attempt, self, exchange->address + begin, exchange->mirror + begin, end - begin);
      begin = slot->offset;
    }
    memcpy(exchange->mirror + slot->offset, data, slot->used);
    end = slot->offset + slot->used;
  }
  if (begin < end) upload(attempt, self, exchange->address + begin, exchange->mirror + begin, end - begin);
  declare_slack(attempt, self, exchange, entry);
}

void fh_fetch_outputs(fh_attempt* attempt, const fh_device_context* self, const fh_exchange* exchange,
                      const fh_entry* entry, void* const* outputs) {
  const fh_slot* slots = fh_output_slots(exchange, entry);
  char* mirror = exchange->mirror;
  for (int64_t i = 0; i < entry->output_count; ++i)
    if (slots[i].used > 0)
      FH_TRY(attempt, cuMemcpyDtoHAsync_v2, mirror != NULL ? mirror + slots[i].offset : outputs[i],
             exchange->address + slots[i].offset, slots[i].used, self->stream);
  FH_FINALLY(attempt, cuStreamSynchronize, self->stream);
  for (int64_t i = 0; attempt->status == FH_OK && mirror != NULL && i < entry->output_count; ++i)
    if (slots[i].used > 0) memcpy(outputs[i], mirror + slots[i].offset, slots[i].used);
}
