/* What the files of the core share with each other and with their tests. */
#ifndef FH_RUNTIME_CORE_INTERNAL_H
#define FH_RUNTIME_CORE_INTERNAL_H

#include "runtime/core/pairs.h"
#include "runtime/core/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fills the message and returns `status`. */
__attribute__((format(printf, 3, 4))) fh_status fh_fail(fh_message* message, fh_status status,
                                                        const char* format, ...);

int64_t fh_element_count(const fh_tensor* tensor, const int64_t* sizes);
int64_t fh_element_bytes(int64_t dtype);
int64_t fh_tensor_bytes(const fh_tensor* tensor, const int64_t* sizes);

/* Runs checked calls on a device. fh_call reaches it by a pointer, so that a caller of models for the CPU
 * links none of its code. */
typedef struct fh_runner {
  fh_status (*run)(struct fh_runner* self, const fh_entry* entry, const fh_frame* frame, fh_message* message);
} fh_runner;

/* Writes the folder that holds `path`, ending in a dot, to `folder`, which has room for FH_PATH_BYTES. */
void fh_folder_of(const char* path, char* folder);

fh_status fh_check_cpu_features(const char* features, fh_message* message);

fh_status fh_check_call(const fh_model* model, const fh_entry* entry, const fh_frame* frame,
                        fh_message* message);

/* Refuses a call that would write memory which it also reads or writes as another buffer. */
fh_status fh_check_apart(const fh_model* model, const fh_entry* entry, const fh_frame* frame,
                         const void* scratch, int64_t scratch_bytes, fh_message* message);

/* Computes the model's weights from unfolded ones, in a new mapping that fh_unmap_file releases. */
fh_status fh_fold_weights(const fh_model* model, const char* unfolded, fh_bytes* weights,
                          fh_message* message);

/* A null team has one thread. */
int fh_team_size(const fh_team* team);

/* Worker i's scratch begins at i * scratch_stride. A null team is the calling thread alone. */
void fh_team_run(fh_team* team, const fh_entry* entry, const fh_frame* frame, char* scratch,
                 int64_t scratch_stride);
void fh_pool_run(const fh_pool* pool, const fh_entry* entry, const fh_frame* frame, char* scratch,
                 int64_t scratch_stride);

/* How many threads can run at once, counting hyperthreads or only cores. `root` goes before /proc and
 * /sys: it is empty but in tests. */
int fh_usable_cpus(const char* root);
int fh_usable_cores(const char* root);
/* An upper bound on the bytes that this process can keep: the machine's memory or its cgroup's limit,
 * whichever is less, plus all the swap space. It is INT64_MAX if the system does not tell. */
int64_t fh_usable_memory(const char* root);

#ifdef __cplusplus
}
#endif

#endif
