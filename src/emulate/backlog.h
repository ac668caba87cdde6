#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "perfdata/writer.h"

namespace branchline::emulate {

// Holds back the records and trace of threads whose clocks are ahead, so that the file can go round
// by round in order of time, and no thread need be moved up to the others. Times are in cycles.
class Backlog {
 public:
  explicit Backlog(perfdata::Writer& writer) : writer_(writer) {}

  void add_record(uint64_t time, perfdata::RecordType type, uint16_t misc, perfdata::Payload body);

  struct Piece {
    perfdata::Auxtrace place;
    uint64_t start;
    uint64_t end;
    std::vector<uint8_t> bytes;
  };
  // A buffer's pieces must come in order.
  void add_trace(Piece piece);
  void write_trace(uint32_t buffer);

  // Nothing that is added from now on is from before `horizon`.
  void finish_round(uint64_t horizon);
  bool empty() const { return records_.empty() && pieces_.empty(); }

 private:
  struct Record {
    perfdata::RecordType type;
    uint16_t misc;
    perfdata::Payload body;
  };

  void write_records(uint64_t limit);
  void write_pieces(std::deque<Piece>& pieces, uint64_t limit);

  perfdata::Writer& writer_;
  std::multimap<uint64_t, Record> records_;
  std::map<uint32_t, std::deque<Piece>> pieces_;  // by buffer
  size_t size_ = 0;
  uint64_t latest_written_ = 0;
  uint64_t latest_of_last_round_ = 0;
};

}  // namespace branchline::emulate
