// SPDX-License-Identifier: (GPL-2.0 OR MIT)
// Stand-ins for trace hardware, whose "trace" is whatever the traced program writes to
// /dev/standin. The bytes go through the kernel's real AUX code, and each PMU refuses what the
// driver that it stands for does. One is named intel_pt. The others are reached through copies of
// their drivers' sysfs layout.

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#ifndef PERF_PMU_CAP_AUX_PAUSE  // before Linux 6.13
#define PERF_PMU_CAP_AUX_PAUSE 0
#define PERF_EF_PAUSE 0
#define PERF_EF_RESUME 0
#define IS_PAUSED(event) false
#else
#define IS_PAUSED(event) READ_ONCE((event)->hw.aux_paused)
#endif

// In a snapshot, Intel PT's head is a place in the ring. CoreSight's counts every byte.
static bool counting_head;
module_param(counting_head, bool, 0644);

// PERF_AUX_FLAG_* for each piece of trace, to play losses that leave the event running.
static unsigned int loss_flags;
module_param(loss_flags, uint, 0644);

// The addresses of functions that only built-in drivers can link to.
static unsigned long copy_aux;
module_param(copy_aux, ulong, 0);
static unsigned long report_id;
module_param(report_id, ulong, 0);

enum kind { PT, ETM, SPE_0, SPE_1, BTS, KINDS };
static struct pmu pmus[KINDS];

static enum kind kind_of(const struct perf_event* event) { return event->pmu - pmus; }

struct ring {
  void** pages;
  unsigned long size;
  bool overwrite;
  unsigned long announced;  // a bit for each CPU whose trace ID was reported
};

struct unit {
  struct perf_output_handle handle;
  struct ring* ring;  // null unless it is tracing
  unsigned long written;
};

static DEFINE_PER_CPU(struct unit, units);

static void begin_output(struct unit* unit, struct perf_event* event) {
  unit->ring = perf_aux_output_begin(&unit->handle, event);
  unit->written = 0;
  event->hw.state = unit->ring ? 0 : PERF_HES_STOPPED;
}

static void end_output(struct unit* unit) {
  if (!unit->ring) return;
  if (unit->ring->overwrite) {
    unit->handle.head += unit->written;
    if (!counting_head && kind_of(unit->handle.event) != ETM) {
      unit->handle.head &= unit->ring->size - 1;
    }
  }
  if (unit->written) perf_aux_output_flag(&unit->handle, loss_flags);
  perf_aux_output_end(&unit->handle, unit->written);
  unit->ring = NULL;
}

// Returns how many of the bytes the ring took.
static size_t trace(struct unit* unit, const char* bytes, size_t size) {
  struct ring* ring = unit->ring;
  struct perf_event* event = unit->handle.event;
  size_t taken, at, part;

  if (!ring || IS_PAUSED(event)) return 0;
  taken = ring->overwrite ? size : min_t(size_t, size, unit->handle.size - unit->written);
  for (at = 0; at < taken; at += part, unit->written += part) {
    const unsigned long place = (unit->handle.head + unit->written) & (ring->size - 1);
    part = min_t(size_t, taken - at, PAGE_SIZE - place % PAGE_SIZE);
    memcpy((char*)ring->pages[place / PAGE_SIZE] + place % PAGE_SIZE, bytes + at, part);
  }
  if (taken < size) {
    perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
    end_output(unit);
  } else if (!ring->overwrite && unit->handle.head + unit->written >= unit->handle.wakeup) {
    end_output(unit);  // as the hardware's interrupt would
    begin_output(unit, event);
  }
  return taken;
}

static ssize_t device_write(struct file* file, const char __user* from, size_t size,
                            loff_t* place) {
  char* bytes = memdup_user(from, size);
  size_t taken;

  if (IS_ERR(bytes)) return PTR_ERR(bytes);
  local_irq_disable();
  taken = trace(this_cpu_ptr(&units), bytes, size);
  local_irq_enable();
  kfree(bytes);
  return taken;
}

// A program that cannot write its own trace is given one, which was written to /dev/standin_known.
static char known_trace[1 << 16];
static size_t known_size;

static ssize_t keep_known_trace(struct file* file, const char __user* from, size_t size,
                                loff_t* place) {
  const ssize_t taken = simple_write_to_buffer(known_trace, sizeof known_trace, place, from, size);
  known_size = *place;
  return taken;
}

// Once, at the first chance after the program has started. The time goes after the first PSB.
static void play_known_trace(struct unit* unit) {
  static pid_t last_player;
  const size_t psb_size = 16;
  const u64 tsc_packet = rdtsc() << 8 | 0x19;

  if (strcmp(current->comm, "known-program") != 0 || current->pid == last_player) return;
  if (!unit->ring || known_size < psb_size || task_pt_regs(current)->ip >> 12 != 0x400) return;
  last_player = current->pid;
  trace(unit, known_trace, psb_size);
  trace(unit, (const char*)&tsc_packet, sizeof tsc_packet);
  trace(unit, known_trace + psb_size, known_size - psb_size);
}

// The terms and capabilities are those of a Skylake processor.
#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f

static bool is_valid_pt(u64 config) {
  const u64 pass_through = BIT(0), mtc = BIT(9), branch = BIT(13);
  const u64 switches = pass_through | BIT(1) | mtc | BIT(10) | BIT(11) | branch;
  const u64 numbers = GENMASK(17, 14) | GENMASK(22, 19) | GENMASK(27, 24);
  const unsigned int mtc_period = config >> 14 & 15;

  if (config & ~(switches | numbers)) return false;
  if (((config & mtc) || mtc_period) && !(MTC_PERIODS >> mtc_period & 1)) return false;
  if (!(CYCLE_THRESHOLDS >> (config >> 19 & 15) & 1)) return false;
  if (!(PSB_PERIODS >> (config >> 24 & 15) & 1)) return false;
  return (config & pass_through) || !(config & branch);
}

// Each SPE has two CPUs.
static bool serves(const struct perf_event* event, int cpu) {
  const enum kind kind = kind_of(event);
  return (kind != SPE_0 && kind != SPE_1) || cpu < 0 || cpu / 2 == kind - SPE_0;
}

// The drivers also let an unprivileged user in if perf_event_paranoid is below 2.
static int event_init(struct perf_event* event) {
  const struct perf_event_attr* attr = &event->attr;
  const u64 physical_spe_fields = BIT(1) | BIT(2);

  if (attr->type != event->pmu->type || !serves(event, event->cpu)) return -ENOENT;
  switch (kind_of(event)) {
    case PT: return is_valid_pt(attr->config) ? 0 : -EINVAL;
    case BTS: return perfmon_capable() ? 0 : -EACCES;
    case ETM: return 0;
    default:
      if (attr->exclude_idle) return -EOPNOTSUPP;
      if (attr->freq) return -EINVAL;
      return (attr->config & physical_spe_fields) && !perfmon_capable() ? -EACCES : 0;
  }
}

// CoreSight's IDs are handed out as they are needed, so here they are not the traditional ones.
static void announce_trace_id(struct ring* ring, struct perf_event* event) {
  const int cpu = smp_processor_id();
  if (test_and_set_bit(cpu, &ring->announced)) return;
  ((void (*)(struct perf_event*, u64))report_id)(event, 1 + cpu);
}

static void event_start(struct perf_event* event, int flags) {
  struct unit* unit = this_cpu_ptr(&units);

  if (flags & PERF_EF_RESUME) return;
  begin_output(unit, event);
  if (!unit->ring) return;
  if (kind_of(event) == ETM) announce_trace_id(unit->ring, event);
  // Only these tell the kernel that one ITRACE_START record is enough.
  if (kind_of(event) == PT || kind_of(event) == BTS) event->attach_state |= PERF_ATTACH_ITRACE;
}

static void event_stop(struct perf_event* event, int flags) {
  if (flags & PERF_EF_PAUSE) return;
  play_known_trace(this_cpu_ptr(&units));
  end_output(this_cpu_ptr(&units));
  event->hw.state = PERF_HES_STOPPED;
}

static int event_add(struct perf_event* event, int flags) {
  if (!serves(event, smp_processor_id())) return -ENOENT;
  if (this_cpu_ptr(&units)->ring) return -EBUSY;
  event->hw.state = PERF_HES_STOPPED;
  if (!(flags & PERF_EF_START)) return 0;
  event_start(event, 0);
  return event->hw.state & PERF_HES_STOPPED ? -EINVAL : 0;
}

static void event_read(struct perf_event* event) {}

static void* setup_aux(struct perf_event* event, void** pages, int count, bool overwrite) {
  const struct ring ring = {pages, count * PAGE_SIZE, overwrite};
  const enum kind kind = kind_of(event);

  if (count < 2 && kind != PT && kind != BTS) return NULL;
  return kmemdup(&ring, sizeof ring, GFP_KERNEL);
}

static void free_aux(void* ring) { kfree(ring); }

static long snapshot_aux(struct perf_event* event, struct perf_output_handle* out,
                         unsigned long size) {
  struct unit* unit = this_cpu_ptr(&units);
  unsigned long end;

  if (WARN_ON_ONCE(!unit->ring || !unit->ring->overwrite)) return 0;
  play_known_trace(unit);
  end = unit->handle.head + unit->written;
  return ((typeof(&perf_output_copy_aux))copy_aux)(&unit->handle, out, end - size, end);
}

// Ranges to trace in, or to stop in.
static int validate_pt_filters(struct list_head* filters) {
  struct perf_addr_filter* filter;
  int count = 0;

  list_for_each_entry(filter, filters, entry) {
    if (!filter->size || filter->action == PERF_ADDR_FILTER_ACTION_START) return -EOPNOTSUPP;
    if (++count > pmus[PT].nr_addr_filters) return -EOPNOTSUPP;
  }
  return 0;
}

// Either ranges to trace in, or addresses to start and stop at.
static int validate_etm_filters(struct list_head* filters) {
  struct perf_addr_filter* filter;
  int ranges = 0, points = 0;

  list_for_each_entry(filter, filters, entry) {
    if (filter->size && filter->action != PERF_ADDR_FILTER_ACTION_FILTER) return -EOPNOTSUPP;
    ++*(filter->size ? &ranges : &points);
  }
  return (ranges && points) || ranges + points > pmus[ETM].nr_addr_filters ? -EOPNOTSUPP : 0;
}

static void sync_filters(struct perf_event* event) {}

#define FILE_OF(name, text) \
  (&((struct perf_pmu_events_attr){__ATTR(name, 0444, show_text, NULL), 0, text}).attr.attr)

static ssize_t show_text(struct device* device, struct device_attribute* file, char* out) {
  return sprintf(out, "%s\n", container_of(file, struct perf_pmu_events_attr, attr)->event_str);
}

// The driver shows every term, whether the processor has it or not.
static struct attribute* formats[] = {FILE_OF(pt, "config:0"),
                                      FILE_OF(cyc, "config:1"),
                                      FILE_OF(pwr_evt, "config:4"),
                                      FILE_OF(fup_on_ptw, "config:5"),
                                      FILE_OF(mtc, "config:9"),
                                      FILE_OF(tsc, "config:10"),
                                      FILE_OF(noretcomp, "config:11"),
                                      FILE_OF(ptw, "config:12"),
                                      FILE_OF(branch, "config:13"),
                                      FILE_OF(mtc_period, "config:14-17"),
                                      FILE_OF(cyc_thresh, "config:19-22"),
                                      FILE_OF(psb_period, "config:24-27"),
                                      NULL};
static struct attribute* capabilities[] = {FILE_OF(mtc, "1"),
                                           FILE_OF(psb_cyc, "1"),
                                           FILE_OF(ptwrite, "0"),
                                           FILE_OF(power_event_trace, "0"),
                                           FILE_OF(mtc_periods, "249"),
                                           FILE_OF(cycle_thresholds, "3fff"),
                                           FILE_OF(psb_periods, "3f"),
                                           FILE_OF(topa_multiple_entries, "1"),
                                           NULL};
static struct attribute* timing[] = {FILE_OF(tsc_art_ratio, "284:2"), NULL};
static const struct attribute_group format_folder = {.name = "format", .attrs = formats};
static const struct attribute_group caps_folder = {.name = "caps", .attrs = capabilities};
static const struct attribute_group top_folder = {.attrs = timing};
static const struct attribute_group* folders[] = {&format_folder, &caps_folder, &top_folder, NULL};

static const struct file_operations operations = {.owner = THIS_MODULE, .write = device_write};
static struct miscdevice device = {
    .minor = MISC_DYNAMIC_MINOR, .name = "standin", .fops = &operations, .mode = 0666};
static const struct file_operations known_operations = {.owner = THIS_MODULE,
                                                        .write = keep_known_trace};
static struct miscdevice known_device = {
    .minor = MISC_DYNAMIC_MINOR, .name = "standin_known", .fops = &known_operations};

static int __init standin_init(void) {
  static const char* const names[KINDS] = {"intel_pt", "as_cs_etm", "as_arm_spe_0", "as_arm_spe_1",
                                           "as_intel_bts"};
  int kind, error = 0;

  for (kind = 0; kind < KINDS; ++kind) {
    pmus[kind] = (struct pmu){.module = THIS_MODULE,
                              .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
                              .task_ctx_nr = perf_sw_context,
                              .event_init = event_init,
                              .add = event_add,
                              .del = event_stop,
                              .start = event_start,
                              .stop = event_stop,
                              .read = event_read,
                              .setup_aux = setup_aux,
                              .free_aux = free_aux,
                              .addr_filters_sync = sync_filters};
  }
  pmus[PT].capabilities |= PERF_PMU_CAP_AUX_PAUSE;
  pmus[PT].attr_groups = folders;
  pmus[PT].snapshot_aux = snapshot_aux;
  pmus[PT].nr_addr_filters = 2;
  pmus[PT].addr_filters_validate = validate_pt_filters;
  pmus[ETM].capabilities |= PERF_PMU_CAP_AUX_PAUSE;
  pmus[ETM].nr_addr_filters = 4;
  pmus[ETM].addr_filters_validate = validate_etm_filters;

  for (kind = 0; kind < KINDS && !error; ++kind) {
    error = perf_pmu_register(&pmus[kind], names[kind], -1);
  }
  return error ?: misc_register(&device) ?: misc_register(&known_device);
}

module_init(standin_init);
MODULE_LICENSE("Dual MIT/GPL");
