/* Saves what has been trained. */
#include "runtime/library/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file beside its final place. After an error, writes do nothing. */
typedef struct draft {
  int file;
  int error;
} draft;

static void write_at(draft* self, uint64_t offset, const void* bytes, size_t size) {
  for (size_t done = 0; self->error == 0 && done < size;) {
    const ssize_t written =
        pwrite(self->file, (const char*)bytes + done, size - done, (off_t)(offset + done));
    if (written >= 0)
      done += written;
    else if (errno != EINTR)
      self->error = errno;
  }
}

static void write_weights(draft* self, const fh_weight_set* set, const char* state) {
  const fh_model* model = &fh_compiled_model;
  const fh_packed_head head = fh_packed_head_for(model, set->record_bytes);
  write_at(self, 0, &head, sizeof head);
  write_at(self, sizeof head, set->records, set->record_bytes);
  write_at(self, head.weights_offset, set->weights, head.weight_bytes);
  for (int64_t i = 0; i < model->variable_count; ++i) {
    const fh_variable* variable = &model->variables[i];
    if (variable->initial >= 0)
      write_at(self, head.weights_offset + variable->initial, state + variable->offset,
               fh_tensor_bytes(&variable->tensor, NULL));
  }
}

static void write_checkpoint(draft* self, const fh_weight_set* set, const char* state) {
  const fh_library* library = &fh_compiled_library;
  uint64_t end = library->checkpoint_head_bytes;
  write_at(self, 0, library->checkpoint_head, end);
  for (int64_t i = 0; i < library->piece_count; ++i) {
    const fh_piece* piece = &library->pieces[i];
    write_at(self, end, (piece->is_trained ? state : set->weights) + piece->offset, piece->bytes);
    end += piece->bytes;
  }
}

typedef void writer(draft* self, const fh_weight_set* set, const char* state);

/* Gives an errno. A link is followed, and only a regular file is replaced. */
static int replace(const char* path, writer* fill, const fhlib_context* context) {
  char resolved[PATH_MAX];
  struct stat old;
  const bool exists = realpath(path, resolved) != NULL && stat(resolved, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return S_ISDIR(old.st_mode) ? EISDIR : ESPIPE;
  if (exists) path = resolved;

  char temporary[PATH_MAX + 32];
  draft self = {.file = -1};
  for (int attempt = 0; self.file < 0; ++attempt) {
    snprintf(temporary, sizeof temporary, "%s.%d-%d", path, (int)getpid(), attempt);
    self.file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (self.file < 0 && errno != EEXIST) return errno;
  }
  if (exists) fchmod(self.file, old.st_mode & 0777);
  fill(&self, &context->held->set, context->core.memory.state);
  if (self.error == 0 && fsync(self.file) != 0) self.error = errno;
  if (close(self.file) != 0 && self.error == 0) self.error = errno;
  if (self.error == 0 && rename(temporary, path) != 0) self.error = errno;
  if (self.error != 0) unlink(temporary);
  return self.error;
}

static fhlib_status save(fhlib_context* context, const char* path, writer* fill, fhlib_message* message) {
  if (fh_compiled_library.piece_count == 0)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the model trains no parameter, so there is nothing to save");
  if (path == NULL) return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the path is a null pointer");
  fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  status = fh_fetch_state(context, message);
  const int error = status == FHLIB_OK ? replace(path, fill, context) : 0;
  return fh_end(context, error != 0 ? fh_file_error(message, "write", path, error) : status);
}

fhlib_status fhlib_save_weights(fhlib_context* context, const char* path, fhlib_message* message) {
  return save(context, path, write_weights, message);
}

fhlib_status fhlib_save_checkpoint(fhlib_context* context, const char* path, fhlib_message* message) {
  return save(context, path, write_checkpoint, message);
}
