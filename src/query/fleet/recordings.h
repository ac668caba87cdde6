#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace branchline::query::fleet {

struct Recording {
  std::string path;
  uint64_t size = 0;
};

// What files, folders and patterns stand for. It does not depend on their order.
struct Found {
  std::vector<Recording> recordings;           // by path
  std::map<std::string, std::string> missing;  // why a name gave none
  uint64_t repeated = 0;                       // further names of those recordings
  std::map<std::string, Recording> archived;   // those left out, by the path of their archive
  // Each lies beside a recording and has its name, but holds only a part of it, or another.
  std::vector<std::string> unlike_archives;
};
Found find_recordings(const std::vector<std::string>& names);

// The path, and whatever else the recording is made of.
std::vector<std::string> parts_of(const std::string& recording);

// Runs of recordings, to be taken in order. There are several for each worker, so that a lost one
// takes little with it, and they get smaller, so that all workers end at much the same time.
std::vector<std::span<const Recording>> in_batches(std::span<const Recording> recordings,
                                                   size_t workers);

}  // namespace branchline::query::fleet
