#include "perf_compat/top/top.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "base/wording.h"
#include "symbols/function_table.h"
#include "symbols/namesakes.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::top {
namespace {

constexpr std::string_view kUnknown = "[unknown]";

void append_line(std::string& out, std::string_view line, size_t columns) {
  out.append(cut(line, columns)) += '\n';
}

}  // namespace

struct Top::Worker {
  symbols::Resolver resolver;
  std::map<Function, uint64_t> counts;
};

class Top::Counter final : public samples::Consumer {
 public:
  explicit Counter(Top& top) : top_(top) {}

  void begin(unsigned worker) override {
    auto& own = top_.workers_[worker];
    if (!own)
      own = std::make_unique<Worker>(
          symbols::Resolver(top_.session_.images(), symbols::resolve_function));
    worker_ = own.get();
    count_ = nullptr;
  }

  void sample(const samples::Sample& sample) override {
    if (top_.instructions_ != nullptr && sample.event != top_.instructions_) return;
    const auto& place = worker_->resolver.resolve(sample.thread->memory, sample.ip, sample.mode);
    const Function function{place.image, place.symbol};
    if (count_ == nullptr || function != last_) count_ = &worker_->counts[last_ = function];
    *count_ += sample.period * sample.repeats;
  }

 private:
  Top& top_;
  Worker* worker_ = nullptr;
  Function last_{};
  uint64_t* count_ = nullptr;
};

Top::Top(samples::SampleSession& session)
    : session_(session),
      instructions_(session.trace_events() != nullptr ? session.trace_events()->instructions()
                                                      : nullptr),
      workers_(session.options().jobs) {}

Top::~Top() = default;

samples::Needs Top::needs() {
  return {.make_consumer = [this] { return std::make_unique<Counter>(*this); },
          .drops_when_behind = true,
          .adds_up = true};
}

void Top::collect() {
  for (auto& [function, counts] : functions_) counts.recent = 0;
  for (const auto& worker : workers_) {
    if (!worker) continue;
    for (const auto& [function, count] : std::exchange(worker->counts, {})) {
      functions_[function].total += count;
      functions_[function].recent += count;
    }
  }
}

std::string Top::heading(const engine::Statistics& statistics, Counts all) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> elapsed = now - std::exchange(last_table_, now);
  const double millions_per_second = static_cast<double>(all.recent) / elapsed.count() / 1e6;
  std::string text =
      fmt::format("{} {}, {:.1f} M/s", all.total,
                  instructions_ != nullptr ? "instructions" : "events", millions_per_second);
  if (session_.source().trace() != nullptr) {
    append(text, ", {:.1f}% of the trace dropped",
           percent(statistics.dropped_bytes, statistics.trace_bytes));
  }
  return text;
}

std::string Top::table(const engine::Statistics& statistics, Size size) {
  constexpr size_t kHeadingRows = 2;
  collect();
  struct Row {
    Counts counts;
    std::string_view file;
    std::string_view name;
    Function function;
  };
  std::vector<Row> rows;
  Counts all;
  for (const auto& [function, counts] : functions_) {
    all = {all.total + counts.total, all.recent + counts.recent};
    rows.push_back({counts, function.image != nullptr ? function.image->short_name() : kUnknown,
                    function.symbol != nullptr ? function.symbol->name : kUnknown, function});
  }
  const size_t shown = std::min(rows.size(), size.rows - std::min(size.rows, kHeadingRows));
  std::partial_sort(rows.begin(), rows.begin() + shown, rows.end(), [](const Row& a, const Row& b) {
    const auto rest = [](const Row& row) {
      const auto [image, symbol] = row.function;
      return std::tuple(row.file, row.name, symbol != nullptr ? symbol->start : 0,
                        image != nullptr ? image->file().index : 0);
    };
    return a.counts.total != b.counts.total ? a.counts.total > b.counts.total : rest(a) < rest(b);
  });
  rows.resize(shown);

  std::vector<symbols::Namesake> names;
  for (const Row& row : rows) {
    if (row.function.symbol == nullptr) continue;
    const auto& symbol = static_cast<const symbols::FunctionTable::Function&>(*row.function.symbol);
    names.push_back({symbols::Identity::of(*row.function.image, symbol), std::string(row.name)});
  }
  symbols::tell_apart(names, true);
  auto next = names.begin();
  for (Row& row : rows) {
    if (row.function.symbol != nullptr) row.name = next++->name;
  }

  size_t file_width = 4;
  for (const Row& row : rows) file_width = std::max(file_width, row.file.size());
  std::string text;
  append_line(text, heading(statistics, all), size.columns);
  append_line(text,
              fmt::format("{:>7} {:>7} {:>15}  {:<{}}  Function", "Share", "Now", "Count", "File",
                          file_width),
              size.columns);
  for (const auto& [counts, file, name, function] : rows) {
    append_line(
        text,
        fmt::format("{:6.2f}% {:6.2f}% {:15}  {:<{}}  {}", percent(counts.total, all.total),
                    percent(counts.recent, all.recent), counts.total, file, file_width, name),
        size.columns);
  }
  return text;
}

}  // namespace branchline::perf_compat::top
