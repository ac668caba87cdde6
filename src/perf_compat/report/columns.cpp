#include "perf_compat/report/columns.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "base/wording.h"
#include "perf_compat/report/access.h"

namespace branchline::perf_compat::report {
namespace {

constexpr size_t kPercentWidth = 8;
constexpr size_t kSamplesWidth = 12;
constexpr size_t kTidWidth = 8;    // with its colon
constexpr size_t kLevelWidth = 4;  // "[.] "
constexpr size_t kAddressDigits = 16;
constexpr std::string_view kGap = "  ";

void append_cut(std::string& out, std::string_view text, size_t width) {
  append_left(out, cut(text, width), width);
}

void append_image(std::string& out, const FunctionOrAddress& place, size_t width) {
  append_cut(out, place.image != nullptr ? place.image->short_name() : "[unknown]", width);
}

// Overwrites the digits before `end`.
void write_address(char* end, uint64_t address) {
  static constexpr auto kPairs = [] {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::array<std::array<char, 2>, 256> pairs{};
    for (size_t byte = 0; byte < 256; ++byte)
      pairs[byte] = {kDigits[byte / 16], kDigits[byte % 16]};
    return pairs;
  }();
#pragma GCC unroll 8
  for (size_t i = 0; i < sizeof address; ++i, address >>= 8) {
    std::memcpy(end -= 2, &kPairs[address & 0xff], 2);
  }
}

void append_symbol(std::string& out, const FunctionOrAddress& place, char level, uint64_t address) {
  out += {'[', level, ']', ' '};
  if (place.symbol != nullptr) {
    out += place.symbol->name;
    return;
  }
  if (address != 0) out += "0x";
  out.append(kAddressDigits, '0');
  write_address(out.data() + out.size(), address);
}

void append_percent(std::string& out, double percent, size_t width) {
  out += ' ';
  // Most rows of an exact profile round to nothing, and formatting a double is slow.
  append_right(out, percent < 0.004 ? "0.00" : fmt::format("{:.2f}", percent), width);
  out += '%';
}

size_t symbol_width(const FunctionOrAddress& place) {
  return kLevelWidth + (place.symbol != nullptr ? place.symbol->name.size() : kAddressDigits + 2);
}

std::string_view mispredicted(uint64_t flags) {
  if ((flags & perfdata::BranchEntry::kPredicted) != 0) return "N";
  return (flags & perfdata::BranchEntry::kMispredicted) != 0 ? "Y" : "N/A";
}

}  // namespace

Columns::Columns(const Settings& settings, const history::History& history, const Table& table)
    : settings_(settings), history_(history), totals_(table.totals()) {
  const size_t members = totals_.size();
  for (const auto [figure, key] : settings.fields) {
    if (figure == Figure::kSamples || figure == Figure::kPeriod) {
      columns_.push_back(
          {figure == Figure::kSamples ? "Samples" : "Period", kSamplesWidth * members, figure});
    } else if (figure != Figure::kNone) {
      const std::string_view own = settings.children ? "Self" : "Overhead";
      columns_.push_back(
          {figure == Figure::kChildren ? "Children" : own, kPercentWidth * members, figure});
    } else if (std::ranges::count(settings.elided, key) == 0) {
      columns_.push_back({heading_of(key), heading_of(key).size(), figure, key});
    }
  }
  table.for_each_face([this](const Face& face) {
    for (Column& column : columns_) {
      if (column.figure != Figure::kNone) continue;
      column.width = std::max(column.width, width_needed(column.key, face));
    }
  });
}

// The name that the thread ended with.
std::string_view Columns::last_comm(const Origin& origin) const {
  if (!ended_ || ended_->tid != origin.tid)
    ended_ = history_.thread(origin.pid, origin.tid, history::kNever);
  return ended_->identity == origin.thread ? ended_->comm : origin.comm.text;
}

size_t Columns::width_needed(Key key, const Face& face) const {
  const auto image_width = [&](const FunctionOrAddress& place, bool counts_without_symbol) {
    const bool named = place.symbol != nullptr;
    const bool leaves_room = !named && settings_.separator.empty() && !settings_.dso_filter;
    const bool counts = place.image != nullptr && (named || counts_without_symbol);
    return std::max(leaves_room ? kAddressDigits : 0,
                    counts ? place.image->short_name().size() : 0);
  };
  switch (key) {
    // perf measures the thread's last name, so it can cut an earlier, longer one.
    case Key::kComm: return last_comm(*face.origin).size();
    case Key::kPid: return kTidWidth + last_comm(*face.origin).size();
    case Key::kDso: return image_width(*face.place, true);
    case Key::kDsoFrom: return image_width(*face.origin->source, false);
    case Key::kDsoTo: return image_width(*face.place, false);
    case Key::kSymbol:
    case Key::kSymbolTo: return symbol_width(*face.place);
    case Key::kSourceLine: return face.place->source_name().line.size();
    case Key::kSourceFile: return face.place->source_name().file.size();
    case Key::kSymbolFrom: return symbol_width(*face.origin->source);
    case Key::kDataDso: {
      const FunctionOrAddress& data = *face.origin->access->place;
      return data.image != nullptr ? data.image->short_name().size() : image_width(data, false);
    }
    default: return is_about_access(key) ? access_width(key, *face.origin->access) : 0;
  }
}

void Columns::append_headings(std::string& out) const {
  const std::string_view gap = settings_.separator.empty() ? kGap : settings_.separator;
  std::string dots;
  for (const Column& column : columns_) {
    out += dots.empty() ? "# " : gap;
    (column.figure != Figure::kNone ? append_right : append_left)(out, column.heading,
                                                                  column.width);
    dots.append(dots.empty() ? "# " : kGap).append(column.width, '.');
  }
  out += '\n';
  if (settings_.separator.empty()) out += dots + "\n#\n";
}

void Columns::append_figure(std::string& out, Figure figure, const Row& row) const {
  const bool aligned = settings_.separator.empty();
  for (size_t member = 0; member < totals_.size(); ++member) {
    const Row::Share& share = row.share(member);
    if (figure == Figure::kSamples || figure == Figure::kPeriod) {
      append(out, " {:{}}", figure == Figure::kSamples ? share.self.samples : share.self.period,
             aligned ? kSamplesWidth - 1 : 1);
      continue;
    }
    const uint64_t period = figure == Figure::kChildren ? share.with_children : share.self.period;
    const uint64_t total = totals_[member].period;
    append_percent(out, total != 0 ? 100.0 * period / total : 0.0, aligned ? kPercentWidth - 2 : 1);
  }
}

void Columns::append_key(std::string& out, const Column& column, const Row& row) const {
  const Face& face = row.face;
  const Origin& origin = *face.origin;
  switch (column.key) {
    case Key::kPid:
      append(out, "{:7}:", origin.tid);
      return append_cut(out, last_comm(origin), column.width - kTidWidth);
    case Key::kComm: return append_cut(out, origin.comm.text, column.width);
    case Key::kDso:
    case Key::kDsoTo: return append_image(out, *face.place, column.width);
    case Key::kDsoFrom: return append_image(out, *origin.source, column.width);
    case Key::kSymbol: return append_symbol(out, *face.place, face.level, face.address);
    case Key::kSymbolFrom:
    case Key::kSymbolTo: {
      const FunctionOrAddress& end = column.key == Key::kSymbolFrom ? *origin.source : *face.place;
      return append_symbol(out, end, branch_level(end), end.relative_address);
    }
    case Key::kSourceLine: out += face.place->source_name().line; return;
    case Key::kSourceFile: out += face.place->source_name().file; return;
    case Key::kCpu:
      return append(out, "{:0{}}", origin.cpu, column.width + (origin.cpu < 0 ? 1 : 0));
    case Key::kIpc: return append_left(out, settings_.branches ? "-" : "-      -", column.width);
    case Key::kMispredict: return append_left(out, mispredicted(origin.branch_flags), column.width);
    case Key::kCycles: {
      const uint64_t cycles = origin.branch_flags >> kCyclesShift;
      return append_left(out, cycles != 0 ? std::to_string(cycles) : "-", column.width);
    }
    case Key::kDataDso: return append_image(out, *origin.access->place, column.width);
    default:
      return append_access(out, column.key, *origin.access, row.leader.self.samples, face.level);
  }
}

// True of most rows of an exact profile of code without symbols.
bool Columns::differs_in_address_alone(const Row& row) const {
  if (!laid_out_ || totals_.size() != 1 || settings_.branches) return false;
  const Face& last = laid_out_->face;
  return row.leader == laid_out_->leader && row.face.origin == last.origin &&
         row.face.place->image == last.place->image &&
         row.face.place->source == last.place->source && row.face.place->symbol == nullptr &&
         last.place->symbol == nullptr && row.face.level == last.level && row.face.address != 0 &&
         last.address != 0 && settings_.separator.empty();
}

void Columns::append_row(std::string& out, const Row& row) {
  if (!differs_in_address_alone(row)) {
    lay_out(row);
    out += line_;
    return;
  }
  const size_t start = out.size();
  out += line_;
  for (const size_t end : address_ends_) write_address(&out[start + end], row.face.address);
}

void Columns::lay_out(const Row& row) {
  laid_out_ = row;
  address_ends_.clear();
  std::string& out = line_;
  out.clear();
  const std::string& separator = settings_.separator;
  for (const Column& column : columns_) {
    if (separator.empty()) out += kGap;
    if (&column != columns_.data()) out += separator;
    const size_t start = out.size();
    if (column.figure != Figure::kNone) {
      append_figure(out, column.figure, row);
    } else {
      append_key(out, column, row);
      if (column.key == Key::kSymbol) address_ends_.push_back(out.size());
      if (!separator.empty()) std::replace(out.begin() + start, out.end(), separator[0], '.');
    }
    const bool last = &column == &columns_.back() &&
                      (column.figure != Figure::kNone || column.key == settings_.keys.back());
    if (!last) out.resize(std::max(out.size(), start + column.width), ' ');
  }
  out += '\n';
}

}  // namespace branchline::perf_compat::report
