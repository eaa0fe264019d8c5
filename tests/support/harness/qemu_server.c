/* Runs under qemu, and makes the calls that qemu.cpp sends to a model in a shared library.
 *
 * A request is the entry's number, the thread count, and then the buffers: sizes, weights, state, inputs and
 * outputs, each after its length. The reply is the state and the outputs. Words have 8 bytes. */
#include "runtime/core/runtime.h"
#include "tests/support/harness/numbered_entries.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_BUFFERS = 4096, POISON = 0xFF };

/* Between two pages that fault. It lies against the second if the thread count is odd, or else the first. */
typedef struct guarded {
  char* pages;
  size_t page_bytes;
  char* data;
  size_t bytes;
} guarded;

static guarded buffers[MAX_BUFFERS];
static int buffer_count;
static int threads;

static guarded* allocate(size_t bytes, size_t alignment) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t room = (bytes + page) / page * page;
  char* pages = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer_count == MAX_BUFFERS || pages == MAP_FAILED ||
      mprotect(pages + page, room, PROT_READ | PROT_WRITE) != 0)
    errx(1, "no room for a buffer of %zu bytes", bytes);
  memset(pages + page, POISON, room);
  const size_t offset = threads % 2 == 1 ? (room - bytes) / alignment * alignment : 0;
  buffers[buffer_count] = (guarded){pages, room + 2 * page, pages + page + offset, bytes};
  return &buffers[buffer_count++];
}

/* The end of the input is the end of the work. */
static int64_t receive_word(void) {
  int64_t word = 0;
  if (fread(&word, sizeof word, 1, stdin) != 1) exit(0);
  return word;
}

static guarded* receive(size_t alignment) {
  guarded* buffer = allocate(receive_word(), alignment);
  if (fread(buffer->data, 1, buffer->bytes, stdin) != buffer->bytes) errx(1, "a request is cut short");
  return buffer;
}

static void send(const guarded* buffer) {
  if (fwrite(buffer->data, 1, buffer->bytes, stdout) != buffer->bytes) err(1, "cannot reply");
}

static void serve(const fh_model* model, const fh_entry* entry) {
  fh_message message;
  fh_team* team = NULL;
  fh_context context;
  const int64_t* sizes = (const int64_t*)receive(sizeof *sizes)->data;
  const guarded* weights = receive(FH_ALIGNMENT);
  const guarded* state = receive(FH_ALIGNMENT);
  /* With weights, a new context would start its state again. */
  const fh_memory memory = {NULL, state->data, allocate(model->arena_bytes, FH_ALIGNMENT)->data,
                            allocate(fh_scratch_bytes(model, threads), FH_ALIGNMENT)->data};
  if (fh_team_create(threads, &team, &message) != FH_OK ||
      fh_context_init(&context, model, &memory, team, &message) != FH_OK)
    errx(1, "%s", message.text);
  context.memory.weights = weights->data;

  static void* tensors[MAX_BUFFERS];
  const int first = buffer_count;
  for (int64_t i = 0; i < entry->input_count + entry->output_count; ++i) tensors[i] = receive(1)->data;
  if (fh_call(&context, entry, sizes, (const void* const*)tensors, tensors + entry->input_count, &message) !=
      FH_OK)
    errx(1, "%s", message.text);

  send(state);
  for (int64_t i = first + entry->input_count; i < buffer_count; ++i) send(&buffers[i]);
  if (fflush(stdout) != 0) err(1, "cannot reply");
  fh_team_destroy(team);
  for (; buffer_count > 0; --buffer_count)
    munmap(buffers[buffer_count - 1].pages, buffers[buffer_count - 1].page_bytes);
}

int main(int count, char** arguments) {
  if (count != 2) errx(2, "expected the library of a model");
  void* library = dlopen(arguments[1], RTLD_NOW);
  const fh_model* model = library != NULL ? dlsym(library, "fh_compiled_model") : NULL;
  if (model == NULL) errx(1, "%s", dlerror());
  for (;;) {
    const int64_t number = receive_word();
    threads = (int)receive_word();
    serve(model, numbered_entry(model, number));
  }
}
