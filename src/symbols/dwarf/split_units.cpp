#include "symbols/dwarf/split_units.h"

namespace branchline::symbols::dwarf {

Unit* SplitUnits::find_in(const File& file, uint64_t id) {
  const std::optional<Sections> packaged = file.packaged(id);
  for (const Sections& sections : packaged ? std::vector{*packaged} : file.parts()) {
    for (Unit& unit : units_.emplace_back(sections)) {
      if (unit.split_id() == id) return &unit;
    }
    units_.pop_back();
  }
  return nullptr;
}

Unit* SplitUnits::find(Unit& skeleton) {
  const uint64_t id = skeleton.split_id();
  Unit* unit = package_ != nullptr && package_->packaged(id) ? find_in(*package_, id) : nullptr;
  const auto taker = [&](bool is_package) {
    return [&, is_package](std::unique_ptr<files::Binary> binary) {
      auto file = std::make_unique<File>(std::move(binary), File::Kind::kSplit);
      if (!is_package || file->packaged(id)) unit = find_in(*file, id);
      if (unit == nullptr) return false;
      if (is_package) package_ = file.get();
      files_.push_back(std::move(file));
      return true;
    };
  };
  for (const files::SplitFinder& finder : finders_) {
    if (unit != nullptr) break;
    if (package_ == nullptr && finder.find_package(debug_file_, taker(true))) break;
    finder.find_object(skeleton.text(skeleton.root().find(Field::kCompDir)),
                       skeleton.text(skeleton.root().find(Field::kDwoName)), id, taker(false));
  }
  if (unit != nullptr) unit->join(skeleton);
  return unit;
}

}  // namespace branchline::symbols::dwarf
