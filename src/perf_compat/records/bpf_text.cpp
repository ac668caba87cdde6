#include "perf_compat/records/bpf_text.h"

#include <linux/bpf.h>
#include <linux/btf.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "perf_compat/records/notation.h"
#include "perfdata/bpf_programs.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

// These features hold the kernel's own structures, which are read only in host order.
std::map<uint32_t, Fields> read_type_tables(const Features& features) {
  std::map<uint32_t, Fields> tables;
  if (!features.has(Feature::kBpfBtf)) return tables;
  Fields in = features.sections.at(Feature::kBpfBtf).fields;
  for (uint32_t count = in.swapped() ? 0 : in.u32(); count > 0; --count) {
    const uint32_t id = in.u32();
    tables.emplace(id, in.part(in.u32()));
  }
  return tables;
}

// The size of what follows a btf_type.
size_t trailing_size(const btf_type& type) {
  const size_t members = BTF_INFO_VLEN(type.info);
  switch (BTF_INFO_KIND(type.info)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG: return 4;
    case BTF_KIND_ARRAY: return sizeof(btf_array);
    case BTF_KIND_ENUM:
    case BTF_KIND_FUNC_PROTO: return 8 * members;
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
    case BTF_KIND_DATASEC:
    case BTF_KIND_ENUM64: return 12 * members;
    default: return 0;
  }
}

std::string_view type_name(const Fields& table, uint32_t id) {
  const auto header = load<btf_header>(table.at(0).bytes(sizeof(btf_header)).data());
  const Fields body = table.at(header.hdr_len);
  Fields types = body.at(header.type_off);
  btf_type type{};
  for (; id > 0; --id) {
    types.bytes(trailing_size(type));
    type = load<btf_type>(types.bytes(sizeof type).data());
  }
  return body.at(header.str_off).at(type.name_off).terminated_string();
}

void append_function(std::string& out, const BpfProgram& program, uint64_t index,
                     const Fields* types) {
  const bpf_prog_info& info = program.info;
  const auto element = [&](uint64_t array, uint64_t size) {
    return program.arrays.at(array).at(index * size);
  };
  std::string_view name = "F";
  if (types != nullptr) {
    const Fields function = element(info.func_info, info.func_info_rec_size);
    name = type_name(*types, function.at(offsetof(bpf_func_info, type_id)).u32());
  } else if (info.nr_jited_ksyms == 1) {
    name = text_of({reinterpret_cast<const uint8_t*>(info.name), sizeof info.name});
  }
  out += "bpf_prog_";
  append_hex_bytes(out, element(info.prog_tags, BPF_TAG_SIZE).bytes(BPF_TAG_SIZE));
  append(out, "{}{} addr {:#x} size {}\n", name.empty() ? "" : "_", printable(name),
         element(info.jited_ksyms, 8).u64(), element(info.jited_func_lens, 4).u32());
}

}  // namespace

void append_bpf_programs(std::string& out, const Features& features) {
  const std::map<uint32_t, BpfProgram> programs = read_bpf_programs(features);
  const std::map<uint32_t, Fields> tables = read_type_tables(features);
  for (const auto& [id, program] : programs) {
    const uint32_t functions = program.info.nr_jited_ksyms;
    if (functions != program.info.nr_prog_tags || functions != program.info.nr_jited_func_lens) {
      continue;
    }
    const auto table = tables.find(program.info.btf_id);
    append(out, "# bpf_prog_info {}:{}", id, functions == 1 ? ' ' : '\n');
    for (uint32_t i = 0; i < functions; ++i) {
      if (functions > 1) append(out, "# \tsub_prog {}: ", i);
      append_function(out, program, i, table == tables.end() ? nullptr : &table->second);
    }
  }
}

void append_bpf_type_tables(std::string& out, const Features& features) {
  for (const auto& [id, table] : read_type_tables(features)) {
    append(out, "# btf info of id {}\n", id);
  }
}

}  // namespace branchline::perf_compat
