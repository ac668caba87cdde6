#pragma once

#include "input/format.h"

namespace branchline::formats::toy {

// A kind of trace that no hardware makes, as an example and for test_toy_format.py. It has a packet
// for each block that ran, and no times. Its description is one word: the type of its PMU.
extern const input::Format kFormat;

}  // namespace branchline::formats::toy
