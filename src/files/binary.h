#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/contents.h"
#include "files/segment.h"

struct Elf;

namespace branchline::files {

// A file mapped into memory, with what its headers say if it is ELF.
class Binary {
 public:
  // Null unless `path` is a regular file that can be read.
  static std::unique_ptr<Binary> open(const std::string& path);
  // Null for null.
  static std::unique_ptr<Binary> of(std::shared_ptr<const Contents> contents);
  // `bytes` must outlive it.
  static std::unique_ptr<Binary> view(Bytes bytes);

  explicit Binary(Elf* elf);
  ~Binary();
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;

  Bytes bytes() const { return bytes_; }
  // Null for a view.
  const std::shared_ptr<const Contents>& file() const { return file_; }
  bool is_64_bit() const { return is_64_bit_; }
  const std::vector<Segment>& segments() const { return segments_; }
  const Segment* segment_at(uint64_t address) const;
  // The pointer that the file has at an address, or 0.
  uint64_t word_at(uint64_t address) const;
  const std::string& build_id() const { return build_id_; }
  // Whether it can be the file that was recorded with this ID. Any file fits an empty one.
  bool fits(std::string_view recorded_id) const;

  struct Section {
    std::string_view name;
    uint32_t type = 0;
    uint32_t link = 0;
    uint64_t flags = 0;
    uint64_t address = 0;
    uint64_t file_offset = 0;
    uint64_t entry_size = 0;
    size_t index = 0;
    uint64_t size = 0;
  };
  const std::vector<Section>& sections() const { return sections_; }  // by index
  const Section* section(std::string_view name) const;
  const Section* section(std::string_view name, uint32_t type) const;
  uint16_t machine() const { return machine_; }  // EM_*

  // The rest go through libelf, and so are for one thread at a time.
  Elf* elf() const { return elf_; }
  std::string_view contents(const Section& section) const { return contents(section.index); }

  // What .gnu_debuglink and .gnu_debugaltlink say. The path is empty if there is no such section.
  struct DebugLink {
    std::string path;
    uint32_t checksum = 0;
  };
  DebugLink debug_link() const;
  struct SharedDebugLink {
    std::string path;
    std::string build_id;
  };
  SharedDebugLink shared_debug_link() const;

  struct ElfSymbol {
    std::string_view name;
    uint64_t value;
    uint64_t size;
    uint16_t section;
    uint8_t type;
    uint8_t binding;
    uint8_t visibility;
  };
  std::vector<ElfSymbol> symbols(const Section& table) const;

  // What the dynamic linker will put into a slot of memory. Both are empty if it leaves it alone.
  struct SlotTarget {
    std::string_view name;
    uint64_t address = 0;  // if it lies in this file; for an ifunc, that of the resolver
  };
  std::vector<SlotTarget> slot_targets(std::span<const uint64_t> addresses) const;

 private:
  void read_segments();
  void read_sections();
  std::string read_build_id() const;
  std::string_view contents(size_t section) const;

  std::shared_ptr<const Contents> file_;
  Elf* elf_;
  Bytes bytes_;
  bool is_64_bit_ = true;
  uint16_t machine_ = 0;
  std::vector<Segment> segments_;
  std::vector<Section> sections_;
  std::string build_id_;
};

}  // namespace branchline::files
