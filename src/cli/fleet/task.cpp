#include "cli/fleet/task.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/write_all.h"
#include "cli/child.h"
#include "cli/fleet/batch.h"
#include "cli/terminal.h"
#include "emulate/launch.h"
#include "index/packing.h"

namespace branchline::cli::fleet {
namespace {

struct Assignment {
  std::string folder;
  std::vector<std::string> words;
  unsigned jobs = 1;
  std::vector<std::string> recordings;

  void fields(auto& io) { io(folder, words, jobs, recordings); }
};

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

// Giving the heap back after each small recording, only to fault it in again, adds a third.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

[[noreturn]] void read_and_exit(
    BatchReader& reader, std::span<const std::string> recordings,
    int output) noexcept {  // NOLINT(bugprone-exception-escape): the parent copes
  end_with_parent();
  _exit(write_all(output, reader.read(recordings).pack()) ? EXIT_SUCCESS : EXIT_FAILURE);
}

// A recording may end its process: by needing too much memory, or by being cut short meanwhile. So
// a child reads the batch, and if that dies, others take half of it each.
void read_in_child(BatchReader& reader, std::span<const std::string> recordings) {
  Pipe pipe;
  const pid_t child = fork();
  if (child < 0) throw system_error("cannot start a process");
  if (child == 0) read_and_exit(reader, recordings, pipe.writing.get());
  pipe.writing = Descriptor();
  const std::string total = read_from(pipe.reading.get());
  const std::string failure = failure_of(child);
  if (failure.empty()) return write_output(total);
  if (recordings.size() == 1) {
    const query::fleet::Total lost{
        .skipped = {{recordings[0], "its decoder ended with " + failure}}};
    return write_output(lost.pack());
  }
  read_in_child(reader, recordings.first(recordings.size() / 2));
  read_in_child(reader, recordings.subspan(recordings.size() / 2));
}

}  // namespace

std::string task_input(const Request& request, unsigned jobs,
                       std::span<const query::fleet::Recording> recordings) {
  Assignment assignment{std::filesystem::current_path(), request.words(), jobs};
  for (const auto& recording : recordings) assignment.recordings.push_back(recording.path);
  return index::pack(query::fleet::program_id(), assignment);
}

int run_task() {
  end_with_parent();
  const std::string input = read_from(STDIN_FILENO);
  const std::string id = index::pack(query::fleet::program_id());
  if (!input.starts_with(id)) {
    throw Error("this is another build of branchline than the one that sent the task");
  }
  index::Unpacker in(std::string_view(input).substr(id.size()));
  Assignment assignment;
  in(assignment);
  if (!in.rest().empty()) {
    query::fleet::Total total;
    total.add_packed(in.rest());
    write_output(total.pack());
  }
  if (assignment.recordings.empty()) return 0;

  if (chdir(assignment.folder.c_str()) != 0) {
    throw system_error("workers must share the command's folder, " + assignment.folder);
  }
  assignment.words.insert(assignment.words.begin(), "fleet");
  std::vector<char*> words = emulate::pointers_to(assignment.words);
  const Request request(Arguments(words).first(assignment.words.size()));
  keep_freed_memory();
  BatchReader reader(request, assignment.jobs);
  read_in_child(reader, assignment.recordings);
  return 0;
}

}  // namespace branchline::cli::fleet
