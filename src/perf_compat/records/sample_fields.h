#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "perfdata/format.h"
#include "perfdata/sample.h"

// The text of the rarer fields of `script -F`. Each append_ function includes perf's spacing.
namespace branchline::perf_compat {

// misc. `type` is that of the record.
void append_misc(std::string& out, uint16_t misc, perfdata::RecordType type);

// data_src. perf pads this text to the longest so far; that is left to the caller.
void append_data_source(std::string& out, uint64_t data_src);

// Its parts, which are also columns of `report`.
std::string memory_level(uint64_t data_src);
std::string memory_snoop(uint64_t data_src);
std::string memory_tlb(uint64_t data_src);
std::string_view memory_lock(uint64_t data_src);
std::string memory_block(uint64_t data_src);

// weight and ins_lat.
void append_weight(std::string& out, uint64_t weight);

void append_phys_addr(std::string& out, uint64_t address);

// data_page_size and code_page_size.
void append_page_size(std::string& out, uint64_t size);

// iregs and uregs. `arch` is as uname gives it, or empty for this machine's.
void append_registers(std::string& out, const perfdata::Registers& registers,
                      std::string_view arch);

void append_bpf_output(std::string& out, Bytes raw);

// "COND", from BranchEntry::flags. Empty if the type was not recorded.
std::string_view branch_type_name(uint64_t flags);

}  // namespace branchline::perf_compat
