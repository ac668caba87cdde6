#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <set>
#include <string>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/warnings.h"
#include "record/event.h"
#include "record/settings.h"

namespace branchline::record {

// A thread on any CPU, a thread on one CPU, or all that runs on one CPU. -1 stands for any.
struct EventTarget {
  int32_t thread;
  int32_t cpu;
};

// Opens events, and asks for less where the kernel is old or the user is not privileged.
class Opener {
 public:
  struct Refused : Error {
    Refused(const std::string& message, int number) : Error("{}", message), error(number) {}
    int error;
  };

  Opener(const Settings& settings, Warnings& warnings) : settings_(settings), warnings_(warnings) {}

  // Leaves in `event` what the kernel accepted. The result is empty if the thread has ended.
  // Throws Refused.
  Descriptor open(Event& event, EventTarget place, int leader);

 private:
  // These return -errno on failure.
  int call_kernel(const Event& event, EventTarget place, int leader);
  int open_without_new_features(Event& event, EventTarget place, int leader);
  bool ask_for_less(Event& event, int error);
  bool sample_a_clock(Event& event);
  void log(const std::string& text) const;

  const Settings& settings_;
  Warnings& warnings_;
  std::set<size_t> missing_features_;
  std::string last_attr_logged_;
};

// As perf prints it with -vv.
std::string attr_text(const perf_event_attr& attr,
                      const std::array<uint64_t, 2>& later_configs = {});

// With no fallback and no log. An empty result has minus the errno as its number.
Descriptor open_quietly(const Attr& attr, EventTarget place);
// Opens an event and closes it. Returns 0 or an errno.
int try_event(const Attr& attr, int32_t thread, int32_t cpu);
bool may_record_cpus();

}  // namespace branchline::record
