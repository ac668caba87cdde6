#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/warnings.h"
#include "files/image_options.h"
#include "files/segment.h"
#include "history/history.h"
#include "symbols/symbol.h"

namespace branchline::files {
class Binary;
}

namespace branchline::symbols {

class Finder;
class FunctionTable;
class SourceLines;
class SymbolTable;

// The code and symbols of one mapped file, each loaded on first use. Safe to use from any thread.
class Image {
 public:
  // `original` is the image that a patch changes.
  Image(const history::File& file, const Finder& finder, const Image* original = nullptr);
  ~Image();

  const history::File& file() const { return file_; }
  std::string_view long_name() const { return long_name_; }    // printable, for `script`
  std::string_view short_name() const { return short_name_; }  // printable, for `report`

  // The whole file. Empty if it was not found.
  Bytes bytes() const;
  // Where in bytes() an address of a mapping of this image lies. It may be past their end.
  uint64_t offset_of(const history::Mapping& mapping, uint64_t address) const;
  // Where the kernel changes threads: at __switch_to. 0 unless it is a kernel that has its code.
  uint64_t switch_address() const;
  // The same place in bytes(), or else an offset past their end.
  uint64_t switch_offset() const;
  // False only for a 32-bit ELF file.
  bool is_64_bit() const;
  uint16_t machine() const;  // EM_*; 0 unless it is an ELF file
  // Empty unless it is an ELF file.
  std::span<const files::Segment> segments() const;
  // Why bytes() is empty, and the option that would help. Empty if there is nothing to say.
  std::string problem() const;

  const SymbolTable& symbols() const;
  // The symbol that covers a position, in the terms of Symbol::start, or null.
  const Symbol* find_symbol(uint64_t position) const;
  // The first symbol of that name, or null. Slow: it demangles them all.
  const Symbol* find_symbol_named(std::string_view name) const;
  bool has_symbols() const;
  const FunctionTable& functions() const;
  const SourceLines& source_lines() const;

  // Changes if other code is found for the file or, `with_symbols`, other symbols. Not while
  // another thread may be loading them.
  uint64_t fingerprint(bool with_symbols) const;

 private:
  friend class ImageStore;

  const files::Binary* binary() const;
  std::unique_ptr<files::Binary> load_binary() const;

  const history::File& file_;
  const Finder& finder_;
  const Image* original_;
  std::string long_name_;
  std::string short_name_;

  mutable std::once_flag binary_once_;
  mutable std::vector<uint8_t> patched_;
  mutable std::unique_ptr<files::Binary> binary_;
  mutable uint64_t relocation_ = 0;  // of the kernel
  mutable std::once_flag switch_once_;
  mutable uint64_t switch_address_ = 0;
  mutable std::once_flag symbols_once_;
  mutable std::unique_ptr<SymbolTable> symbols_;
  mutable std::string remark_;                                // on where the symbols came from
  mutable std::shared_ptr<const files::Binary> symbol_file_;  // null unless it is a separate one
  mutable std::once_flag functions_once_;
  mutable std::unique_ptr<FunctionTable> functions_;
  mutable std::once_flag lines_once_;
  mutable std::unique_ptr<SourceLines> lines_;
};

// One Image for each file of a history. Safe to use from any thread.
class ImageStore {
 public:
  // Throws Error if a file or folder that the options name cannot be read.
  ImageStore(files::ImageOptions options, Warnings& warnings);
  ~ImageStore();

  const Image& image(const history::File& file);

  // Has the provider deliver all that the file's image could ask for, and keeps none of it. Returns
  // Image::problem() if the symbols are missing, or code that is needed.
  std::string fetch_all(const history::File& file, bool needs_code) const;

  struct Use {
    const Image* image;
    bool has_loaded_symbols;
    bool lacks_symbols;  // or has a remark on them
  };
  // The images so far. Call it once the workers have finished.
  std::vector<Use> uses() const;

  // Names the images whose symbols were wanted and not found. Loading itself is silent, since
  // workers reach images in no fixed order. Call it once they have finished.
  void warn_about_missing();

 private:
  std::unique_ptr<Finder> finder_;
  Warnings& warnings_;
  std::shared_mutex mutex_;
  std::vector<std::unique_ptr<Image>> images_;  // by File::index
};

// The loadable segments of a file; none unless it is ELF. Throws Error if it cannot be read.
std::vector<files::Segment> read_segments(const std::string& path);

}  // namespace branchline::symbols
