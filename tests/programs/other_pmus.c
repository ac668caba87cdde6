// Preloaded, it makes perf_event_open take the events of PMUs that this machine lacks. The types
// are those of tests/support/sysfs.py. CPU 0 is a big core and CPU 1 a small one, which has no
// cache events. A core's event becomes cpu-clock, and any other a dummy.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum { kBig = PERF_TYPE_RAW, kSmall = 100, kMostPrecise = 2, kCounters = 3 };

static int members[4096];  // of the group, by its leader's descriptor

static long refuse(int error) {
  errno = error;
  return -1;
}

long syscall(long number, long a, long thread, long wide_cpu, long wide_leader, long e, long f) {
  const typeof(&syscall) real = dlsym(RTLD_NEXT, "syscall");
  if (number != SYS_perf_event_open) return real(number, a, thread, wide_cpu, wide_leader, e, f);
  const int cpu = wide_cpu;
  const int leader = wide_leader;
  struct perf_event_attr attr = {0};
  memcpy(&attr, (void*)a, PERF_ATTR_SIZE_VER5);
  attr.size = PERF_ATTR_SIZE_VER5;
  attr.aux_output = 0;
  attr.sample_type &= ~PERF_SAMPLE_AUX;
  attr.inherit &= !(attr.sample_type & PERF_SAMPLE_READ);  // which only new kernels take

  const int is_general = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
  const unsigned named = is_general ? attr.config >> PERF_PMU_TYPE_SHIFT : attr.type;
  const unsigned pmu = is_general && named == 0 ? kBig : named;
  if (pmu == kBig || pmu == kSmall) {
    const int is_hybrid = getenv("HYBRID") != NULL;
    if (is_hybrid && cpu >= 0 && (cpu == 1) != (pmu == kSmall)) return refuse(ENOENT);
    if (attr.type == PERF_TYPE_HW_CACHE && pmu == kSmall) return refuse(ENOENT);
    if (attr.precise_ip > kMostPrecise) return refuse(EOPNOTSUPP);
    if (leader >= 0 && ++members[leader % 4096] >= kCounters) return refuse(EINVAL);
    const int samples = !(attr.sample_type & PERF_SAMPLE_BRANCH_STACK);
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = samples ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_DUMMY;
    attr.sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
  } else if (attr.type > kSmall) {
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
  }
  const long descriptor = real(number, (long)&attr, thread, wide_cpu, wide_leader, e, f);
  if (descriptor >= 0) members[descriptor % 4096] = 0;
  return descriptor;
}

// perf looks for Intel PT only on an Intel processor, whose name it puts together in this format.
int __vsnprintf_chk(char* out, size_t size, int flag, size_t room, const char* format,
                    va_list rest) {
  if (strcmp(format, "%s,%u,%u,%u$") == 0) format = "GenuineIntel,6,94,3$";
  return ((typeof(&__vsnprintf_chk))dlsym(RTLD_NEXT, __func__))(out, size, flag, room, format,
                                                                rest);
}
