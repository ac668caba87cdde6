#include "cli/output_file.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/contents.h"
#include "base/error.h"
#include "base/input_watch.h"
#include "base/links.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "emulate/launch.h"
#include "formats/table.h"
#include "query/session.h"

namespace branchline::cli {
namespace {

namespace fs = std::filesystem;

// A terminal or a socket may well be both input and output.
bool get_file_status(const std::string& path, int standard, struct stat& status) {
  const int result = path == "-" ? fstat(standard, &status) : stat(path.c_str(), &status);
  return result == 0 && (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode));
}

bool is_part_name(std::string_view name) {
  constexpr std::string_view kPrefix = "data.";
  return name == "data" ||
         (name.starts_with(kPrefix) && parse_unsigned(name.substr(kPrefix.size())));
}

std::vector<std::string> files_of(const std::string& input) {
  for (const input::Format* format : formats::all()) {
    if (format->standalone_files == nullptr) continue;
    if (auto files = format->standalone_files(input); !files.empty()) return files;
  }
  std::vector<std::string> files = {input};
  std::error_code not_a_folder;
  for (const auto& entry : fs::directory_iterator(input, not_a_folder)) {
    if (is_part_name(entry.path().filename().native())) files.push_back(entry.path());
  }
  for (const auto& entry : fs::directory_iterator(input + "/kcore_dir", not_a_folder)) {
    files.push_back(entry.path());
  }
  return files;
}

// Even a new file would be read as a part of the recording.
bool would_join(const fs::path& output, const std::string& input) {
  return is_part_name(output.filename().native()) &&
         is_same_file(fs::absolute(output).parent_path(), input);
}

}  // namespace

void watch_output(const std::string& output) {
  struct stat status{};
  if (!get_file_status(output, STDOUT_FILENO, status)) return;
  InputWatch::note_output(status, output == "-" ? "standard output" : output);
}

void refuse_to_overwrite(const std::string& output, const std::string& input) {
  watch_output(output);
  if (input.empty()) return;
  struct stat written{};
  const auto is_written = [&](const std::string& path) {
    struct stat read{};
    return get_file_status(path, STDIN_FILENO, read) && read.st_dev == written.st_dev &&
           read.st_ino == written.st_ino;
  };
  if (would_join(output, input) || (get_file_status(output, STDOUT_FILENO, written) &&
                                    std::ranges::any_of(files_of(input), is_written))) {
    throw UsageError("{} is the input{}; name another file with -o",
                     output == "-" ? "standard output" : output,
                     is_written(input) ? "" : ", or a part of it");
  }
}

void refuse_to_overwrite(const std::string& output, const query::SessionOptions& inputs) {
  for (const std::string& input :
       {inputs.source.path, inputs.images.vmlinux, inputs.images.kallsyms}) {
    refuse_to_overwrite(output, input);
  }
  for (const input::RawImage& image : inputs.source.images) {
    refuse_to_overwrite(output, image.path);
  }
}

void refuse_terminal(const std::string& output) {
  if (output == "-" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError("the output is not text, and would go to the terminal; name a file with -o");
  }
}

std::string with_pipe_as_standard_output(const std::string& output) {
  std::error_code error;
  if (output == "-" || !fs::is_fifo(output, error)) return output;
  const Descriptor pipe(open(output.c_str(), O_WRONLY | O_CLOEXEC));
  if (!pipe || dup2(pipe.get(), STDOUT_FILENO) < 0) throw system_error("cannot write " + output);
  return "-";
}

void refuse_to_displace(const std::string& output, const std::vector<std::string>& command) {
  const auto refuse_if_needed = [&](const std::string& path) {
    const auto contents = Contents::open_stored(path);
    if (contents == nullptr || contents->text().empty()) return false;
    const auto is_it = [&](const std::string& word) { return is_same_file(word, path); };
    // Which programs and libraries it will load is not known yet.
    if (contents->text().starts_with(ELFMAG) || std::ranges::any_of(command, is_it) ||
        (!command.empty() && is_it(emulate::search_path(command[0])))) {
      throw UsageError("{} is a program, or the command's input; name another file with -o", path);
    }
    return true;
  };
  if (output != "-" && refuse_if_needed(output)) refuse_if_needed(output + ".old");
}

OutputFile::OutputFile(const std::string& path, StagedFile::Access access) {
  // The write opens a named pipe, whose reader would otherwise wait for ever after a failure.
  if (path != "-") file_.emplace(path, access).write({});
}

void OutputFile::write(std::string_view bytes) {
  file_ ? file_->write(bytes) : write_output(bytes);
}

void OutputFile::publish() {
  if (file_) file_->publish();
}

}  // namespace branchline::cli
