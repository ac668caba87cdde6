#pragma once

#include <memory>

#include "decode/pt/config.h"
#include "trace/decoder.h"

namespace branchline::decode::pt {

std::unique_ptr<trace::Protocol> make_protocol(Config config);

}  // namespace branchline::decode::pt
