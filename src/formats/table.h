#pragma once

#include "input/format.h"

namespace branchline::formats {

// Every kind of trace that the program reads.
input::Formats all();

}  // namespace branchline::formats
