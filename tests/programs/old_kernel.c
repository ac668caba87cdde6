// Preloaded, it makes perf_event_open refuse what Linux did not yet know in the version that
// $OLD_KERNEL gives, such as 511 for 5.11. $REFUSAL replaces the errno.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>

static int version_needed(const struct perf_event_attr* attr) {
  if (attr->read_format & PERF_FORMAT_LOST) return 600;
  if (attr->build_id) return 512;
  if (attr->bpf_event || attr->ksymbol) return 501;
  if (attr->mmap2 || attr->comm_exec) return 316;
  return 300;
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_perf_event_open && version_needed((void*)a) > atoi(getenv("OLD_KERNEL"))) {
    errno = getenv("REFUSAL") ? atoi(getenv("REFUSAL")) : EINVAL;
    return -1;
  }
  return ((typeof(&syscall))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
