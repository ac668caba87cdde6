#pragma once

#include <memory>

#include "formats/pt/config.h"
#include "trace/decoder.h"

namespace branchline::formats::pt {

std::unique_ptr<trace::Protocol> make_protocol(Config config);

}  // namespace branchline::formats::pt
