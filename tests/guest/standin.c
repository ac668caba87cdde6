// SPDX-License-Identifier: (GPL-2.0 OR MIT)
// A stand-in for trace hardware: a PMU named intel_pt, whose "trace" is whatever the traced program
// writes to /dev/standin. The bytes go through the kernel's real AUX code.

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/uaccess.h>

// In a snapshot, Intel PT's head is a place in the ring. CoreSight's counts every byte.
static bool counting_head;
module_param(counting_head, bool, 0644);

// The address of perf_output_copy_aux, which only built-in drivers can link to.
static unsigned long copy_aux;
module_param(copy_aux, ulong, 0);

struct ring {
  void** pages;
  unsigned long size;
  bool overwrite;
};

struct unit {
  struct perf_output_handle handle;
  struct ring* ring;  // null unless it is tracing
  unsigned long written;
};

static DEFINE_PER_CPU(struct unit, units);
static struct pmu standin;

static void begin_output(struct unit* unit, struct perf_event* event) {
  unit->ring = perf_aux_output_begin(&unit->handle, event);
  unit->written = 0;
  event->hw.state = unit->ring ? 0 : PERF_HES_STOPPED;
}

static void end_output(struct unit* unit) {
  if (!unit->ring) return;
  if (unit->ring->overwrite) {
    unit->handle.head += unit->written;
    if (!counting_head) unit->handle.head &= unit->ring->size - 1;
  }
  perf_aux_output_end(&unit->handle, unit->written);
  unit->ring = NULL;
}

// Returns how many of the bytes the ring took.
static size_t trace(struct unit* unit, const char* bytes, size_t size) {
  struct ring* ring = unit->ring;
  struct perf_event* event = unit->handle.event;
  size_t taken, at;

  if (!ring) return 0;
  taken = ring->overwrite ? size : min_t(size_t, size, unit->handle.size - unit->written);
  for (at = 0; at < taken; ++at, ++unit->written) {
    const unsigned long place = (unit->handle.head + unit->written) & (ring->size - 1);
    ((char*)ring->pages[place / PAGE_SIZE])[place % PAGE_SIZE] = bytes[at];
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

static int event_init(struct perf_event* event) {
  return event->attr.type == standin.type ? 0 : -ENOENT;
}

static void event_start(struct perf_event* event, int flags) {
  begin_output(this_cpu_ptr(&units), event);
}

static void event_stop(struct perf_event* event, int flags) {
  end_output(this_cpu_ptr(&units));
  event->hw.state = PERF_HES_STOPPED;
}

static int event_add(struct perf_event* event, int flags) {
  event->hw.state = PERF_HES_STOPPED;
  if (flags & PERF_EF_START) event_start(event, 0);
  return 0;
}

static void event_read(struct perf_event* event) {}

static void* setup_aux(struct perf_event* event, void** pages, int count, bool overwrite) {
  const struct ring ring = {pages, count * PAGE_SIZE, overwrite};
  return kmemdup(&ring, sizeof ring, GFP_KERNEL);
}

static void free_aux(void* ring) { kfree(ring); }

static long snapshot_aux(struct perf_event* event, struct perf_output_handle* out,
                         unsigned long size) {
  struct unit* unit = this_cpu_ptr(&units);
  const unsigned long end = unit->handle.head + unit->written;
  return ((typeof(&perf_output_copy_aux))copy_aux)(&unit->handle, out, end - size, end);
}

static int validate_filters(struct list_head* filters) { return 0; }
static void sync_filters(struct perf_event* event) {}

// The terms and capabilities of a Skylake processor.
#define FILE_OF(name, text) \
  (&((struct perf_pmu_events_attr){__ATTR(name, 0444, show_text, NULL), 0, text}).attr.attr)

static ssize_t show_text(struct device* device, struct device_attribute* file, char* out) {
  return sprintf(out, "%s\n", container_of(file, struct perf_pmu_events_attr, attr)->event_str);
}

static struct attribute* formats[] = {FILE_OF(pt, "config:0"),
                                      FILE_OF(cyc, "config:1"),
                                      FILE_OF(mtc, "config:9"),
                                      FILE_OF(tsc, "config:10"),
                                      FILE_OF(noretcomp, "config:11"),
                                      FILE_OF(branch, "config:13"),
                                      FILE_OF(mtc_period, "config:14-17"),
                                      FILE_OF(cyc_thresh, "config:19-22"),
                                      FILE_OF(psb_period, "config:24-27"),
                                      NULL};
static struct attribute* capabilities[] = {FILE_OF(mtc, "1"),
                                           FILE_OF(psb_cyc, "1"),
                                           FILE_OF(mtc_periods, "249"),
                                           FILE_OF(cycle_thresholds, "3fff"),
                                           FILE_OF(psb_periods, "3f"),
                                           FILE_OF(topa_multiple_entries, "1"),
                                           NULL};
static const struct attribute_group format_folder = {.name = "format", .attrs = formats};
static const struct attribute_group caps_folder = {.name = "caps", .attrs = capabilities};
static const struct attribute_group* folders[] = {&format_folder, &caps_folder, NULL};

static struct pmu standin = {
    .module = THIS_MODULE,
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .attr_groups = folders,
    .task_ctx_nr = perf_sw_context,
    .nr_addr_filters = 2,
    .event_init = event_init,
    .add = event_add,
    .del = event_stop,
    .start = event_start,
    .stop = event_stop,
    .read = event_read,
    .setup_aux = setup_aux,
    .free_aux = free_aux,
    .snapshot_aux = snapshot_aux,
    .addr_filters_validate = validate_filters,
    .addr_filters_sync = sync_filters,
};

static const struct file_operations operations = {.owner = THIS_MODULE, .write = device_write};
static struct miscdevice device = {
    .minor = MISC_DYNAMIC_MINOR, .name = "standin", .fops = &operations, .mode = 0666};

static int __init standin_init(void) {
  const int error = perf_pmu_register(&standin, "intel_pt", -1);
  return error ? error : misc_register(&device);
}

module_init(standin_init);
MODULE_LICENSE("Dual MIT/GPL");
