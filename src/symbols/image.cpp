#include "symbols/image.h"

#include <elf.h>

#include <set>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/text.h"
#include "symbols/finder.h"
#include "symbols/function_table.h"
#include "symbols/jit_symbols.h"
#include "symbols/patch.h"
#include "symbols/source_lines.h"
#include "symbols/symbol_readers.h"

namespace branchline::symbols {

using Kind = history::File::Kind;

namespace {

void add_binary(Fingerprint& print, const files::Binary* binary) {
  print.add(binary != nullptr ? binary->bytes().size() + 1 : 0);
  // A view shows what the history has.
  if (binary == nullptr || binary->file() == nullptr) return;
  const Contents& file = *binary->file();
  print.add(binary->build_id());
  // perf links each file with a build ID into its cache, and that must not cost us the index.
  const bool counts_links = binary->build_id().empty();
  file.path().empty() ? print.add(file.text()) : print.add_status_of(file.path(), counts_links);
}

}  // namespace

Image::Image(const history::File& file, const Finder& finder, const Image* original)
    : file_(file),
      finder_(finder),
      original_(original),
      long_name_(printable(file.long_name)),
      short_name_(printable(file.short_name)) {}

Image::~Image() = default;

std::unique_ptr<files::Binary> Image::load_binary() const {
  if (!file_.contents.empty()) return files::Binary::view(file_.contents);
  if (original_ != nullptr) {
    patched_ = apply_patch(*file_.patch, *original_);
    return files::Binary::view(patched_);
  }
  // A module's file is not the code that ran: its calls are filled in as it is loaded.
  return file_.kind != Kind::kModule ? finder_.find_code(file_) : nullptr;
}

const files::Binary* Image::binary() const {
  std::call_once(binary_once_, [this] {
    binary_ = load_binary();
    if (binary_ != nullptr && file_.kind == Kind::kKernel) {
      relocation_ = kernel_relocation(*binary_, file_);
    }
  });
  return binary_.get();
}

const SymbolTable& Image::symbols() const {
  std::call_once(symbols_once_,
                 [this] { symbols_ = finder_.find_symbols(file_, remark_, symbol_file_); });
  return *symbols_;
}

const SourceLines& Image::source_lines() const {
  std::call_once(lines_once_, [this] {
    if (file_.kind == Kind::kJitDump) {
      lines_ = std::make_unique<SourceLines>(read_jit_lines(file_.contents));
      return;
    }
    const std::span<const files::Segment> layout = segments();
    std::unique_ptr<files::Binary> dwarf = finder_.find_dwarf(file_);
    std::unique_ptr<files::Binary> shared = finder_.find_shared_dwarf(dwarf.get());
    // A kcore has the addresses of the run, but the DWARF is still that of vmlinux.
    const uint64_t relocation =
        file_.core != nullptr && dwarf != nullptr ? kernel_relocation(*dwarf, file_) : relocation_;
    lines_ = std::make_unique<SourceLines>(
        std::move(dwarf), std::move(shared), layout,
        file_.kind == Kind::kKernel ? std::optional(relocation) : std::nullopt,
        std::vector{files::SplitFinder(finder_.options(), file_)});
  });
  return *lines_;
}

uint64_t Image::fingerprint(bool with_symbols) const {
  Fingerprint print;
  add_binary(print, binary());
  if (!with_symbols) return print.value();
  if (file_.kind == Kind::kProgram || file_.kind == Kind::kVdso) {
    // Finding the file is far quicker than reading its symbols.
    add_binary(print, symbols_ != nullptr ? symbol_file_.get()
                                          : finder_.find_symbol_file(file_, binary()).get());
    return print.value();
  }
  for (const SymbolTable::Entry& entry : symbols().entries()) {
    print.add(entry.start).add(entry.size).add(entry.linkage_name);
  }
  return print.value();
}

Bytes Image::bytes() const { return binary() != nullptr ? binary()->bytes() : Bytes(); }

uint64_t Image::offset_of(const history::Mapping& mapping, uint64_t address) const {
  const uint64_t relative = address - mapping.start + mapping.file_offset;
  if (file_.kind != Kind::kKernel || binary() == nullptr) return relative;
  const uint64_t linked = relative - relocation_;
  const files::Segment* segment = binary()->segment_at(linked);
  return segment != nullptr ? linked - segment->address + segment->file_offset : bytes().size();
}

uint64_t Image::switch_address() const {
  if (file_.kind != Kind::kKernel) return 0;
  std::call_once(switch_once_, [this] {
    const Symbol* symbol = bytes().empty() ? nullptr : find_symbol_named("__switch_to");
    if (symbol != nullptr) switch_address_ = symbol->start;
  });
  return switch_address_;
}

uint64_t Image::switch_offset() const {
  const uint64_t address = (original_ != nullptr ? original_ : this)->switch_address();
  if (address == 0) return ~uint64_t{0};
  return original_ != nullptr ? address - file_.patch->position : offset_of({}, address);
}

bool Image::is_64_bit() const {
  if (original_ != nullptr) return original_->is_64_bit();
  if (file_.machine != 0) return file_.machine != EM_386 && file_.machine != EM_ARM;
  return binary() == nullptr || binary()->is_64_bit();
}

uint16_t Image::machine() const {
  if (original_ != nullptr) return original_->machine();
  return file_.machine != 0 || binary() == nullptr ? file_.machine : binary()->machine();
}

std::span<const files::Segment> Image::segments() const {
  if (binary() == nullptr) return {};
  return binary()->segments();
}

std::string Image::problem() const { return binary() == nullptr ? finder_.explain(file_) : ""; }

const Symbol* Image::find_symbol(uint64_t position) const { return symbols().find(position); }

const Symbol* Image::find_symbol_named(std::string_view name) const {
  return symbols().find_named(name);
}

const FunctionTable& Image::functions() const {
  std::call_once(functions_once_, [this] { functions_ = std::make_unique<FunctionTable>(*this); });
  return *functions_;
}

bool Image::has_symbols() const { return !symbols().empty(); }

ImageStore::ImageStore(files::ImageOptions options, Warnings& warnings)
    : finder_(std::make_unique<Finder>(std::move(options))), warnings_(warnings) {}

ImageStore::~ImageStore() = default;

const Image& ImageStore::image(const history::File& file) {
  {
    const std::shared_lock lock(mutex_);
    if (file.index < images_.size() && images_[file.index] != nullptr) return *images_[file.index];
  }
  const Image* original = file.patch != nullptr ? &image(*file.patch->original) : nullptr;
  const std::unique_lock lock(mutex_);
  if (file.index >= images_.size()) images_.resize(file.index + 1);
  std::unique_ptr<Image>& image = images_[file.index];
  if (image == nullptr) image = std::make_unique<Image>(file, *finder_, original);
  return *image;
}

std::string ImageStore::fetch_all(const history::File& file, bool needs_code) const {
  const Image image(file, *finder_);
  const std::string problem = image.problem();
  const bool has_symbols = image.has_symbols();
  image.source_lines().fetch_split_units();
  return needs_code || !has_symbols ? problem : "";
}

std::vector<ImageStore::Use> ImageStore::uses() const {
  std::vector<Use> uses;
  for (const auto& image : images_) {
    if (image == nullptr) continue;
    const bool loaded = image->symbols_ != nullptr;
    uses.push_back(
        {image.get(), loaded, loaded && (image->symbols_->empty() || !image->remark_.empty())});
  }
  return uses;
}

void ImageStore::warn_about_missing() {
  std::set<std::string> problems;
  for (const auto& image : images_) {
    if (image == nullptr || image->symbols_ == nullptr) continue;
    const std::string& remark = image->remark_;
    problems.insert(remark.empty() && image->symbols_->empty() ? image->problem() : remark);
  }
  for (const std::string& problem : problems) {
    if (!problem.empty()) warnings_.add(problem);
  }
}

std::vector<files::Segment> read_segments(const std::string& path) {
  const auto binary = files::Binary::open(path);
  if (binary == nullptr) throw Error("{}: not a file that can be read", path);
  return binary->segments();
}

}  // namespace branchline::symbols
