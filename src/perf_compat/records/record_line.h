#pragma once

#include <string>
#include <string_view>

#include "perfdata/record.h"
#include "perfdata/records.h"

namespace branchline::perf_compat {

// A record as `script --show-*-events` prints it, from "PERF_RECORD_" to the newline.
// `symbol` is where a TEXT_POKE lands, as "name+0x1f", if that is known.
void append_record_line(std::string& out, const perfdata::Record& record,
                        std::string_view symbol = {});

// The same without the type's name. False, with nothing appended, for a type with no such text.
bool append_record_fields(std::string& out, const perfdata::Record& record,
                          std::string_view symbol = {});

// " instruction trace error type 1 time ...", to the newline.
void append_auxtrace_error(std::string& out, const perfdata::AuxtraceError& error);

}  // namespace branchline::perf_compat
