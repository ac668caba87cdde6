// A filter for perf script --dlfilter that prints all that it can learn about each sample.
// It keeps one sample in three. With the argument "fail" it fails at the tenth.

#include <perf/perf_dlfilter.h>
#include <stdio.h>
#include <string.h>

struct perf_dlfilter_fns perf_dlfilter_fns;
static int fails;

static void print_place(const struct perf_dlfilter_al* place) {
  if (!place) return;
  printf(" [%s %s+%x %llx %llx-%llx %d %d", place->dso, place->sym, place->symoff, place->addr,
         place->sym_start, place->sym_end, place->sym_binding, place->is_kernel_ip);
  for (unsigned i = 0; i < place->buildid_size; ++i) printf("%02x", place->buildid[i]);
  printf("]");
}

int start(void** data, void* context) {
  static long seen;
  int count = 0;
  char** arguments = perf_dlfilter_fns.args(context, &count);
  for (int i = 0; i < count; ++i) {
    printf("argument %s\n", arguments[i]);
    fails |= strcmp(arguments[i], "fail") == 0;
  }
  *data = &seen;
  return 0;
}

int filter_event_early(void* data, const struct perf_dlfilter_sample* sample, void* context) {
  ++*(long*)data;
  if (fails && *(long*)data == 10) return -5;
  return *(long*)data % 3 != 0;
}

int filter_event(void* data, const struct perf_dlfilter_sample* s, void* context) {
  printf("%u %s %d/%d %d %llu %llx %llx %llu %llu %x %llu/%llu %d %d %u %llu %llu", s->size,
         s->event, s->pid, s->tid, s->cpu, s->time, s->ip, s->addr, s->id, s->period, s->flags,
         s->insn_cnt, s->cyc_cnt, s->cpumode, s->addr_correlates_sym, s->raw_size, s->brstack_nr,
         s->raw_callchain_nr);
  printf(" %s %llx", perf_dlfilter_fns.resolve_ip(context)->comm,
         perf_dlfilter_fns.attr(context)->sample_type);
  print_place(perf_dlfilter_fns.resolve_ip(context));
  print_place(perf_dlfilter_fns.resolve_addr(context));
  struct perf_dlfilter_al place = {.size = sizeof place};
  if (perf_dlfilter_fns.resolve_address(context, s->ip + 1, &place) == 0) print_place(&place);

  unsigned length = 0;
  const unsigned char* instruction = perf_dlfilter_fns.insn(context, &length);
  for (unsigned i = 0; i < length; ++i) printf(" %02x", instruction[i]);
  unsigned code = 0;
  const int read = perf_dlfilter_fns.object_code(context, s->ip, &code, sizeof code);
  printf(" %d:%x", read, code);
  if (place.sym && strcmp(place.sym, "main") == 0) {
    unsigned line = 0;
    const char* file = perf_dlfilter_fns.srcline(context, &line);
    printf(" %s:%u", file, line);
  }
  printf(" ");
  return 0;
}

int stop(void* data, void* context) {
  printf("saw %ld\n", *(long*)data);
  return 0;
}
