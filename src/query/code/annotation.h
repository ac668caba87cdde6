#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "isa/syntax.h"
#include "query/code/counts.h"
#include "query/code/source_files.h"

namespace branchline::query::code {

struct Target {
  std::string name;
  uint64_t count;
};

// Where an indirect branch led, most often first.
std::vector<Target> targets_of(const Instruction& branch);

// A function's source and disassembly, with counts. All text is printable. Times are in `unit`.
struct Annotation {
  struct Line {
    std::string file;
    uint32_t number = 0;
    std::optional<std::string> text;  // unless the file cannot be read
    bool is_newer = false;            // see SourceFiles::is_newer()
    bool has_code = false;            // or else it is there to connect those that have
    uint64_t count = 0;               // of the instruction that ran most often
    uint64_t instructions = 0;
    double time = 0;
  };

  struct Row {
    uint64_t address = 0;  // as objdump shows it
    std::string bytes;     // in hexadecimal
    std::string text;
    std::optional<size_t> line;  // indexes `lines`
    std::string inlined;         // the innermost inlined function that it is from
    uint64_t count = 0;
    double time = 0;
    bool is_conditional = false;
    uint64_t taken = 0;
    uint64_t not_taken = 0;
    std::optional<uint64_t> target;  // the address of a direct branch's
    std::string target_name;         // the same, if it is in another function
    std::vector<Target> targets;     // of an indirect branch
  };

  std::string function;
  std::string binary;
  std::string file;  // in which the function is defined; empty if unknown
  uint64_t instructions = 0;
  double time = 0;
  TimeUnit unit = TimeUnit::kNone;
  std::vector<Line> lines;  // those of `file` first, and then by file and number
  std::vector<Row> rows;    // by address, with the code that did not run
};

Annotation annotate(const FunctionCounts& function, TimeUnit unit, SourceFiles& sources,
                    isa::Syntax syntax = isa::Syntax::kAtt);

// The same from the start, for the times, CPUs and threads that `filter` keeps. It has no rows if
// the function did not run there. The session must have instruction trace.
Annotation annotate(Session& session, const Filter& filter, const symbols::Image& image,
                    const symbols::Symbol& function);

}  // namespace branchline::query::code
