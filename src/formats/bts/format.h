#pragma once

#include "input/format.h"

namespace branchline::formats::bts {

// Intel's Branch Trace Store.
extern const input::Format kFormat;

}  // namespace branchline::formats::bts
