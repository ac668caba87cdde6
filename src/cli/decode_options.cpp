#include "cli/decode_options.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <iterator>

#include "base/error.h"
#include "base/task_pool.h"
#include "base/text.h"
#include "cli/name_list.h"
#include "cli/terminal.h"

namespace branchline::cli {
namespace {

Options::Handler into_names(std::vector<std::string>& names) {
  return [&names](std::string_view list) { add_listed_names(names, list); };
}

Options::Handler into_ids(std::vector<int32_t>& ids) {
  return [&ids](std::string_view list) { add_ids(ids, list); };
}

// FILE, FILE@ADDRESS or FILE@ADDRESS,OFFSET. The file's own name may have an at sign.
input::RawImage parse_image(std::string_view text) {
  const size_t at = text.rfind('@');
  if (at == std::string_view::npos || access(std::string(text).c_str(), F_OK) == 0) {
    return {std::string(text)};
  }
  const auto numbers = split(text.substr(at + 1), ',');
  if (numbers.empty() || numbers.size() > 2) throw UsageError("write FILE@ADDRESS, not '{}'", text);
  const auto parse = [](std::string_view digits) {
    const auto value = parse_unsigned(digits);
    if (!value) throw UsageError("'{}' is not a number; write hexadecimal as 0x400000", digits);
    return value;
  };
  return {std::string(text.substr(0, at)), parse(numbers[0]),
          numbers.size() == 2 ? parse(numbers[1]) : std::nullopt};
}

bool input_is_pipe() {
  struct stat status{};
  return fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

}  // namespace

void add_image_options(Options& options, query::SessionOptions& session) {
  options.value("symfs", "DIR", "look for binaries under this folder", session.images.symfs);
  options.value("k,vmlinux", "FILE", "the recorded machine's kernel", session.images.vmlinux);
  options.value("kallsyms", "FILE", "the recorded machine's kernel symbols",
                session.images.kallsyms);
}

DecodeOptions::DecodeOptions(Options& options, std::string_view default_itrace, Filters filters)
    : options_(options), default_itrace_(default_itrace) {
  session_.jobs = available_cores();
  session_.on_progress = show_progress;
  add_input_options(options);
  if (!default_itrace.empty()) {
    options.optional_value("itrace", "LETTERS",
                           fmt::format("what to make of trace (default: {})", default_itrace),
                           [this](std::string_view letters) {
                             take_itrace(letters.empty() ? default_itrace_ : letters);
                           });
    options.repeatable("itrace");
    options.flag("no-itrace", "leave trace undecoded", [this] { skip_trace(); });
  }
  options.value("j,jobs", "N", "decode on N cores (default: all available)",
                [this](std::string_view text) { session_.jobs = job_count(text); });
  options.value("chunk-size", "BYTES", "",
                [this](std::string_view text) { session_.chunk_size = number(text, 1, 1 << 24); });
  options.flag("stats", "print figures about the decoding on standard error", [this] {
    shows_statistics_ = true;
    start_timing_tasks();
  });
  if (filters == Filters::kAll) add_filter_options(options);
}

DecodeOptions::~DecodeOptions() {
  if (!shows_statistics_ || std::uncaught_exceptions() != 0) return;
  using Seconds = std::chrono::duration<double>;
  const CpuTime time = cpu_time();
  // Unlike fmt::print, this cannot throw.
  std::fprintf(stderr, "parallel CPU time: %.6f s\nserial CPU time: %.6f s\n",
               Seconds(time.in_tasks).count(), Seconds(time.serial).count());
}

void DecodeOptions::add_input_options(Options& options) {
  const auto input = [this](bool raw) {
    return [this, raw](std::string_view path) {
      if (!inputs_.empty() && raw != session_.source.raw) {
        throw UsageError("give -i or --raw-pt, not both");
      }
      inputs_.emplace_back(path);
      session_.source.path = path;
      session_.source.raw = raw;
    };
  };
  options.value("i,input", "FILE", "the recording (default: perf.data); - is standard input",
                input(false));
  options.flag("f,force", "accepted for perf's sake; any readable file is read", [] {});
  options.value("raw-pt", "FILE", "a bare stream of Intel PT, in place of a recording",
                input(true));
  options.value(
      "image", "FILE@ADDRESS", "code for --raw-pt; may be repeated",
      [this](std::string_view text) { session_.source.images.push_back(parse_image(text)); });
  options.repeatable("image");
  options.value("cpuid", "ID", "the processor of --raw-pt, for its errata: GenuineIntel,6,94",
                [this](std::string_view text) {
                  const auto parts = split(text, ',');
                  if (parts.size() < 3 || !parse_unsigned(parts[1]) || !parse_unsigned(parts[2])) {
                    throw UsageError("write VENDOR,FAMILY,MODEL");
                  }
                  session_.source.cpuid = text;
                });
  add_image_options(options, session_);
  options.flag("demangle", "demangle symbols (the default)",
               [this] { session_.images.demangle = true; });
  options.flag("no-demangle", "show symbols as they are stored",
               [this] { session_.images.demangle = false; });
  options.flag("no-inline", "accepted for perf's sake; it is the default", [] {});
}

void DecodeOptions::add_filter_options(Options& options) {
  query::Filter& filter = session_.filter;
  options.value("time", "START,END", "only these times, in seconds or as 10%/2 or 0%-10%",
                [this](std::string_view text) { session_.times.emplace_back(text); });
  options.repeatable("time");
  options.value("C,cpu", "LIST", "only these CPUs, such as 0,2-3",
                [&filter](std::string_view list) {
                  std::ranges::copy(number_list(list), std::back_inserter(filter.cpus));
                });
  options.value("pid", "LIST", "only these processes", into_ids(filter.pids));
  options.value("tid", "LIST", "only these threads", into_ids(filter.tids));
  options.value("c,comms", "LIST", "only threads with these names", into_names(filter.comms));
  if (default_itrace_.empty()) return;
  options.value("d,dsos", "LIST", "only code in these files", into_names(filter.dsos));
  options.value("S,symbols", "LIST", "only code in these functions", into_names(filter.symbols));
}

// Letters add up, but each has one number.
void DecodeOptions::take_itrace(std::string_view letters) {
  const perf_compat::samples::Itrace before = typed_;
  typed_.add(letters);
  const auto changes = [&](auto member) {
    return before.*member != 0 && before.*member != typed_.*member;
  };
  using perf_compat::samples::Itrace;
  if ((before.instructions && (before.period != typed_.period || before.unit != typed_.unit)) ||
      changes(&Itrace::callchain_size) || changes(&Itrace::branch_stack_size) ||
      changes(&Itrace::skip)) {
    throw UsageError("'{}' contradicts the letters before it", letters);
  }
  add_itrace(letters);
}

void DecodeOptions::add_itrace(std::string_view letters) {
  has_itrace_ = true;
  session_.itrace.add(letters);
}

perf_compat::samples::SampleOptions DecodeOptions::session_options() const {
  perf_compat::samples::SampleOptions session = session_;
  if (!session.source.raw && !(session.source.images.empty() && session.source.cpuid.empty())) {
    throw UsageError("--image and --cpuid go with --raw-pt");
  }
  options_.exclude("no-itrace", {"itrace", "call-trace", "call-ret-trace", "insn-trace"});
  if (!has_itrace_) session.itrace.add(default_itrace_);
  session.itrace.is_default = !has_itrace_;
  if (inputs_.empty() && input_is_pipe() && access(session.source.path.c_str(), F_OK) != 0) {
    session.source.path = "-";
  }
  return session;
}

void DecodeOptions::run(perf_compat::samples::SampleSession& session,
                        const perf_compat::samples::Needs& needs, bool lists_errors) const {
  conclude(session, session.run(needs), lists_errors);
}

void DecodeOptions::conclude(query::Session& session, const engine::Statistics& statistics,
                             bool lists_errors) const {
  hide_progress();
  if (has_itrace_ && !session.source().has_trace()) {
    session.warnings().add(session.recording()->name() + " has no trace");
  }
  session.images().warn_about_missing();
  session.warn_about_losses(statistics, lists_errors);
  print_statistics(statistics);
}

void DecodeOptions::print_statistics(const engine::Statistics& statistics) const {
  hide_progress();
  if (!shows_statistics_) return;
  fmt::print(stderr, "trace bytes: {}\ntuned bytes: {}\nchunks: {}\nchunks decoded twice: {}\n",
             statistics.decoded_bytes, statistics.tuned_bytes, statistics.chunks,
             statistics.chunks_decoded_twice);
}

}  // namespace branchline::cli
