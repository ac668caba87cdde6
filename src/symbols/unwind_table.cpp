#include "symbols/unwind_table.h"

#include <dwarf.h>

#include <algorithm>
#include <map>
#include <string>

namespace branchline::symbols {
namespace {

// Reads a file by address. Past the end of the segment it reads zeros.
class Reader {
 public:
  Reader(const files::Binary& binary, uint64_t address)
      : address_(address), wide_(binary.is_64_bit()) {
    const files::Segment* segment = binary.segment_at(address);
    if (segment == nullptr || segment->file_offset > binary.bytes().size()) return;
    bytes_ = binary.bytes().subspan(segment->file_offset);
    bytes_ = bytes_.first(std::min<uint64_t>(bytes_.size(), segment->file_size));
    base_ = segment->address;
  }

  uint64_t address() const { return address_; }
  bool at_end() const { return address_ - base_ >= bytes_.size(); }
  void seek(uint64_t address) { address_ = address; }

  template <typename T>
  T fixed() {
    const bool fits = !at_end() && bytes_.size() - (address_ - base_) >= sizeof(T);
    const T value = fits ? load<T>(&bytes_[address_ - base_]) : 0;
    address_ += sizeof(T);
    return value;
  }

  uint64_t leb128() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = fixed<uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  uint64_t number(uint8_t encoding) {
    switch (encoding & 0x0f) {
      case DW_EH_PE_absptr: return wide_ ? fixed<uint64_t>() : fixed<uint32_t>();
      case DW_EH_PE_udata2: return fixed<uint16_t>();
      case DW_EH_PE_sdata2: return fixed<int16_t>();
      case DW_EH_PE_udata4: return fixed<uint32_t>();
      case DW_EH_PE_sdata4: return fixed<int32_t>();
      case DW_EH_PE_udata8:
      case DW_EH_PE_sdata8: return fixed<uint64_t>();
      default: return leb128();
    }
  }

  uint64_t pointer(uint8_t encoding) {
    if (encoding == DW_EH_PE_omit) return 0;
    const uint64_t origin = (encoding & 0x70) == DW_EH_PE_pcrel ? address_ : 0;
    const uint64_t value = number(encoding);
    return value != 0 ? origin + value : 0;
  }

 private:
  Bytes bytes_;
  uint64_t base_ = 0;
  uint64_t address_;
  bool wide_;
};

struct Encodings {
  uint8_t code = DW_EH_PE_absptr;
  uint8_t call_sites = DW_EH_PE_omit;
};

Encodings read_common_entry(Reader& reader) {
  const auto version = reader.fixed<uint8_t>();
  std::string letters;
  while (const char letter = reader.fixed<char>()) letters += letter;
  Encodings encodings;
  if (!letters.starts_with('z')) return encodings;
  reader.leb128();                                           // code alignment
  reader.leb128();                                           // data alignment
  version == 1 ? reader.fixed<uint8_t>() : reader.leb128();  // return register
  reader.leb128();                                           // length of what follows
  for (const char letter : letters) {
    if (letter == 'R') encodings.code = reader.fixed<uint8_t>();
    if (letter == 'L') encodings.call_sites = reader.fixed<uint8_t>();
    if (letter == 'P') reader.pointer(reader.fixed<uint8_t>());
  }
  return encodings;
}

}  // namespace

UnwindTable::UnwindTable(const files::Binary& binary) : binary_(binary) {
  const files::Binary::Section* section = binary.section(".eh_frame");
  if (section == nullptr) return;
  std::map<uint64_t, Encodings> common;
  Reader reader(binary, section->address);
  while (const auto length = reader.fixed<uint32_t>()) {
    const uint64_t body = reader.address();
    if (const auto distance = reader.fixed<uint32_t>(); distance == 0) {
      common[body - sizeof length] = read_common_entry(reader);
    } else if (const auto found = common.find(body - distance); found != common.end()) {
      const uint64_t start = reader.pointer(found->second.code);
      const uint64_t size = reader.number(found->second.code);
      reader.leb128();
      const uint64_t call_sites = reader.pointer(found->second.call_sites);
      const files::Segment* segment = binary.segment_at(start);
      if (segment != nullptr && segment->executable && size != 0 && size <= segment->file_size) {
        entries_.push_back({start - segment->address + segment->file_offset, size, call_sites});
      }
    }
    reader.seek(body + length);
  }
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.start < b.start; });
}

std::optional<uint64_t> UnwindTable::landing_pad(uint64_t position) const {
  const auto after = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Entry& e) { return e.start <= position; });
  if (after == entries_.begin() || after[-1].call_sites == 0) return std::nullopt;
  const Entry& function = after[-1];
  Reader reader(binary_, function.call_sites);
  if (reader.fixed<uint8_t>() != DW_EH_PE_omit) return std::nullopt;  // pads with their own base
  if (reader.fixed<uint8_t>() != DW_EH_PE_omit) reader.leb128();      // the table of types
  const auto encoding = reader.fixed<uint8_t>();
  const uint64_t length = reader.leb128();
  for (const uint64_t first = reader.address();
       reader.address() - first < length && !reader.at_end();) {
    const uint64_t start = reader.number(encoding);
    const uint64_t size = reader.number(encoding);
    const uint64_t pad = reader.number(encoding);
    reader.leb128();  // the action
    if (position - function.start - start < size && pad != 0) return function.start + pad;
  }
  return std::nullopt;
}

}  // namespace branchline::symbols
