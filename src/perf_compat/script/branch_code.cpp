#include "perf_compat/script/branch_code.h"

#include <utility>

#include "base/text.h"
#include "perf_compat/script/source_code.h"
#include "perf_compat/script/source_text.h"
#include "symbols/fetch.h"

namespace branchline::perf_compat::script {
namespace {

using perfdata::BranchEntry;

// perf's limit. A longer way is that between two branches that did not follow each other.
constexpr uint64_t kLongestRange = 16368;

struct Listing {
  std::string& out;
  const samples::Sample& sample;
  const Layout& layout;
  symbols::Resolver& resolver;
  SourceCode* source_code;
  const symbols::Symbol* symbol = nullptr;  // that was named last
  uint64_t cycles = 0;                      // so far

  // From `start` up to and including the branch.
  void append_range(uint64_t start, const BranchEntry& branch, bool has_start) {
    if (!can_list(start, branch.from)) return;
    uint64_t address = start;
    for (unsigned count = 1; address <= branch.from; ++count) {
      const symbols::Code code = code_at(address);
      if (code.bytes.empty()) break;
      append_symbol(address);
      if (address == branch.from) {
        return append_instruction(address, code, remark_on(branch, has_start ? count : 0));
      }
      append_instruction(address, code, "");
      address += code.bytes.size();
    }
    out += "\tmismatch of LBR data and executable\n";
  }

  // The last branches before a sample may be missing, so this may meet one.
  void append_last_range(uint64_t start) {
    constexpr uint64_t kLookAhead = 128;
    const uint64_t end = sample.ip >= start ? sample.ip : start + kLookAhead;
    if (!can_list(start, end)) start = sample.ip;
    append_symbol(start);
    for (uint64_t address = start; address <= end;) {
      const symbols::Code code = code_at(address);
      if (code.bytes.empty()) return;
      append_instruction(address, code, "");
      if (address == sample.ip) return;
      const isa::Exit exit = isa::decode_instruction(code.bytes, code.set)->exit;
      if (exit != isa::Exit::kRunOn && exit != isa::Exit::kConditional) {
        out += "\t... not reaching sample ...\n";
        return;
      }
      address += code.bytes.size();
    }
  }

 private:
  const symbols::Location& locate(uint64_t address) {
    return resolver.resolve_anywhere(sample.thread->memory, address);
  }
  symbols::Code code_at(uint64_t address) { return symbols::instruction_at(locate(address)); }

  // If not, it says why, unless trace ended or began there.
  bool can_list(uint64_t start, uint64_t end) {
    if (start == 0 || end == 0) return false;
    if ((start ^ end) >> 63 != 0) {
      append(out, "\tblock {:x}-{:x} transfers between kernel and user\n", start, end);
    } else if (end - start > kLongestRange) {
      append(out, "\tblock {:x}-{:x} ({}) too long to dump\n", start, end, end - start);
    } else if (code_at(start).bytes.empty()) {
      append(out, "\tcannot resolve {:x}-{:x}\n", start, end);
    } else {
      return true;
    }
    return false;
  }

  void append_symbol(uint64_t address) {
    const symbols::Location& location = locate(address);
    if (location.symbol == nullptr || location.symbol == symbol) return;
    symbol = location.symbol;
    out.append("\t").append(symbol->name);
    if (location.symbol_offset != 0) append(out, "+{}", location.symbol_offset);
    out += ':';
    if (layout.has(Field::kSourceLine)) {
      const std::string line = source_places(location, false)[0].line;
      if (!line.empty()) out.append("\t").append(line, line.find_first_not_of("\n "));
    }
    out += '\n';
  }

  void append_instruction(uint64_t address, const symbols::Code& code, const std::string& remark) {
    constexpr size_t kRemarkColumn = 30;
    std::string text = "insn: ";
    for (const uint8_t byte : code.bytes) append(text, "{:02x} ", byte);
    if (layout.has(Field::kBranchCodeAsText))
      text = isa::disassemble(code.bytes, address, code.set);
    append(out, "\t{:016x}\t", address);
    append_left(out, text, remark.empty() ? 0 : kRemarkColumn);
    out.append(remark) += '\n';
    if (source_code != nullptr) source_code->append(out, *sample.thread, locate(address));
  }

  // `instructions` ran since the branch before; 0 if that is not known.
  std::string remark_on(const BranchEntry& branch, unsigned instructions) {
    std::string text = "\t#";
    for (const auto& [bit, word] : {std::pair(BranchEntry::kPredicted, " PRED"),
                                    {BranchEntry::kMispredicted, " MISPRED"},
                                    {BranchEntry::kInTransaction, " INTX"},
                                    {BranchEntry::kAborted, " ABORT"}}) {
      if ((branch.flags & bit) != 0) text += word;
    }
    const uint64_t taken = branch.flags >> 4 & 0xffff;
    if (taken == 0) return text;
    append(text, " {} cycles [{}]", taken, cycles += taken);
    if (instructions != 0) append(text, " {:.2f} IPC", static_cast<float>(instructions) / taken);
    return text;
  }
};

}  // namespace

void append_branch_code(std::string& out, const samples::Sample& sample, const Layout& layout,
                        symbols::Resolver& resolver, SourceCode* source_code) {
  const auto& branches = sample.branches;  // newest first
  if (branches.empty()) return;
  out += '\n';
  Listing listing{out, sample, layout, resolver, source_code};
  listing.append_range(branches.back().from, branches.back(), false);
  for (size_t i = branches.size() - 1; i-- != 0;) {
    listing.append_range(branches[i + 1].to, branches[i], true);
  }
  if (branches[0].from != sample.ip && (branches[0].flags & BranchEntry::kAborted) == 0) {
    listing.append_last_range(branches[0].to);
  }
}

}  // namespace branchline::perf_compat::script
