#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace branchline {

// Knows the files that one command, or one recording of the library, reads. Most of them come to
// light only while it decodes, so whatever opens a file reports to its thread's watch, if it has
// one.
class InputWatch {
 public:
  // Makes `watch` this thread's for a while. The workers that it starts inherit it.
  class Scope {
   public:
    explicit Scope(InputWatch* watch);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    InputWatch* earlier_;
  };

  // Is given each new mapping of a whole file, before anything is read from it.
  using OnMapped = std::function<void(int file, const struct stat& status, void* start)>;

  explicit InputWatch(OnMapped on_mapped = {}) : on_mapped_(std::move(on_mapped)) {}

  static InputWatch* current();

  // From now on, note_input() throws UsageError for this file.
  static void note_output(const struct stat& status, const std::string& name);
  static void note_input(const struct stat& status);
  // For a file that is wanted, even if a copy of it is read in its place.
  static void note_input(const std::string& path);
  static void note_mapping(int file, const struct stat& status, const std::string& path,
                           void* start);

  // Changes when a file is written, replaced or removed. 0 if there is none. Machines that share
  // the file get the same number.
  static uint64_t stamp_of(const std::string& path);
  using Stamps = std::map<std::string, uint64_t>;
  // Has note_search() fill `stamps`, which must outlive the watch.
  void keep_searches(Stamps& stamps) { stamps_ = &stamps; }
  // For every path at which an input is sought, before it is read, and even if nothing is there.
  static void note_search(const std::string& path);

  // Throws Error if an output was an input too, or if a file has shrunk since it was mapped. What
  // was made of the inputs is then worthless.
  static void verify();

 private:
  using FileId = std::pair<dev_t, ino_t>;
  struct Mapped {
    std::string path;
    off_t size;
  };

  OnMapped on_mapped_;
  Stamps* stamps_ = nullptr;
  std::mutex mutex_;
  std::map<FileId, std::string> outputs_;
  std::map<FileId, Mapped> mapped_;
  std::string clash_;  // a search for a file may have swallowed the exception
};

}  // namespace branchline
