#include "perf_compat/script/line_body.h"

#include <array>
#include <charconv>

#include "base/text.h"
#include "base/wording.h"
#include "perf_compat/records/notation.h"
#include "perf_compat/records/sample_fields.h"
#include "perf_compat/script/branch_code.h"
#include "perf_compat/script/source_text.h"
#include "perf_compat/script/trace_text.h"
#include "symbols/fetch.h"
#include "symbols/image.h"

namespace branchline::perf_compat::script {
namespace {

using enum Field;
using samples::Sample;
namespace branch = isa::branch;

constexpr size_t kAddressWidth = 16;

// Fields whose text depends on more than a sample's addresses and flags.
constexpr FieldSet kUncached = {kTrace,
                                kSynth,
                                kDataSource,
                                kWeight,
                                kPhysAddr,
                                kDataPageSize,
                                kCodePageSize,
                                kBpfOutput,
                                kBranchStack,
                                kUserRegisters,
                                kInterruptRegisters,
                                kBranchStackSymbols,
                                kBranchStackOffsets,
                                kBranchCode,
                                kInstructionLatency};

void append_hex(std::string& out, uint64_t value, size_t width = 0) {
  std::array<char, 16> digits;
  const char* end = std::to_chars(digits.begin(), digits.end(), value, 16).ptr;
  append_right(out, {digits.data(), end}, width);
}

void append_symbol(std::string& out, const symbols::Location& location, bool with_offset) {
  if (location.symbol == nullptr) {
    out += "[unknown]";
    return;
  }
  out += location.symbol->name;
  if (!with_offset) return;
  out += "+0x";
  append_hex(out, location.symbol_offset);
}

void append_branch_flags(std::string& out, uint64_t flags) {
  using perfdata::BranchEntry;
  const auto letter = [flags](uint64_t bit, char set, char clear = '-') {
    return (flags & bit) != 0 ? set : clear;
  };
  out += {'/', letter(BranchEntry::kPredicted, 'P', letter(BranchEntry::kMispredicted, 'M')),
          '/', letter(BranchEntry::kInTransaction, 'X'),
          '/', letter(BranchEntry::kAborted, 'A'),
          '/'};
  out.append(std::to_string(flags >> 4 & 0xffff)).append("/").append(branch_type_name(flags)) +=
      ' ';
}

bool enters(const Sample& sample) {
  return (sample.flags & (branch::kCall | branch::kTraceBegin)) != 0;
}

bool leaves(const Sample& sample) {
  return (sample.flags & (branch::kReturn | branch::kTraceEnd)) != 0;
}

}  // namespace

void LineBody::append(Page& page, const Sample& sample, const Layout& layout) {
  std::string& out = page.text;
  const bool cacheable = !layout.shows_callchain && (!layout.has(kIpc) || sample.cycles == 0) &&
                         (layout.is_branch || !layout.fields.has_any(kUncached));
  const auto append_indented = [&](std::string_view callee) {
    const size_t spaces =
        callee.empty() ? 0 : indentation(sample.call_depth, sample.flags, sample.has_call_stack);
    out.append(spaces, ' ').append(callee);
    page.pad(Column::kCallee, spaces + callee.size());
  };
  const bool indents = layout.is_branch && layout.has(kCallIndent);

  if (!cacheable) {
    append_lead(out, sample, layout);
    if (indents) {
      scratch_.text.clear();
      append_callee(scratch_.text, sample, layout);
      append_indented(scratch_.text);
    }
    return layout.is_branch ? append_branch(out, sample, layout)
                            : append_other(page, sample, layout);
  }

  const TextCache::Key key{
      sample.ip, sample.addr, sample.thread->memory.version,
      layout.fields.has_any(kInstructionFields) ? sample.instruction.data() : nullptr,
      TextCache::kind(sample.event->index, sample.mode, sample.flags)};
  const TextCache::Entry* entry = &cache_.find(key);
  if (entry->key.kind == 0) {
    cache_.make_room(1);
    entry = &remember(key, sample, layout);
  }
  const auto [offset, lead, callee, size] = entry->text;
  std::string_view text(cache_.characters() + offset, size);
  if (indents) {
    out += text.substr(0, lead);
    append_indented(text.substr(lead, callee));
    text.remove_prefix(lead + callee);
  }
  out += text;
}

const TextCache::Entry& LineBody::remember(const TextCache::Key& key, const Sample& sample,
                                           const Layout& layout) {
  std::string& text = scratch_.text;
  text.clear();
  append_lead(text, sample, layout);
  const size_t lead = text.size();
  if (layout.is_branch && layout.has(kCallIndent)) append_callee(text, sample, layout);
  const size_t callee = text.size() - lead;
  layout.is_branch ? append_branch(text, sample, layout) : append_other(scratch_, sample, layout);
  return cache_.store(key, text, lead, callee);
}

void LineBody::append_lead(std::string& out, const Sample& sample, const Layout& layout) {
  if (layout.flags) append_flags(out, sample.flags);
  if (layout.is_branch && layout.has(kCallIndent) && layout.has(kDso) &&
      !layout.fields.has_any({kIp, kAddr})) {
    append_dso(out, resolver_.resolve(sample.thread->memory, sample.ip, sample.mode));
    out += '\t';
  }
}

const symbols::Location* LineBody::callee(const Sample& sample, const Layout& layout) {
  const history::Memory& memory = sample.thread->memory;
  if (enters(sample)) {
    return layout.addr_is_code ? &resolver_.resolve_target(memory, sample.addr, sample.mode)
                               : nullptr;
  }
  return leaves(sample) ? &resolver_.resolve(memory, sample.ip, sample.mode) : nullptr;
}

void LineBody::append_callee(std::string& out, const Sample& sample, const Layout& layout) {
  const uint64_t address = enters(sample) ? sample.addr : leaves(sample) ? sample.ip : 0;
  const symbols::Location* place = callee(sample, layout);
  if (place != nullptr && place->symbol != nullptr) {
    out += place->symbol->name;
  } else if (address != 0) {
    append_hex(out, address, kAddressWidth);
  }
}

void LineBody::append_branch(std::string& out, const Sample& sample, const Layout& layout) {
  append_ip(out, sample, layout);
  if (layout.has(kAddr)) out += " => ";
  append_addr(out, sample, layout);
  if (layout.has(kIpc)) append_ipc(out, sample);
  append_source_line(out, sample, layout);
  append_instruction(out, sample, layout);
  out += '\n';
}

void LineBody::append_other(Page& page, const Sample& sample, const Layout& layout) {
  std::string& out = page.text;
  if (layout.has(kTrace) && shared_.tracepoints != nullptr) {
    shared_.tracepoints->append_payload(out, sample);
  }
  if (layout.has(kSynth)) append_synthesized(out, sample);
  append_addr(out, sample, layout);
  if (layout.has(kDataSource)) {
    auto& [source, text] = data_sources_[sample.data_src % data_sources_.size()];
    if (std::exchange(source, sample.data_src) != sample.data_src) text.clear();
    if (text.empty()) append_data_source(text, source);
    out += text;
    page.pad(Column::kDataSource, text.size());
  }
  if (layout.has(kWeight)) append_weight(out, sample.weight);
  if (layout.has(kInstructionLatency)) append_weight(out, sample.instruction_latency);
  append_ip(out, sample, layout);
  append_source_line(out, sample, layout);
  if (layout.has(kInterruptRegisters))
    append_registers(out, sample.interrupt_registers, shared_.arch);
  if (layout.has(kUserRegisters)) append_registers(out, sample.user_registers, shared_.arch);
  append_branch_stack(out, sample, layout);
  if (layout.has(kBpfOutput)) append_bpf_output(out, sample.raw);
  append_instruction(out, sample, layout);
  if (layout.has(kBranchCode)) {
    append_branch_code(out, sample, layout, resolver_,
                       layout.has(kSourceCode) ? shared_.source_code : nullptr);
  }
  if (layout.has(kPhysAddr)) append_phys_addr(out, sample.phys_addr);
  if (layout.has(kDataPageSize)) append_page_size(out, sample.data_page_size);
  if (layout.has(kCodePageSize)) append_page_size(out, sample.code_page_size);
  if (layout.has(kIpc)) append_ipc(out, sample);
  out += '\n';
}

void LineBody::append_ip(std::string& out, const Sample& sample, const Layout& layout) {
  if (!layout.has(kIp)) return;
  if (layout.shows_callchain) return append_callchain(out, sample, layout);
  out += ' ';
  append_hex(out, sample.ip, kAddressWidth);
  if (!layout.fields.has_any({kSym, kDso})) return;
  append_place(out, resolver_.resolve(sample.thread->memory, sample.ip, sample.mode), layout);
}

void LineBody::append_source_line(std::string& out, const Sample& sample, const Layout& layout) {
  if (!layout.has(kSourceLine) || !layout.has(kIp) || layout.shows_callchain) return;
  out += source_places(resolver_.resolve(sample.thread->memory, sample.ip, sample.mode), false)[0]
             .line;
}

void LineBody::append_addr(std::string& out, const Sample& sample, const Layout& layout) {
  if (!layout.has(kAddr)) return;
  append_hex(out, sample.addr, kAddressWidth);
  if (!layout.addr_is_code || !layout.fields.has_any({kSym, kDso})) return;
  append_place(out, resolver_.resolve_target(sample.thread->memory, sample.addr, sample.mode),
               layout);
}

void LineBody::append_callchain(std::string& out, const Sample& sample, const Layout& layout) {
  out += '\n';
  resolver_.resolve_callchain(sample.thread->memory, sample.callchain, shared_.max_stack, frames_);
  for (const symbols::Location& frame : frames_) {
    const bool in_user_file = frame.image != nullptr && !frame.image->file().kernel;
    const auto append_frame = [&](const SourcePlace& place) {
      out += '\t';
      append_hex(out, in_user_file ? frame.relative_address : frame.address, kAddressWidth);
      if (place.inlined.empty()) append_place(out, frame, layout);
      if (!place.inlined.empty() && layout.has(kSym)) out.append(" ").append(place.inlined);
      if (layout.has(kSourceLine)) out += place.line;
      if (!place.inlined.empty()) out += " (inlined)";
      out += '\n';
    };
    const bool inlines = shared_.settings.inlined_frames;
    if (!inlines && !layout.has(kSourceLine)) {
      append_frame({});
      continue;
    }
    // A return address may lie past the end of the inlined function that made the call.
    symbols::Location call = frame;
    if (inlines && &frame != frames_.data()) --call.relative_address;
    for (const SourcePlace& place : source_places(call, inlines)) append_frame(place);
  }
}

void LineBody::append_branch_stack(std::string& out, const Sample& sample, const Layout& layout) {
  if (!layout.fields.has_any({kBranchStack, kBranchStackSymbols, kBranchStackOffsets})) return;
  const bool plain = layout.has(kBranchStack);
  const bool symbols = !plain && layout.has(kBranchStackSymbols);
  const auto append_end = [&](uint64_t address, std::string_view prefix) {
    const bool bare = plain && !layout.has(kDso);
    const symbols::Location& location =
        bare ? symbols::Location()
             : resolver_.resolve_target(sample.thread->memory, address, sample.mode);
    if (symbols) {
      append_symbol(out, location, true);
    } else {
      out += prefix;
      // perf makes an offset only of an address in a file whose symbols it could not load.
      const bool keeps_address =
          plain || (location.image != nullptr && location.image->has_symbols());
      append_hex(out, keeps_address ? address : location.relative_address);
    }
    if (layout.has(kDso)) append_dso(out, location);
  };
  for (const perfdata::BranchEntry& entry : sample.branches) {
    append_end(entry.from, " 0x");
    out += '/';
    append_end(entry.to, "0x");
    append_branch_flags(out, entry.flags);
  }
}

void LineBody::append_instruction(std::string& out, const Sample& sample, const Layout& layout) {
  if (!layout.fields.has_any(kInstructionFields)) return;
  symbols::Code code{sample.instruction, sample.instruction_set};
  if (code.bytes.empty()) {
    code =
        symbols::instruction_at(resolver_.resolve(sample.thread->memory, sample.ip, sample.mode));
  }
  if (layout.has(kInsnLength)) branchline::append(out, " ilen: {}", code.bytes.size());
  if (code.bytes.empty()) return;
  if (layout.has(kInsn)) {
    out += " insn:";
    append_hex_bytes(out, code.bytes, " ");
  }
  if (layout.has(kDisassembly)) out += "\t\t" + isa::disassemble(code.bytes, sample.ip, code.set);
}

void LineBody::append_place(std::string& out, const symbols::Location& location,
                            const Layout& layout) const {
  if (layout.has(kSym)) append_symbol(out += ' ', location, layout.has(kSymOffset));
  if (layout.has(kDso)) append_dso(out += ' ', location);
}

void LineBody::append_dso(std::string& out, const symbols::Location& location) const {
  const std::string_view name =
      location.image != nullptr ? location.image->long_name() : "[unknown]";
  const size_t width = shared_.settings.dso_width;
  out += '(';
  append_left(out, width != 0 ? cut(name, width - 1) : name, width);
  out += ')';
}

}  // namespace branchline::perf_compat::script
