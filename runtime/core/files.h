/* How programs, libraries and fhc itself map a file, and how they replace one. Nothing here allocates. */
#ifndef FH_RUNTIME_CORE_FILES_H
#define FH_RUNTIME_CORE_FILES_H

#include "runtime/core/pairs.h"
#include "runtime/core/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { FH_PATH_BYTES = 4096 };

/* Gives only the end of a long path, so that a message still has room for the cause. */
const char* fh_short_path(const char* path);
/* Writes "cannot VERB PATH: REASON" for an errno, and gives FH_FILE_ERROR. */
fh_status fh_file_error(fh_message* message, const char* verb, const char* path, int error);

/* Maps a whole regular file for reading. Gives 0 or an errno, which is ESPIPE for a pipe or a device. */
int fh_map_file(const char* path, fh_bytes* contents);
void fh_unmap_file(fh_bytes contents);

/* Opens /dev/null in place of a closed stdin, stdout or stderr. Otherwise the next file to be opened would
 * get that number, and with it the messages. Reading such a stdin and writing such a stdout still fail. */
void fh_reserve_standard_streams(void);

/* A file that appears whole, at fh_draft_commit, or not at all; until then an older file of that name stays.
 * A symbolic link is followed. After an error every function does nothing, so one check at the end will do.
 */
typedef struct fh_draft {
  int file;
  int error;                     /* the first errno, or 0 */
  char target[FH_PATH_BYTES];    /* empty if `file` is a pipe or a device, which is written directly */
  char temporary[FH_PATH_BYTES]; /* empty while the new file has no name */
} fh_draft;

/* Without `takes_streams`, a pipe or a device is the error ESPIPE. */
void fh_draft_open(fh_draft* draft, const char* path, bool takes_streams);
void fh_draft_append(fh_draft* draft, const void* bytes, size_t size);
/* Gaps read as zeros. It does not move the place where fh_draft_append writes, and fails on a pipe. */
void fh_draft_write_at(fh_draft* draft, uint64_t offset, const void* bytes, size_t size);
/* Once this has succeeded, the file survives a power cut. */
void fh_draft_commit(fh_draft* draft);
/* Must follow fh_draft_open, whatever happened. It removes a draft that was not committed. */
void fh_draft_close(fh_draft* draft);

/* Puts the folder that holds `path`, and so the name `path` itself, on the disk. Gives 0 or an errno. */
int fh_sync_name(const char* path);

#ifdef __cplusplus
}
#endif

#endif
