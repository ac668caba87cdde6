#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "perf_compat/sqlite/schema.h"
#include "perfdata/records.h"

namespace branchline::perf_compat::sqlite {

// Writes the rows of threads and their names, as they are first referred to.
class Tasks {
 public:
  struct Ids {
    uint64_t thread = 0;
    uint64_t program = 0;  // the name that the process got at its last exec
  };

  explicit Tasks(Schema& schema) : schema_(schema) {}

  void rename(const perfdata::Comm& comm, uint64_t time);
  void fork(const perfdata::Task& task);

  Ids ids_of(int32_t pid, int32_t tid);
  bool is_named(int32_t tid) const;

 private:
  struct Name {
    std::string text;
    uint64_t time = 0;
    bool exec = false;
    uint64_t id = 0;
  };
  struct Task {
    int32_t pid = -1;
    uint64_t id = 0;
    bool named = false;
    std::shared_ptr<Name> name;
    std::shared_ptr<Name> program;
  };

  Task& find(int32_t pid, int32_t tid);
  void write(Name& name, const Task& task);

  Schema& schema_;
  std::unordered_map<int32_t, Task> tasks_;  // by tid
  bool marks_exec_ = false;                  // old kernels do not
};

}  // namespace branchline::perf_compat::sqlite
