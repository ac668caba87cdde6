#pragma once

// Decides how much of a live pipe may be read.
//
// A recorder drains all its buffers and then writes FINISHED_ROUND, so the pipe is taken a whole
// round at a time. Records may still come that are older than the last two rounds' trace, which is
// therefore not yet sealed. A pipe that pauses is taken to have said all that it knows.

#include <cstdint>
#include <deque>
#include <set>

#include "base/input_file.h"

namespace branchline::perfdata {

class Inflow {
 public:
  // Waits for the first round. An input that is not in pipe format, or that ends at once, is
  // taken whole.
  explicit Inflow(InputFile& input);

  bool is_open() const { return open_; }
  uint64_t end() const { return end_; }
  Bytes unsealed() const { return input_.bytes().first(end_).subspan(sealed_); }
  bool paused_at(uint64_t offset) const { return pauses_.contains(offset); }
  // Whether the last rounds that were taken had been waiting for long.
  bool is_behind() const { return behind_; }

  // Returns after a moment, even if nothing has come.
  void take_more();
  void take_all();

  // Frees the disk behind rounds that are done with. Either limit may be past the end.
  void discard_before(const uint8_t* trace, uint64_t record) const;

 private:
  bool is_in_pipe_format() const;
  // False if there were none.
  bool take_rounds();

  InputFile& input_;
  bool open_ = true;
  bool behind_ = false;
  bool damaged_ = false;
  uint64_t scanned_;
  uint64_t end_ = 0;
  uint64_t sealed_ = 0;
  std::set<uint64_t> pauses_;
  mutable std::deque<uint64_t> round_ends_;  // of those that are still on disk
};

}  // namespace branchline::perfdata
