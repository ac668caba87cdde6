#pragma once

#include <string>

#include "base/descriptor.h"
#include "emulate/channel.h"

namespace branchline::emulate {

// The recorder's end of the channel. Plugins open it by name, so the program inherits no descriptor
// that it could close.
class SharedChannel {
 public:
  SharedChannel();
  ~SharedChannel();
  SharedChannel(const SharedChannel&) = delete;
  SharedChannel& operator=(const SharedChannel&) = delete;

  Channel& get() const { return *channel_; }
  // A path in /proc, or the ID of a System V segment.
  const std::string& name() const { return name_; }

 private:
  void* map_file();
  void* map_segment();

  Descriptor file_;
  std::string name_;
  Channel* channel_;
};

}  // namespace branchline::emulate
