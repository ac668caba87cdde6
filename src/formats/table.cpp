#include "formats/table.h"

#include <array>

#include "formats/bts/format.h"
#include "formats/coresight/format.h"
#include "formats/pt/format.h"
#include "formats/spe/format.h"

namespace branchline::formats {

input::Formats all() {
  static constexpr std::array kTable = {
      &pt::kFormat,
      &bts::kFormat,
      &coresight::kFormat,
      &spe::kFormat,
  };
  return kTable;
}

}  // namespace branchline::formats
