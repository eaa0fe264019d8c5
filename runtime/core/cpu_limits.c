/* How many threads are worth running: the affinity mask, the cgroup's quota and the physical cores. */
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

static int smaller(int a, int b) { return a < b ? a : b; }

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
static int own_quota(const char* folder) {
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
  if (quota <= 0 || period <= 0 || quota / period >= MAX_CPUS) return MAX_CPUS;
  return quota < period ? 1 : (int)((quota + period / 2) / period);
}

/* Gives the least quota of a cgroup and its ancestors, since all of them apply. In a container the group's
 * path may not exist, because the group itself is mounted at the root; walking up to the mount point finds
 * that too. */
static int inherited_quota(const char* root, const char* mount, const char* group) {
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s%s%s", root, mount, group) >= (int)sizeof folder) return MAX_CPUS;
  const char* below_mount = folder + strlen(root) + strlen(mount);
  int quota = own_quota(folder);
  for (char* slash; (slash = strrchr(below_mount, '/')) != NULL;) {
    *slash = '\0';
    quota = smaller(quota, own_quota(folder));
  }
  return quota;
}

static bool lists_cpu(char* controllers) {
  while (controllers != NULL)
    if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
  return false;
}

static int cgroup_quota(const char* root) {
  char text[8192];
  if (!read_text(root, "/proc/self/cgroup", text, sizeof text)) return MAX_CPUS;
  int quota = MAX_CPUS;
  for (char* lines = text; lines != NULL;) {
    /* ID:CONTROLLERS:PATH, where version 2 lists no controllers. */
    char* line = strsep(&lines, "\n");
    strsep(&line, ":");
    char* controllers = strsep(&line, ":");
    if (line == NULL) continue;
    if (*controllers == '\0')
      quota = smaller(quota, inherited_quota(root, "/sys/fs/cgroup", line));
    else if (lists_cpu(controllers))
      quota = smaller(quota, inherited_quota(root, "/sys/fs/cgroup/cpu", line));
  }
  return quota;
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
  return smaller(CPU_COUNT_S(sizeof counted, counted.sets), cgroup_quota(root));
}

int fh_usable_cpus(const char* root) { return usable(root, false); }

int fh_usable_cores(const char* root) { return usable(root, true); }

int fh_default_threads(void) { return smaller(fh_usable_cores(""), FH_MAX_THREADS); }
