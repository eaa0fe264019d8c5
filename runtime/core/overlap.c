/* Kernels assume that no two buffers of a call alias, unless both are only read. */
#include "runtime/core/internal.h"

typedef struct region {
  const char* name;
  const void* begin;
  int64_t bytes;
} region;

static bool overlap(region a, region b) {
  const uintptr_t first = (uintptr_t)a.begin, second = (uintptr_t)b.begin;
  if (first == 0 || second == 0 || a.bytes == 0 || b.bytes == 0) return false;
  return second - first < (uintptr_t)a.bytes || first - second < (uintptr_t)b.bytes;
}

/* The inputs are numbered first, and then the outputs. */
static const void* address_of(const fh_entry* entry, const fh_frame* frame, int64_t number) {
  return number < entry->input_count ? frame->inputs[number] : frame->outputs[number - entry->input_count];
}

static region argument(const fh_entry* entry, const fh_frame* frame, int64_t number) {
  const fh_tensor* tensor =
      number < entry->input_count ? &entry->inputs[number] : &entry->outputs[number - entry->input_count];
  return (region){tensor->name, address_of(entry, frame, number), fh_tensor_bytes(tensor, frame->sizes)};
}

static const char* role_of(const fh_entry* entry, int64_t number) {
  return number < entry->input_count ? "input" : "output";
}

/* If two buffers overlap, one begins inside the other. So this looks only for buffers that begin inside
 * `own`, which avoids computing the sizes of all the others; an entry may have hundreds. */
static fh_status check_others(const fh_entry* entry, const fh_frame* frame, int64_t number, region own,
                              fh_message* message) {
  const int64_t first = number < entry->input_count ? entry->input_count : 0;
  for (int64_t other = first; other < entry->input_count + entry->output_count; ++other) {
    const uintptr_t distance = (uintptr_t)address_of(entry, frame, other) - (uintptr_t)own.begin;
    if (distance >= (uintptr_t)own.bytes || other == number || !overlap(own, argument(entry, frame, other)))
      continue;
    const int64_t earlier = other < number ? other : number, later = other + number - earlier;
    return fh_fail(message, FH_BAD_ARGUMENT, "output '%s' overlaps %s '%s'",
                   argument(entry, frame, later).name, role_of(entry, earlier),
                   argument(entry, frame, earlier).name);
  }
  return FH_OK;
}

fh_status fh_check_apart(const fh_model* model, const fh_entry* entry, const fh_frame* frame,
                         const void* scratch, int64_t scratch_bytes, fh_message* message) {
  /* The regions that a call may write come first. */
  const region parts[] = {{"arena", frame->arena, entry->arena_bytes},
                          {"scratch", scratch, scratch_bytes},
                          {"state", frame->state, model->state_bytes},
                          {"weights", frame->weights, model->weight_bytes}};
  const int all = sizeof parts / sizeof *parts, written = entry->writes_state ? 3 : 2;
  for (int i = 0; i < written; ++i)
    for (int j = i + 1; j < all; ++j)
      if (overlap(parts[i], parts[j]))
        return fh_fail(message, FH_BAD_ARGUMENT, "the context's %s overlaps its %s", parts[i].name,
                       parts[j].name);

  for (int64_t number = 0; number < entry->input_count + entry->output_count; ++number) {
    const region own = argument(entry, frame, number);
    for (int i = 0; i < (number < entry->input_count ? written : all); ++i)
      if (overlap(own, parts[i]))
        return fh_fail(message, FH_BAD_ARGUMENT, "%s '%s' overlaps the context's %s", role_of(entry, number),
                       own.name, parts[i].name);
    const fh_status status = check_others(entry, frame, number, own, message);
    if (status != FH_OK) return status;
  }
  return FH_OK;
}
