#include "perf_compat/records/topology_text.h"

#include <vector>

#include "base/text.h"
#include "perf_compat/records/notation.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

std::string read_text(Fields& in) { return printable(in.sized_string()); }

std::string read_siblings(Fields& in, std::string_view level) {
  std::string lines;
  for (uint32_t count = in.u32(); count > 0; --count) {
    append(lines, "# sibling {:<8}: {}\n", level, read_text(in));
  }
  return lines;
}

// The feature grew twice: first by each CPU's core and socket, then by dies.
void append_cpus(std::string& out, Fields& in, uint64_t cpus) {
  out += read_siblings(in, "sockets");
  const std::string threads = read_siblings(in, "threads");
  if (in.rest().size() < 8) {
    return append(out, "{}# Core ID and Socket ID information is not available\n", threads);
  }
  Fields places = in.part(8 * cpus);
  const std::string dies = in.rest().empty() ? "" : read_siblings(in, "dies");
  append(out, "{}{}", dies, threads);
  for (uint64_t cpu = 0; cpu < cpus; ++cpu) {
    append(out, "# CPU {}: Core ID {}, ", cpu, places.i32());
    if (!dies.empty()) append(out, "Die ID {}, ", in.i32());
    append(out, "Socket ID {}\n", places.i32());
  }
}

void append_numa_nodes(std::string& out, Fields& in) {
  for (uint32_t count = in.u32(); count > 0; --count) {
    const uint32_t node = in.u32();
    append(out, "# node{} meminfo  : total = {} kB, ", node, in.u64());
    append(out, "free = {} kB\n", in.u64());
    append(out, "# node{} cpu list : {}\n", node, read_text(in));
  }
}

void append_caches(std::string& out, Fields& in) {
  in.u32();  // version
  out += "# CPU cache info:\n";
  for (uint32_t count = in.u32(); count > 0; --count) {
    append(out, "#  L{}", in.i32());
    in.bytes(12);  // line size, sets and ways
    append(out, " {:<15}", read_text(in));
    append(out, " {:>8}", read_text(in));
    append(out, " [{}]\n", read_text(in));
  }
}

std::vector<int> read_bitmap(Fields& in) {
  std::vector<int> set;
  uint64_t word = 0;
  for (uint64_t size = in.u64(), bit = 0; bit < size; ++bit, word >>= 1) {
    if (bit % 64 == 0) word = in.u64();
    if ((word & 1) != 0) set.push_back(static_cast<int>(bit & INT32_MAX));
  }
  return set;
}

void append_memory_nodes(std::string& out, Fields& in) {
  in.u64();  // version
  const uint64_t block_size = in.u64();
  uint64_t count = in.u64();
  append(out, "# memory nodes (nr {}, block size {:#x}):\n", count, block_size);
  for (; count > 0; --count) {
    const uint64_t node = in.u64();
    in.u64();  // the bitmap repeats its size
    const std::vector<int> blocks = read_bitmap(in);
    append(out, "#  {:3} [{}]: {}\n", node, size_with_unit(block_size * blocks.size()),
           range_list(blocks));
  }
}

void append_hybrid_cpus(std::string& out, Fields& in) {
  out += "# hybrid cpu system:\n";
  for (uint32_t count = in.u32(); count > 0; --count) {
    append(out, "# {} cpu list : ", read_text(in));
    append(out, "{}\n", read_text(in));
  }
}

}  // namespace

void append_topology(std::string& out, const Features& features, Feature feature) {
  Fields in = features.sections.at(feature).fields;
  switch (feature) {
    case Feature::kCpuTopology: return append_cpus(out, in, features.cpus_available);
    case Feature::kNumaTopology: return append_numa_nodes(out, in);
    case Feature::kCache: return append_caches(out, in);
    case Feature::kMemTopology: return append_memory_nodes(out, in);
    case Feature::kHybridTopology: return append_hybrid_cpus(out, in);
    default: return;
  }
}

}  // namespace branchline::perf_compat
