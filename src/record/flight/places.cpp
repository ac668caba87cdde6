#include "record/flight/places.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>

#include "base/links.h"
#include "base/text.h"
#include "files/binary.h"
#include "record/functions.h"
#include "symbols/image.h"
#include "symbols/name_pattern.h"
#include "symbols/source_lines.h"

namespace branchline::record {
namespace {

using Offsets = std::set<uint64_t>;

struct Line {
  std::string_view file;
  uint64_t number;
};

std::optional<Line> line_in(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto number = parse_unsigned(name.substr(colon + 1));
  if (!number) return std::nullopt;
  std::string_view file = name.substr(0, colon);
  while (file.starts_with("./")) file.remove_prefix(2);
  return Line{file, *number};
}

bool ends_path(std::string_view path, std::string_view end) {
  return path.ends_with(end) &&
         (path.size() == end.size() || path[path.size() - end.size() - 1] == '/');
}

// As a debugger has it: the line's first statement in each function, and in each inlined copy.
Offsets find_line(const symbols::Image& image, const Line& line) {
  std::map<uint64_t, uint64_t> first;  // by copy
  const symbols::SourceLines& lines = image.source_lines();
  const auto is_wanted = [&](const symbols::LineRow& row) {
    return row.source.line == line.number && row.starts_statement &&
           ends_path(row.source.file, line.file);
  };
  for (const symbols::LineRow& row : lines.rows_where(is_wanted)) {
    const auto frames = lines.frames_at(row.start);
    // The line's statement may begin with code that was inlined into it.
    const auto own = std::ranges::find_if(frames, [&](const symbols::SourceFrame& frame) {
      return frame.at.line == line.number && frame.at.file == row.source.file;
    });
    const uint64_t copy = own != frames.end() ? own->copy : frames.empty() ? 0 : frames.back().copy;
    uint64_t& start = first.try_emplace(copy, row.start).first->second;
    start = std::min(start, row.start);
  }
  Offsets offsets;
  for (const auto& [copy, start] : first) offsets.insert(start);
  return offsets;
}

// The debug files of the system's libraries are slow to read, so they are left out.
Offsets find_inlined(const symbols::Image& image, std::string_view name) {
  Offsets offsets;
  const auto binary = files::Binary::view(image.bytes());
  if (binary == nullptr || binary->section(".debug_info") == nullptr) return offsets;
  const symbols::NamePattern pattern(name);
  image.source_lines().for_each_copy([&](std::span<const symbols::SourceFrame> frames) {
    if (frames.size() < 2) return;
    const symbols::SourceFrame& copy = frames[0];
    const std::string file =
        printable(copy.declared_file.substr(copy.declared_file.rfind('/') + 1));
    if (copy.entry && !copy.is_part_of(frames[1]) &&
        pattern.matches(copy.name, {&image, copy.name, file})) {
      offsets.insert(*copy.entry);
    }
  });
  return offsets;
}

Offsets find(const symbols::Image& image, std::string_view name) {
  if (const auto line = line_in(name)) return find_line(image, *line);
  Offsets offsets;
  for (const NamedFunction& function : find_in_image(image, name)) {
    offsets.insert(function.body.start);
  }
  return offsets.empty() ? find_inlined(image, name) : offsets;
}

}  // namespace

const std::vector<Places::Place>& Places::in_file(const std::string& path,
                                                  const std::string& source) {
  struct stat status{};
  stat(source.c_str(), &status);
  const auto [entry, is_new] = files_.try_emplace(
      {status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec});
  if (!is_new || !S_ISREG(status.st_mode)) return entry->second;

  // Its debug file is found by its own path.
  const std::string& readable = is_same_file(path, source) ? path : source;
  const history::File file{
      .path = readable, .long_name = path, .short_name = path.substr(path.rfind('/') + 1)};
  Warnings unheard;
  symbols::ImageStore images({}, unheard);
  const symbols::Image& image = images.image(file);
  for (size_t name = 0; name < names_.size() && image.machine() != 0; ++name) {
    for (const uint64_t offset : find(image, names_[name])) {
      entry->second.push_back({offset, name});
      is_found_[name] = true;
    }
  }
  return entry->second;
}

void Places::warn_about_missing(Warnings& warnings, bool so_far) const {
  for (size_t name = 0; name < names_.size(); ++name) {
    if (is_found_[name]) continue;
    const bool is_line = line_in(names_[name]).has_value();
    warnings.add(fmt::format("--trigger: the program {} no {} {}{}", so_far ? "has" : "had",
                             is_line ? "code for" : "function", printable(names_[name]),
                             so_far    ? " yet; a library may bring it"
                             : is_line ? "; lines need a build with -g"
                                       : ""));
  }
}

}  // namespace branchline::record
