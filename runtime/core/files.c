/* Replaces files by atomic rename. To write out.fhw, the bytes go to a new file in the same folder, which
 * is synced and then renamed over out.fhw; last, the folder is synced. So a crash leaves either the old
 * file or the new one. */
#include "runtime/core/files.h"

#include "runtime/core/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(FH_PATH_BYTES >= PATH_MAX, "realpath writes this much");

enum { LONGEST_NAME = 120, DEFAULT_MODE = 0666 /* less the umask */ };

const char* fh_short_path(const char* path) {
  const size_t length = strlen(path);
  if (length <= LONGEST_NAME) return path;
  const char* end = path + length - LONGEST_NAME;
  while ((*end & 0xC0) == 0x80) ++end;
  return end;
}

fh_status fh_file_error(fh_message* message, const char* verb, const char* path, int error) {
  return fh_fail(message, FH_FILE_ERROR, "cannot %s %s: %s", verb, fh_short_path(path),
                 error == ESPIPE ? "it is not a regular file" : strerror(error));
}

static int irregular(const struct stat* facts) {
  if (S_ISREG(facts->st_mode)) return 0;
  return S_ISDIR(facts->st_mode) ? EISDIR : ESPIPE;
}

int fh_map_file(const char* path, fh_bytes* contents) {
  *contents = (fh_bytes){NULL, 0};
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return errno;
  struct stat facts = {0};
  int error = fstat(file, &facts) != 0 ? errno : irregular(&facts);
  if (error == 0 && facts.st_size > 0) {
    const void* mapping = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (mapping == MAP_FAILED)
      error = errno;
    else
      *contents = (fh_bytes){mapping, facts.st_size};
  }
  close(file);
  return error;
}

void fh_unmap_file(fh_bytes contents) {
  if (contents.size > 0) munmap((void*)contents.data, contents.size);
}

void fh_reserve_standard_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream)
    if (fcntl(stream, F_GETFD) < 0) (void)open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
}

static bool succeeded(fh_draft* draft, bool has_succeeded) {
  if (!has_succeeded && draft->error == 0) draft->error = errno;
  return has_succeeded;
}

void fh_folder_of(const char* path, char* folder) {
  const char* slash = strrchr(path, '/');
  snprintf(folder, FH_PATH_BYTES, "%.*s.", slash != NULL ? (int)(slash + 1 - path) : 0, path);
}

/* Gives the draft a free name beside its target: by linking `unnamed` there, or else by creating the file. */
static void name_draft(fh_draft* draft, const char* unnamed) {
  fh_folder_of(draft->target, draft->temporary);
  const size_t length = strlen(draft->temporary);
  for (int attempt = 0;; ++attempt) {
    snprintf(draft->temporary + length, FH_PATH_BYTES - length, "fh-%d-%d.tmp", (int)getpid(), attempt);
    if (unnamed == NULL)
      draft->file = open(draft->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, DEFAULT_MODE);
    if (unnamed == NULL ? draft->file >= 0
                        : linkat(AT_FDCWD, unnamed, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW) == 0)
      return;
    if (!succeeded(draft, errno == EEXIST)) break;
  }
  draft->temporary[0] = '\0';
}

static void create_draft(fh_draft* draft) {
  /* O_TMPFILE is preferred, because a file with no name leaves nothing behind if the process is killed.
   * Giving it a name later needs /proc. */
  char folder[FH_PATH_BYTES];
  fh_folder_of(draft->target, folder);
  if (access("/proc/self/fd", X_OK) == 0)
    draft->file = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFAULT_MODE);
  if (draft->file < 0) name_draft(draft, NULL);

  /* The draft must not keep the descriptor 0, 1 or 2. An application may have closed a standard stream and
   * still print to it, which would corrupt the file. */
  if (draft->file < 0 || draft->file > STDERR_FILENO) return;
  const int low = draft->file;
  draft->file = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  succeeded(draft, draft->file >= 0);
  close(low);
}

/* Makes `path` the name that a dangling symbolic link leads to, which realpath cannot tell. */
static bool follow_links(char* path) {
  for (int links = 0; links < 40; ++links) {
    char target[FH_PATH_BYTES];
    const ssize_t length = readlink(path, target, sizeof target - 1);
    if (length < 0) return true;
    const char* slash = strrchr(path, '/');
    const size_t kept = target[0] == '/' || slash == NULL ? 0 : slash + 1 - path;
    errno = ENAMETOOLONG;
    if (kept + length > FH_PATH_BYTES - 64) return false;
    snprintf(path + kept, FH_PATH_BYTES - kept, "%.*s", (int)length, target);
  }
  errno = ELOOP;
  return false;
}

void fh_draft_open(fh_draft* draft, const char* path, bool takes_streams) {
  draft->file = -1;
  draft->target[0] = draft->temporary[0] = '\0';
  struct stat old;
  const bool exists = stat(path, &old) == 0;
  draft->error = exists ? irregular(&old) : 0;
  if (draft->error == ESPIPE && takes_streams) {
    draft->file = open(path, O_WRONLY | O_CLOEXEC);
    draft->error = draft->file < 0 ? errno : 0;
    return;
  }
  /* The margin is for the temporary name. */
  if (strlen(path) > FH_PATH_BYTES - 64) draft->error = ENAMETOOLONG;
  if (*path == '\0') draft->error = ENOENT;
  if (draft->error != 0) return;

  snprintf(draft->target, FH_PATH_BYTES, "%s", path);
  if (succeeded(draft, exists ? realpath(path, draft->target) != NULL : follow_links(draft->target)))
    create_draft(draft);
  if (exists && draft->error == 0) fchmod(draft->file, old.st_mode & ACCESSPERMS);
}

/* A negative offset appends. */
static void write_all(fh_draft* draft, off_t offset, const char* bytes, size_t size) {
  for (size_t done = 0; draft->error == 0 && done < size;) {
    const ssize_t written = offset < 0 ? write(draft->file, bytes + done, size - done)
                                       : pwrite(draft->file, bytes + done, size - done, offset + (off_t)done);
    if (written >= 0)
      done += written;
    else if (errno != EINTR)
      draft->error = errno;
  }
}

void fh_draft_append(fh_draft* draft, const void* bytes, size_t size) { write_all(draft, -1, bytes, size); }

void fh_draft_write_at(fh_draft* draft, uint64_t offset, const void* bytes, size_t size) {
  write_all(draft, (off_t)offset, bytes, size);
  /* Starting the write-back of large pieces now shortens the fsync in fh_draft_commit. */
  if (draft->error == 0 && size >= (size_t)1 << 20)
    sync_file_range(draft->file, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
}

int fh_sync_name(const char* path) {
  char folder[FH_PATH_BYTES];
  fh_folder_of(path, folder);
  const int file = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int error = file < 0 || fsync(file) != 0 ? errno : 0;
  if (file >= 0) close(file);
  /* These two errors are ignored, because a folder may be writable but not readable, and some file systems
   * cannot sync one. */
  return error == EACCES || error == EINVAL ? 0 : error;
}

void fh_draft_commit(fh_draft* draft) {
  /* Without this sync a power cut could leave the new name on a file of zeros. */
  if (draft->error != 0 || draft->target[0] == '\0' || !succeeded(draft, fsync(draft->file) == 0)) return;
  if (draft->temporary[0] == '\0') {
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", draft->file);
    name_draft(draft, unnamed);
  }
  if (draft->error != 0 || !succeeded(draft, rename(draft->temporary, draft->target) == 0)) return;
  draft->temporary[0] = '\0';
  draft->error = fh_sync_name(draft->target);
}

void fh_draft_close(fh_draft* draft) {
  if (draft->temporary[0] != '\0') unlink(draft->temporary);
  if (draft->file >= 0) close(draft->file);
  draft->temporary[0] = '\0';
  draft->file = -1;
}
