#include "engine/table.h"

#include <array>

#include "engine/bts.h"
#include "engine/coresight_format.h"
#include "engine/intel_pt.h"
#include "engine/spe.h"

namespace branchline::engine {

Formats all_formats() {
  static constexpr std::array kTable = {
      &kIntelPtFormat,
      &kBtsFormat,
      &kCoreSightFormat,
      &kSpeFormat,
  };
  return kTable;
}

}  // namespace branchline::engine
