/* How the harness and its server under qemu number what can be called. */
#ifndef FH_TESTS_SUPPORT_HARNESS_NUMBERED_ENTRIES_H
#define FH_TESTS_SUPPORT_HARNESS_NUMBERED_ENTRIES_H

#include "runtime/core/model.h"

static inline int64_t numbered_entry_count(const fh_model* model) {
  return model->entry_count + model->parameter_count + (model->folding ? model->folding->fold_count : 0);
}

/* The entries come first, then the packer of each parameter, which may be null, and then those of the folds.
 */
static inline const fh_entry* numbered_entry(const fh_model* model, int64_t number) {
  if (number < model->entry_count) return &model->entries[number];
  number -= model->entry_count;
  return number < model->parameter_count ? model->parameters[number].packer
                                         : model->folding->folds[number - model->parameter_count].packer;
}

#endif
