/* Run-time CPU feature detection. A feature counts only if the CPU has it and the operating system has
 * enabled it. */
#include "runtime/core/internal.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum availability { UNKNOWN, ABSENT, PRESENT } availability;

static bool is_named(const char* name, size_t length, const char* known) {
  return strlen(known) == length && memcmp(name, known, length) == 0;
}

static void append(char* list, size_t capacity, const char* name, size_t length) {
  const size_t used = strlen(list);
  snprintf(list + used, capacity - used, "%s%.*s", used > 0 ? ", " : "", (int)length, name);
}

#ifdef __x86_64__

#include <cpuid.h>

#define REMEDY "; build it here, or with --target x86-64"

/* The words that CPUID returns, by leaf and register. */
enum { LEAF1_ECX, LEAF1_EDX, LEAF7_EBX, LEAF7_ECX, LEAF7_EDX, LEAF7_1_EAX, EXTENDED_ECX, WORD_COUNT };

/* The bits of XCR0 by which the kernel promises to save a feature's registers. */
enum { YMM = 0x06, ZMM = 0xE6 };

typedef struct cpu {
  unsigned words[WORD_COUNT];
  unsigned saved_registers;
} cpu;

static const struct {
  char name[13];
  uint8_t word, bit, registers;
} known_features[] = {
    {"sse", LEAF1_EDX, 25, 0},          {"sse2", LEAF1_EDX, 26, 0},
    {"sse3", LEAF1_ECX, 0, 0},          {"ssse3", LEAF1_ECX, 9, 0},
    {"cx16", LEAF1_ECX, 13, 0},         {"sse4.1", LEAF1_ECX, 19, 0},
    {"sse4.2", LEAF1_ECX, 20, 0},       {"movbe", LEAF1_ECX, 22, 0},
    {"popcnt", LEAF1_ECX, 23, 0},       {"lzcnt", EXTENDED_ECX, 5, 0},
    {"bmi", LEAF7_EBX, 3, 0},           {"bmi2", LEAF7_EBX, 8, 0},
    {"fma", LEAF1_ECX, 12, YMM},        {"avx", LEAF1_ECX, 28, YMM},
    {"f16c", LEAF1_ECX, 29, YMM},       {"avx2", LEAF7_EBX, 5, YMM},
    {"avxvnni", LEAF7_1_EAX, 4, YMM},   {"avx512f", LEAF7_EBX, 16, ZMM},
    {"avx512dq", LEAF7_EBX, 17, ZMM},   {"avx512cd", LEAF7_EBX, 28, ZMM},
    {"avx512bw", LEAF7_EBX, 30, ZMM},   {"avx512vl", LEAF7_EBX, 31, ZMM},
    {"avx512vbmi", LEAF7_ECX, 1, ZMM},  {"avx512vnni", LEAF7_ECX, 11, ZMM},
    {"avx512fp16", LEAF7_EDX, 23, ZMM}, {"avx512bf16", LEAF7_1_EAX, 5, ZMM},
};

static cpu this_cpu(void) {
  /* A leaf that the CPU lacks leaves its words zero. */
  cpu result = {{0}, 0};
  unsigned* words = result.words;
  unsigned unused = 0;
  unsigned last_subleaf = 0;
  __get_cpuid(1, &unused, &unused, &words[LEAF1_ECX], &words[LEAF1_EDX]);
  __get_cpuid(0x80000001, &unused, &unused, &words[EXTENDED_ECX], &unused);
  __get_cpuid_count(7, 0, &last_subleaf, &words[LEAF7_EBX], &words[LEAF7_ECX], &words[LEAF7_EDX]);
  if (last_subleaf >= 1) __get_cpuid_count(7, 1, &words[LEAF7_1_EAX], &unused, &unused, &unused);
  if (words[LEAF1_ECX] & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(result.saved_registers), "=d"(unused) : "c"(0));
  return result;
}

static availability look_up(const cpu* host, const char* name, size_t length) {
  for (size_t i = 0; i < sizeof known_features / sizeof *known_features; ++i) {
    if (!is_named(name, length, known_features[i].name)) continue;
    const bool implemented = host->words[known_features[i].word] >> known_features[i].bit & 1;
    const bool enabled = (known_features[i].registers & ~host->saved_registers) == 0;
    return implemented && enabled ? PRESENT : ABSENT;
  }
  return UNKNOWN;
}

#else

#include <sys/auxv.h>

#define REMEDY "; fhc has no --target for an AArch64 before Armv8.2"

/* On AArch64 the features are Linux's HWCAP bits, which libc holds from the program's start. */
typedef unsigned long cpu;

static cpu this_cpu(void) { return getauxval(AT_HWCAP); }

static availability look_up(const cpu* host, const char* name, size_t length) {
  if (is_named(name, length, "neon")) return *host & HWCAP_ASIMD ? PRESENT : ABSENT;
  if (is_named(name, length, "dotprod")) return *host & HWCAP_ASIMDDP ? PRESENT : ABSENT;
  return UNKNOWN;
}

#endif

/* Fails if the CPU lacks one of `features`. `advice` is the end of that message. */
static fh_status check_features(const cpu* host, const char* features, const char* advice,
                                fh_message* message) {
  char missing[160] = "";
  for (const char* name = features; *name != '\0'; name += strspn(name, ",")) {
    const size_t length = strcspn(name, ",");
    const availability found = look_up(host, name, length);
    if (found == UNKNOWN)
      return fh_fail(message, FH_UNSUPPORTED,
                     "the model needs the CPU feature '%.*s', which this runtime does not know", (int)length,
                     name);
    if (found == ABSENT) append(missing, sizeof missing, name, length);
    name += length;
  }
  if (missing[0] == '\0') return FH_OK;
  return fh_fail(message, FH_UNSUPPORTED, "this CPU lacks %s, which %s", missing, advice);
}

fh_status fh_check_cpu_features(const char* features, fh_message* message) {
  if (features == NULL || *features == '\0') return FH_OK;
  const cpu host = this_cpu();
  return check_features(&host, features, "the model was compiled for" REMEDY, message);
}

fh_status fh_choose_instruction_set(const fh_model* model, int64_t* chosen, fh_message* message) {
  *chosen = 0;
  const int64_t count = model->instruction_set_count;
  if (count <= 1) return FH_OK;
  const fh_instruction_set* sets = model->instruction_sets;
  const cpu host = this_cpu();
  const char* wanted = getenv("FHC_INSTRUCTION_SET");
  if (wanted == NULL || *wanted == '\0') {
    for (int64_t i = 1; i < count; ++i)
      if (check_features(&host, sets[i].features, "", NULL) == FH_OK) *chosen = i;
    return FH_OK;
  }
  char names[128] = "";
  for (int64_t i = 0; i < count; ++i) {
    append(names, sizeof names, sets[i].name, strlen(sets[i].name));
    if (strcmp(sets[i].name, wanted) != 0) continue;
    *chosen = i;
    return check_features(&host, sets[i].features, "FHC_INSTRUCTION_SET asks for", message);
  }
  return fh_fail(message, FH_BAD_ARGUMENT, "FHC_INSTRUCTION_SET is '%.64s', not one of %s", wanted, names);
}
