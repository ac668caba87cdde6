#pragma once

// The binary interface of perf's filters, as perf-dlfilter(1) documents it.

#include <linux/perf_event.h>

#include <cstdint>

namespace branchline::perf_compat::dlfilter::abi {

struct Sample {
  uint32_t size = sizeof(Sample);
  uint16_t instruction_latency;
  uint16_t pipeline_cycles;
  uint64_t ip;
  int32_t pid;
  int32_t tid;
  uint64_t time;
  uint64_t addr;
  uint64_t id;
  uint64_t stream_id;
  uint64_t period;
  uint64_t weight;
  uint64_t transaction;
  uint64_t instructions;
  uint64_t cycles;
  int32_t cpu;
  uint32_t flags;
  uint64_t data_src;
  uint64_t phys_addr;
  uint64_t data_page_size;
  uint64_t code_page_size;
  uint64_t cgroup;
  uint8_t mode;
  bool has_code_address;
  uint16_t misc;
  uint32_t raw_size;
  const void* raw;
  uint64_t branch_count;
  const void* branches;
  uint64_t callchain_size;
  const uint64_t* callchain;
  const char* event;
  int32_t machine_pid = 0;
  int32_t vcpu = -1;
};

struct Location {
  uint32_t size = sizeof(Location);
  uint32_t symbol_offset;
  const char* symbol;
  uint64_t relative_address;
  uint64_t symbol_start;
  uint64_t symbol_end;
  const char* dso;
  uint8_t binding;
  bool is_64_bit;
  bool in_kernel;
  uint32_t build_id_size;
  const char* build_id;
  bool filtered;
  const char* comm;
  void* reserved;  // since perf 6.6
};

// A filter exports room for these, under the name perf_dlfilter_fns.
struct Services {
  const Location* (*resolve_ip)(void* context);
  const Location* (*resolve_addr)(void* context);
  char** (*arguments)(void* context, int* count);
  int32_t (*resolve_address)(void* context, uint64_t address, Location* location);
  const uint8_t* (*instruction)(void* context, uint32_t* length);
  const char* (*source_line)(void* context, uint32_t* line);
  const perf_event_attr* (*attr)(void* context);
  int32_t (*object_code)(void* context, uint64_t address, void* buffer, uint32_t size);
  void (*release)(void* context, Location* location);  // since perf 6.6
};

using Start = int(void** data, void* context);
using Stop = int(void* data, void* context);
// Returns 0 to keep the sample, 1 to drop it, or a negative number to fail.
using Judge = int(void* data, const Sample* sample, void* context);

}  // namespace branchline::perf_compat::dlfilter::abi
