/* Migrates packed weights that lack a model's folds, such as those of a release that folded nothing. */
#include "runtime/core/files.h"
#include "runtime/core/internal.h"

#include <sys/mman.h>

static int64_t aligned(int64_t bytes) { return (bytes + FH_ALIGNMENT - 1) / FH_ALIGNMENT * FH_ALIGNMENT; }

/* The memory comes straight from the system, since a library may have no allocator. */
static char* map_zeros(int64_t bytes) {
  void* pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : NULL;
}

static bool run_fold(const fh_model* model, const fh_fold* fold, const char* unfolded, char* weights) {
  const fh_entry* packer = fold->packer;
  const int64_t scratch_at = aligned(packer->arena_bytes);
  const int64_t inputs_at = scratch_at + fh_scratch_bytes(model, 1);
  const int64_t bytes = inputs_at + packer->input_count * (int64_t)sizeof(void*);
  char* memory = map_zeros(bytes);
  if (memory == NULL) return false;

  const void** inputs = (const void**)(memory + inputs_at);
  for (int64_t i = 0; i < packer->input_count; ++i) inputs[i] = unfolded + fold->sources[i].unfolded_offset;
  void* const outputs[] = {weights + fold->offset};
  const fh_frame frame = {.inputs = inputs, .outputs = outputs, .arena = memory};
  fh_team_run(NULL, packer, &frame, memory + scratch_at, 0);
  munmap(memory, bytes);
  return true;
}

fh_status fh_fold_weights(const fh_model* model, const char* unfolded, fh_bytes* weights,
                          fh_message* message) {
  const fh_status status = fh_check_model(model, message);
  if (status != FH_OK) return status;
  const fh_folding* folding = model->folding;
  char* folded = map_zeros(model->weight_bytes);
  bool has_memory = folded != NULL;
  for (int64_t i = 0; has_memory && i < folding->run_count; ++i)
    memcpy(folded + folding->runs[i].to, unfolded + folding->runs[i].from, folding->runs[i].bytes);
  for (int64_t i = 0; has_memory && i < folding->fold_count; ++i)
    has_memory = run_fold(model, &folding->folds[i], unfolded, folded);

  const fh_bytes mapping = {folded, folded != NULL ? model->weight_bytes : 0};
  if (has_memory) {
    *weights = mapping;
    return FH_OK;
  }
  fh_unmap_file(mapping);
  return fh_fail(message, FH_NO_RESOURCES, "there is no memory to fold the weights in");
}
