// The library's exported functions. They check their arguments, and let no exception out.

#include <branchline/branchline.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <string_view>

#include "api/options.h"
#include "api/reader.h"
#include "api/table_input.h"
#include "api/table_stream.h"
#include "api/walks.h"
#include "base/error.h"
#include "base/input_watch.h"
#include "base/text.h"
#include "query/calls/clock.h"

using namespace branchline;

namespace {

uint32_t contents_of(const input::Source& source) {
  using query::calls::Clock;
  using Content = input::TraceSource::Content;
  if (source.trace() == nullptr || source.trace()->content == Content::kOperations) return 0;
  uint32_t contents = BRANCHLINE_HAS_BRANCHES;
  if (source.trace()->content == Content::kFlow) {
    contents |= BRANCHLINE_HAS_RANGES | BRANCHLINE_HAS_CALLS;
  }
  const Clock clock = query::calls::clock_of(source);
  if (clock != Clock::kNone) contents |= BRANCHLINE_HAS_TIMES;
  if (clock == Clock::kSimulated) contents |= BRANCHLINE_HAS_SIMULATED_TIMES;
  return contents;
}

}  // namespace

struct branchline_recording {  // NOLINT(readability-identifier-naming): as C knows it
  branchline_recording(std::shared_ptr<api::Reader> own_reader, api::TableInput own_input,
                       const perf_compat::samples::SampleOptions& options)
      : reader(std::move(own_reader)),
        input(std::move(own_input)),
        session(options, reader->warnings),
        catalog(session.images(), session.kernel_start(), reader->warnings),
        contents(contents_of(session.source())) {}

  std::shared_ptr<api::Reader> reader;
  api::TableInput input;
  perf_compat::samples::SampleSession session;
  api::Catalog catalog;
  uint32_t contents;
  std::atomic<bool> is_walking = false;
};

namespace {

class Unavailable : public Error {
 public:
  using Error::Error;
};

// Of a fixed size, so that a failure can be noted without memory.
thread_local std::array<char, 8192> last_error;

void set_last_error(std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
}

int fail(int status, std::string_view message) {
  try {
    set_last_error(printable(message));
  } catch (const std::bad_alloc&) {
    set_last_error("out of memory");
  }
  return status;
}

template <typename Action>
int status_of(const Action& action) noexcept {
  try {
    action();
    return BRANCHLINE_OK;
  } catch (const api::Stopped&) {
    return BRANCHLINE_STOPPED;
  } catch (const UsageError& error) {
    return fail(BRANCHLINE_BAD_ARGUMENT, error.what());
  } catch (const Unavailable& error) {
    return fail(BRANCHLINE_UNAVAILABLE, error.what());
  } catch (const std::bad_alloc&) {
    return fail(BRANCHLINE_NO_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(BRANCHLINE_FAILED, error.what());
  } catch (...) {
    return fail(BRANCHLINE_FAILED, "a callback threw an exception");
  }
}

template <typename Pointer>
void require(Pointer pointer, std::string_view name) {
  if (pointer == nullptr) throw UsageError("{} is null", name);
}

// The caller's struct may be from an older header, which is shorter, or from a newer one.
template <typename Table>
Table current_form(const Table* given, std::string_view name) {
  constexpr size_t kFirstSize = sizeof(size_t) + 3 * sizeof(void*);
  require(given, name);
  if (given->size < kFirstSize) throw UsageError("the size of {} is not set", name);
  Table table{};
  const size_t known = std::min(given->size, sizeof table);
  std::memcpy(&table, given, known);
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; })) {
    throw UsageError("{} asks for more than libbranchline {} has", name, BRANCHLINE_VERSION);
  }
  return table;
}

// One walk, which needs the contents `wanted`.
class Walking {
 public:
  Walking(branchline_recording* recording, uint32_t wanted) : recording_(recording) {
    require(recording, "the recording");
    const uint32_t contents = branchline_contents(recording);
    if ((contents & wanted) != wanted) {
      throw Unavailable(
          "{}: {}", recording->session.options().source.path,
          contents == 0 ? "holds no trace of control flow" : "its trace has only branches");
    }
    if (recording->is_walking.exchange(true)) {
      throw UsageError("the recording is being walked already");
    }
  }
  Walking(const Walking&) = delete;
  ~Walking() { recording_->is_walking = false; }

  template <typename Walk>
  void run(const Walk& walk) const {
    const InputWatch::Scope scope(&recording_->reader->watch);
    InputWatch::verify();
    walk();
    InputWatch::verify();
  }

 private:
  branchline_recording* recording_;
};

void walk_flow(branchline_recording* recording, const branchline_visitor* given,
               const branchline_consumer& consumer, void* context, bool in_order) {
  const branchline_visitor visitor = current_form(given, "the visitor");
  const Walking walking(recording,
                        visitor.range != nullptr ? BRANCHLINE_HAS_RANGES : BRANCHLINE_HAS_BRANCHES);
  walking.run([&] {
    api::walk_flow(recording->session, recording->catalog, visitor, consumer, context, in_order);
  });
}

}  // namespace

const char* branchline_version() { return BRANCHLINE_VERSION; }

const char* branchline_last_error() { return last_error.data(); }

int branchline_open(const char* path, const char* const* options,
                    branchline_recording** recording) {
  return status_of([&] {
    require(recording, "the place for the recording");
    *recording = nullptr;
    require(path, "the path");
    api::Options parsed = api::parse_options(path, options);
    auto reader = std::make_shared<api::Reader>(parsed.copies_files);
    const InputWatch::Scope scope(&reader->watch);
    *recording = new branchline_recording(reader, {path, options}, parsed.session);
  });
}

void branchline_close(branchline_recording* recording) { delete recording; }

uint32_t branchline_contents(const branchline_recording* recording) {
  return recording != nullptr ? recording->contents : 0;
}

const char* branchline_warning(const branchline_recording* recording, size_t index) {
  if (recording == nullptr) return nullptr;
  const std::lock_guard lock(recording->reader->warnings_mutex);
  const auto& texts = recording->reader->warning_texts;
  return index < texts.size() ? texts[index].c_str() : nullptr;
}

int branchline_resolve(const branchline_thread* thread, uint64_t address,
                       const branchline_symbol** symbol) {
  return status_of([&] {
    require(symbol, "the place for the symbol");
    *symbol = nullptr;
    require(thread, "the thread");
    *symbol = &api::Catalog::resolve(*thread, address);
  });
}

int branchline_walk(branchline_recording* recording, const branchline_visitor* visitor,
                    void* state) {
  const branchline_consumer one_state{.create = [](void* context) { return context; }};
  return status_of([&] { walk_flow(recording, visitor, one_state, state, true); });
}

int branchline_walk_parallel(branchline_recording* recording, const branchline_visitor* visitor,
                             const branchline_consumer* consumer, void* context) {
  return status_of([&] {
    const branchline_consumer states = current_form(consumer, "the consumer");
    require(states.create, "the consumer's create");
    walk_flow(recording, visitor, states, context, false);
  });
}

int branchline_walk_calls(branchline_recording* recording,
                          int (*visit)(void* state, const branchline_call* call), void* state) {
  return status_of([&] {
    require(visit, "the visitor");
    const Walking walking(recording, BRANCHLINE_HAS_CALLS);
    walking.run([&] { api::walk_calls(recording->session, recording->catalog, visit, state); });
  });
}

const char* branchline_table_name(size_t index) {
  return index < tables::all_tables().size() ? tables::all_tables()[index]->name : nullptr;
}

int branchline_table(branchline_recording* recording, const char* name, const char* const* options,
                     int (*poll)(void* state), void* state, ArrowArrayStream* stream) {
  return status_of([&] {
    require(stream, "the place for the stream");
    *stream = {};
    require(recording, "the recording");
    require(name, "the name");
    const tables::Table& table = tables::table_named(name);
    const input::Source& source = recording->session.source();
    const std::string_view obstacle =
        recording->input.is_pipe() ? "a pipe cannot give tables; save the recording in a file"
                                   : obstacle_to(table, source);
    if (!obstacle.empty()) {
      throw Unavailable("{}: {}", recording->session.options().source.path, obstacle);
    }
    const api::TableInput input = recording->input.with(options);
    input.check(table, source);
    *stream = api::stream_of(table, recording->reader, input, poll, state);
  });
}

void branchline_interrupt(branchline_recording* recording) {
  if (recording != nullptr) ++recording->reader->interrupts;
}
