#include "emulate/cpus.h"

#include <algorithm>
#include <tuple>

namespace branchline::emulate {

Cpus::Cpus(const FileSettings& settings, const Protocol& protocol)
    : settings_(settings), protocol_(protocol) {
  while (cpus_.size() < settings.cpus.size()) add();
}

void Cpus::add() {
  const auto index = static_cast<uint32_t>(cpus_.size());
  cpus_.push_back({.buffer = {protocol_.make_encoder(), index}});
}

// A CPU to itself if there is one or can be. Otherwise an idle one, or else that of a thread in the
// kernel, and the earliest at that.
size_t Cpus::choose(const Task& task, bool migrates) {
  enum Rank { kFree, kIdle, kInKernel, kInUser };
  const auto cost = [&](const Cpu& cpu) {
    if (cpu.task != nullptr) {
      return std::tuple(cpu.task->in_user ? kInUser : kInKernel, cpu.task->clock);
    }
    const bool is_anothers = !settings_.noise && cpu.home_of != nullptr && cpu.home_of != &task;
    return std::tuple(is_anothers || cpu.idle_since > task.clock ? kIdle : kFree,
                      std::max(cpu.idle_since, task.clock));
  };
  const auto is_free = [&](size_t index) { return std::get<Rank>(cost(cpus_[index])) == kFree; };
  const size_t wanted = task.cpu + (migrates ? 1 : 0);
  size_t best = wanted % cpus_.size();
  for (size_t step = 1; step < cpus_.size() && !is_free(best); ++step) {
    const size_t index = (wanted + step) % cpus_.size();
    if (cost(cpus_[index]) < cost(cpus_[best])) best = index;
  }
  if (is_free(best) || !settings_.adds_cpus) return best;
  add();
  return cpus_.size() - 1;
}

void Cpus::leave_home(const Task& task) {
  if (cpus_[task.cpu].home_of == &task) cpus_[task.cpu].home_of = nullptr;
}

}  // namespace branchline::emulate
