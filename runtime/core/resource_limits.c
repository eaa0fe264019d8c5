/* Finds what the system lets this process use. The affinity mask, the cgroup's quota and the physical cores
 * limit the threads that are worth running. The machine and the cgroup limit the memory. */
#include "runtime/core/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

typedef struct cpu_mask {
  cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
} cpu_mask;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* Reads the start of the file `folder` + `name`. */
static bool read_text(const char* folder, const char* name, char* text, size_t capacity) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s%s", folder, name) >= (int)sizeof path) return false;
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const ssize_t count = read(file, text, capacity - 1);
  close(file);
  text[count > 0 ? count : 0] = '\0';
  return count > 0;
}

/* The quota of one cgroup of either version, to the nearest whole CPU. */
static int64_t own_quota(const char* folder) {
  char text[64];
  long long quota = 0; /* no limit is written "max" or "-1" */
  long long period = 0;
  if (read_text(folder, "/cpu.max", text, sizeof text)) {
    char* rest = NULL;
    quota = strtoll(text, &rest, 10);
    period = strtoll(rest, NULL, 10);
  } else if (read_text(folder, "/cpu.cfs_quota_us", text, sizeof text)) {
    quota = strtoll(text, NULL, 10);
    if (read_text(folder, "/cpu.cfs_period_us", text, sizeof text)) period = strtoll(text, NULL, 10);
  }
  if (quota <= 0 || period <= 0 || quota / period >= MAX_CPUS) return INT64_MAX;
  return quota < period ? 1 : (quota + period / 2) / period;
}

/* The memory limit of one cgroup of either version, in bytes. */
static int64_t own_memory(const char* folder) {
  char text[64];
  const bool is_written = read_text(folder, "/memory.max", text, sizeof text) ||
                          read_text(folder, "/memory.limit_in_bytes", text, sizeof text);
  const int64_t bytes = is_written ? strtoll(text, NULL, 10) : 0;
  return bytes > 0 ? bytes : INT64_MAX;
}

/* Reads a limit from the folder of one cgroup, and gives INT64_MAX if it sets none. */
typedef int64_t (*limit_reader)(const char* folder);

/* Gives the least limit of a cgroup and its ancestors, since all of them apply. In a container the group's
 * path may not exist, because the group itself is mounted at the root; walking up to the mount point finds
 * that too. */
static int64_t inherited_limit(const char* root, const char* hierarchy, const char* group,
                               limit_reader own_limit) {
  char folder[PATH_MAX];
  const int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, hierarchy, group);
  if (length >= (int)sizeof folder) return INT64_MAX;
  const char* below_mount = folder + length - strlen(group);
  int64_t limit = own_limit(folder);
  for (char* slash; (slash = strrchr(below_mount, '/')) != NULL;) {
    *slash = '\0';
    limit = smaller(limit, own_limit(folder));
  }
  return limit;
}

static bool lists(char* controllers, const char* wanted) {
  while (controllers != NULL)
    if (strcmp(strsep(&controllers, ","), wanted) == 0) return true;
  return false;
}

static int64_t cgroup_limit(const char* root, const char* controller, limit_reader own_limit) {
  char text[8192];
  if (!read_text(root, "/proc/self/cgroup", text, sizeof text)) return INT64_MAX;
  int64_t limit = INT64_MAX;
  for (char* lines = text; lines != NULL;) {
    /* A line is ID:CONTROLLERS:PATH, where version 2 lists no controllers. */
    char* line = strsep(&lines, "\n");
    strsep(&line, ":");
    char* controllers = strsep(&line, ":");
    if (line == NULL) continue;
    if (*controllers == '\0')
      limit = smaller(limit, inherited_limit(root, "", line, own_limit));
    else if (lists(controllers, controller))
      limit = smaller(limit, inherited_limit(root, controller, line, own_limit));
  }
  return limit;
}

/* Identifies a CPU's physical core by the number of the core's first hyperthread. */
static int core_of(const char* root, int cpu) {
  char name[80];
  char siblings[16];
  snprintf(name, sizeof name, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
  return read_text(root, name, siblings, sizeof siblings) ? (int)strtol(siblings, NULL, 10) : cpu;
}

static int usable(const char* root, bool whole_cores) {
  cpu_mask allowed;
  cpu_mask counted;
  if (sched_getaffinity(0, sizeof allowed, allowed.sets) != 0) return 1;
  CPU_ZERO_S(sizeof counted, counted.sets);
  for (int cpu = 0; cpu < MAX_CPUS; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof allowed, allowed.sets)) continue;
    const int unit = whole_cores ? core_of(root, cpu) : cpu;
    CPU_SET_S(unit, sizeof counted, counted.sets);
  }
  return (int)smaller(CPU_COUNT_S(sizeof counted, counted.sets), cgroup_limit(root, "cpu", own_quota));
}

int fh_usable_cpus(const char* root) { return usable(root, false); }

int fh_usable_cores(const char* root) { return usable(root, true); }

int fh_default_threads(void) { return (int)smaller(fh_usable_cores(""), FH_MAX_THREADS); }

/* Reads a line such as "MemTotal: 1024 kB", and gives 0 if there is none. */
static int64_t meminfo_bytes(const char* meminfo, const char* label) {
  const char* line = strstr(meminfo, label);
  return line != NULL ? 1024 * strtoll(line + strlen(label), NULL, 10) : 0;
}

int64_t fh_usable_memory(const char* root) {
  char text[8192];
  const int64_t installed =
      read_text(root, "/proc/meminfo", text, sizeof text) ? meminfo_bytes(text, "MemTotal:") : 0;
  if (installed <= 0) return INT64_MAX;
  return smaller(installed, cgroup_limit(root, "memory", own_memory)) + meminfo_bytes(text, "SwapTotal:");
}
