#include "query/code/source_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/contents.h"
#include "base/text.h"
#include "base/text_lines.h"
#include "base/wording.h"

namespace branchline::query::code {

SourceFiles::SourceFiles(const Session& session, SourcePrefix prefix) : prefix_(std::move(prefix)) {
  if (session.recording() == nullptr) return;
  const std::time_t modified = session.recording()->parts().front().input.modified();
  if (modified != 0) recorded_ = modified;
}

std::string SourceFiles::moved(std::string_view path) const {
  if (prefix_.folder.empty() || !path.starts_with('/')) return std::string(path);
  for (unsigned left = prefix_.strip; left != 0 && path.find('/', 1) != path.npos; --left) {
    path.remove_prefix(path.find('/', 1));
  }
  return prefix_.folder + std::string(path);
}

const SourceFiles::File& SourceFiles::file(std::string_view path) {
  constexpr size_t kLargest = 64 << 20;
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  File& file = files_[std::string(path)];
  const std::string place = moved(path);
  const auto contents = Contents::open_stored(place);
  if (contents == nullptr || contents->text().size() > kLargest) return file;
  // A copy, since an editor may cut the file short at any time.
  file.text = text_of(contents->text());
  for (size_t start = 0; start < file.text.size();) {
    file.starts.push_back(start);
    start = std::min(file.text.find('\n', start), file.text.size()) + 1;
  }
  file.starts.push_back(file.text.size());
  struct stat status{};
  file.is_newer = recorded_ && stat(place.c_str(), &status) == 0 && status.st_mtime > *recorded_;
  return file;
}

std::optional<std::string> SourceFiles::line(std::string_view path, uint32_t number) {
  constexpr size_t kTabStop = 8;
  constexpr size_t kLongest = 400;
  const File& source = file(path);
  if (number == 0 || number >= source.starts.size()) return std::nullopt;
  std::string_view text = std::string_view(source.text)
                              .substr(0, source.starts[number])
                              .substr(source.starts[number - 1]);
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  std::string expanded;
  for (const char letter : cut(text, kLongest)) {
    letter == '\t' ? expanded.append(kTabStop - expanded.size() % kTabStop, ' ')
                   : expanded += letter;
  }
  return printable(expanded);
}

}  // namespace branchline::query::code
