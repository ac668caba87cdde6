#include "formats/coresight/etm/trail.h"

#include <bit>

#include "trace/batch.h"

namespace branchline::formats::coresight::etm {
namespace {

using trace::Step;

Stretch read_stretch(std::span<const uint64_t> words) {
  return {{std::bit_cast<trace::Block*>(words[0]), words[1]}, words[2]};
}

class Table final : public trace::TrailTable {
 public:
  void unfold(std::span<const uint64_t> paths, uint64_t time,
              std::vector<Step>& steps) const override {
    for (; paths.size() > Stretch::kWords; paths = paths.subspan(Stretch::kWords)) {
      const trace::LoadedBlock end = read_stretch(paths.subspan(Stretch::kWords)).start;
      for (auto [place, atoms] = read_stretch(paths); atoms != 1; atoms >>= 1) {
        const trace::Block& block = *place.block;
        const trace::LoadedBlock next = atoms > 3 ? place.next((atoms & 1) != 0) : end;
        const bool taken = (atoms & block.flags & isa::branch::kBranch) != 0;
        steps.push_back({place.last_address(), taken ? next.address() : 0, time, &block,
                         block.flags, block.last(), block.count,
                         taken ? Step::Kind::kBranch : Step::Kind::kRange, 0});
        place = next;
      }
    }
  }
};

}  // namespace

const trace::TrailTable& stretch_table() {
  static const Table table;
  return table;
}

}  // namespace branchline::formats::coresight::etm
