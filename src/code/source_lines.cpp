#include "code/source_lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <mutex>
#include <string>
#include <unordered_map>

#include "code/binary.h"
#include "code/expand.h"

namespace branchline::code {
namespace {

constexpr unsigned kDwarfGnuDiscriminator = 0x2136;
constexpr int kMaxNesting = 256;

struct Range {
  uint64_t start;
  uint64_t end;
  size_t owner;
};

void add_ranges(Dwarf_Die& die, size_t owner, std::vector<Range>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // The linker moves the code that it discards to address 0 or 1.
    if (start > 1 && start < end) ranges.push_back({start, end, owner});
  }
}

void sort_ranges(std::vector<Range>& ranges) {
  std::stable_sort(ranges.begin(), ranges.end(),
                   [](const Range& a, const Range& b) { return a.start < b.start; });
}

const Range* find_range(const std::vector<Range>& ranges, uint64_t address) {
  const auto after = std::partition_point(ranges.begin(), ranges.end(),
                                          [&](const Range& r) { return r.start <= address; });
  return after != ranges.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

uint32_t number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &value);
  return value;
}

std::string_view text_of(Dwarf_Die& die, std::initializer_list<unsigned> names) {
  for (const unsigned name : names) {
    Dwarf_Attribute attribute;
    if (const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute))) {
      return text;
    }
  }
  return {};
}

struct DwarfFile {
  explicit DwarfFile(std::unique_ptr<Binary> file)
      : binary(with_zstd_sections_expanded(std::move(file))) {
    // libelf rewrites the header of each section that it decompresses.
    if (binary != nullptr && binary->file() != nullptr && binary->file()->allow_writing()) {
      dwarf.reset(dwarf_begin_elf(binary->elf(), DWARF_C_READ, nullptr));
    }
  }

  void share(const DwarfFile& shared) const {
    if (dwarf == nullptr) return;
    if (shared.dwarf != nullptr) return dwarf_setalt(dwarf.get(), shared.dwarf.get());
    // libdw would follow the link itself, and take whichever build it found.
    for (const Binary::Section& section : binary->sections()) {
      if (section.name != ".gnu_debugaltlink") continue;
      const std::string_view link = binary->contents(section);
      std::fill_n(const_cast<char*>(link.data()), link.size(), '\0');
    }
  }

  std::unique_ptr<Binary> binary;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{nullptr, dwarf_end};
};

// A function, or a call that was inlined into one.
struct Scope {
  Dwarf_Die die;
  std::vector<Range> inlined;
};

struct Unit {
  Dwarf_Die die;
  std::vector<Scope> scopes;  // the first stands for the unit, and holds its functions
  std::unordered_map<const char*, std::string> paths;

  void read_scopes(Dwarf_Die parent, size_t outer, int nesting) {
    Dwarf_Die child;
    if (nesting > kMaxNesting || dwarf_child(&parent, &child) != 0) return;
    do {
      const int tag = dwarf_tag(&child);
      size_t scope = outer;
      if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
          (dwarf_hasattr(&child, DW_AT_low_pc) != 0 || dwarf_hasattr(&child, DW_AT_ranges) != 0)) {
        scope = scopes.size();
        scopes.push_back({child});
        add_ranges(child, scope, scopes[tag == DW_TAG_subprogram ? 0 : outer].inlined);
      }
      read_scopes(child, scope, nesting + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
  }

  std::string_view path(const char* name) {
    if (name == nullptr || *name == '/') return name != nullptr ? name : "";
    const auto [entry, is_new] = paths.try_emplace(name, name);
    if (is_new) {
      const std::string folder(text_of(die, {DW_AT_comp_dir}));
      // libdw has put a relative folder in front already.
      if (folder.starts_with('/')) entry->second.insert(0, folder + '/');
    }
    return entry->second;
  }

  SourceLine source_of(Dwarf_Line* row) {
    if (row == nullptr) return {};
    int line = 0;
    int column = 0;
    unsigned discriminator = 0;
    dwarf_lineno(row, &line);
    dwarf_linecol(row, &column);
    dwarf_linediscriminator(row, &discriminator);
    return {path(dwarf_linesrc(row, nullptr, nullptr)), static_cast<uint32_t>(line),
            static_cast<uint32_t>(column), discriminator};
  }

  SourceLine call_site_of(Dwarf_Die& call) {
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&die, &files, nullptr);
    return {path(dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr)),
            number_of(call, DW_AT_call_line), number_of(call, DW_AT_call_column),
            number_of(call, kDwarfGnuDiscriminator)};
  }

  std::vector<SourceFrame> frames_at(uint64_t address) {
    if (scopes.empty()) {
      scopes.push_back({die});
      read_scopes(die, 0, 0);
      for (Scope& scope : scopes) sort_ranges(scope.inlined);
    }
    std::vector<SourceFrame> frames;
    for (size_t at = 0; const Range* range = find_range(scopes[at].inlined, address);) {
      at = range->owner;
      Dwarf_Die& scope = scopes[at].die;
      if (!frames.empty()) frames.back().at = call_site_of(scope);
      frames.push_back({text_of(scope, {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}),
                        number_of(scope, DW_AT_decl_line)});
    }
    if (!frames.empty()) frames.back().at = source_of(dwarf_getsrc_die(&die, address));
    std::reverse(frames.begin(), frames.end());
    return frames;
  }

  // By address.
  std::vector<LineRow> rows() {
    std::vector<LineRow> rows;
    Dwarf_Lines* table = nullptr;
    size_t count = 0;
    if (dwarf_getsrclines(&die, &table, &count) != 0) return rows;
    for (size_t i = 0; i + 1 < count; ++i) {
      Dwarf_Line* row = dwarf_onesrcline(table, i);
      Dwarf_Addr start = 0;
      Dwarf_Addr end = 0;
      bool ends_sequence = false;
      bool starts_statement = false;
      dwarf_lineaddr(row, &start);
      dwarf_lineaddr(dwarf_onesrcline(table, i + 1), &end);
      dwarf_lineendsequence(row, &ends_sequence);
      dwarf_linebeginstatement(row, &starts_statement);
      if (!ends_sequence) rows.push_back({start, end - start, source_of(row), starts_statement});
    }
    return rows;
  }
};

}  // namespace

// Clang leaves .debug_aranges out, and libdw needs it, so the units are indexed here.
class SourceLines::Reader {
 public:
  Reader(std::unique_ptr<Binary> dwarf, std::unique_ptr<Binary> shared)
      : shared_(std::move(shared)), file_(std::move(dwarf)) {
    shared_.share(DwarfFile(nullptr));
    file_.share(shared_);
    Dwarf_Die die;
    for (Dwarf_CU* unit = nullptr;
         dwarf_get_units(file_.dwarf.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
      const size_t before = ranges_.size();
      add_ranges(die, units.size(), ranges_);
      if (ranges_.size() > before) units.push_back({die});
    }
    sort_ranges(ranges_);
  }

  Unit* unit_at(std::optional<uint64_t> address) {
    const Range* range = address ? find_range(ranges_, *address) : nullptr;
    return range != nullptr ? &units[range->owner] : nullptr;
  }

  std::mutex mutex;
  std::vector<Unit> units;

 private:
  DwarfFile shared_;
  DwarfFile file_;
  std::vector<Range> ranges_;
};

SourceLines::SourceLines(std::unique_ptr<Binary> dwarf, std::unique_ptr<Binary> shared,
                         std::span<const Segment> layout, std::optional<uint64_t> relocation)
    : relocation_(relocation),
      reader_(std::make_unique<Reader>(std::move(dwarf), std::move(shared))) {
  std::copy_if(layout.begin(), layout.end(), std::back_inserter(code_),
               [](const Segment& segment) { return segment.executable; });
}

SourceLines::SourceLines(std::vector<LineRow> rows) : SourceLines(nullptr, nullptr, {}, {}) {
  rows_ = std::move(rows);
}

SourceLines::~SourceLines() = default;

bool SourceLines::empty() const { return rows_.empty() && reader_->units.empty(); }

std::optional<uint64_t> SourceLines::address_of(uint64_t position) const {
  if (relocation_) return position - *relocation_;
  for (const Segment& segment : code_) {
    const uint64_t offset = position - segment.file_offset;
    if (offset < segment.file_size) return segment.address + offset;
  }
  return std::nullopt;
}

std::optional<uint64_t> SourceLines::position_of(uint64_t address) const {
  for (const Segment& segment : code_) {
    const uint64_t offset = address - segment.address;
    if (offset >= segment.file_size) continue;
    return relocation_ ? address + *relocation_ : segment.file_offset + offset;
  }
  return std::nullopt;
}

SourceLine SourceLines::line_at(uint64_t position) const {
  const auto after = std::ranges::upper_bound(rows_, position, {}, &LineRow::start);
  if (after != rows_.begin() && position - after[-1].start < after[-1].size)
    return after[-1].source;
  const std::optional<uint64_t> address = address_of(position);
  Unit* unit = reader_->unit_at(address);
  if (!address || unit == nullptr) return {};
  const std::lock_guard lock(reader_->mutex);
  return unit->source_of(dwarf_getsrc_die(&unit->die, *address));
}

std::vector<SourceFrame> SourceLines::frames_at(uint64_t position) const {
  const std::optional<uint64_t> address = address_of(position);
  Unit* unit = reader_->unit_at(address);
  if (!address || unit == nullptr) return {};
  const std::lock_guard lock(reader_->mutex);
  return unit->frames_at(*address);
}

void SourceLines::for_each_row(const std::function<void(const LineRow&)>& visit) const {
  for (const LineRow& row : rows_) visit(row);
  for (Unit& unit : reader_->units) {
    std::unique_lock lock(reader_->mutex);
    const std::vector<LineRow> rows = unit.rows();
    lock.unlock();
    for (LineRow row : rows) {
      const std::optional<uint64_t> position = position_of(row.start);
      // Each unit that had a copy of an inline function may claim the one that was kept.
      if (!position || reader_->unit_at(row.start) != &unit) continue;
      row.start = *position;
      visit(row);
    }
  }
}

}  // namespace branchline::code
