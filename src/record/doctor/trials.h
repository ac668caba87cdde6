#pragma once

#include <string>
#include <vector>

#include "record/doctor/known_program.h"
#include "record/hardware.h"

namespace branchline::record::doctor {

struct Trial {
  std::string mode;
  bool passed;
  std::string finding;
  std::string transcript;  // the commands and their messages
};

// Records the known program with this very program's `record`, and decodes it with its `script`.
class Trials {
 public:
  // With a `folder`, which must be new, the files stay there. Throws Error.
  explicit Trials(std::string folder);
  ~Trials();
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;

  // One for each mode that the hardware has.
  std::vector<Trial> run(const TraceHardware& hardware) const;
  Trial run_emulated() const;

 private:
  Trial run_one(const std::string& source, std::string mode, std::vector<std::string> options,
                bool traces_branches) const;

  bool keeps_files_;
  std::string folder_;
  std::string path_;
  KnownProgram program_;
};

}  // namespace branchline::record::doctor
