#pragma once

#include <string>

#include "base/warnings.h"
#include "emulate/channel.h"
#include "emulate/code_changes.h"
#include "emulate/machine.h"
#include "emulate/tracees.h"

namespace branchline::emulate {

// Plays what the threads have logged on the simulated machine.
class Collector {
 public:
  Collector(Channel& channel, Machine& machine, TraceFile& file, Warnings& warnings)
      : channel_(channel), machine_(machine), file_(file), warnings_(warnings) {}

  // Takes what is in the rings now.
  void drain();
  // Looks for what the rings cannot tell: threads that sleep, and processes that have died.
  void inspect();
  // Ends the recording, and leaves any process that is still alive to run on.
  void finish();

  const Tracees& tracees() const { return tracees_; }

 private:
  void handle(Ring& ring, const Message& message);
  void handle_in_thread(Thread& thread, const Message& message);
  void enter_watched_function(Thread& thread, const Message& message);
  void switch_stack(Thread& thread, const Message& message);
  // Tells the user, and the recording, of something that is not in the trace.
  void lose(const std::string& what, const std::string& detail);
  // Returns whether there was any.
  bool note_untraced_execs(const Process& process);
  void end_process(int32_t pid);
  void rename(Task& task, const std::string& name);

  Channel& channel_;
  Machine& machine_;
  TraceFile& file_;
  Warnings& warnings_;
  Tracees tracees_{channel_, machine_};
  CodeChanges code_changes_{tracees_, machine_, file_, warnings_};
};

}  // namespace branchline::emulate
