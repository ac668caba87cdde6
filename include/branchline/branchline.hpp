// libbranchline for C++17 and later. It is all inline, on top of branchline.h, which describes the
// structs; so a program depends on no C++ symbol of the library, and may use any compiler.

#ifndef BRANCHLINE_BRANCHLINE_HPP
#define BRANCHLINE_BRANCHLINE_HPP

#include <branchline/branchline.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace branchline {
inline namespace v1 {

using Thread = branchline_thread;
using Symbol = branchline_symbol;
using Range = branchline_range;
using Branch = branchline_branch;
using Gap = branchline_gap;
using Call = branchline_call;

class Error : public std::runtime_error {
 public:
  Error(int status, const char* message) : std::runtime_error(message), status_(status) {}
  int status() const noexcept { return status_; }  // such as BRANCHLINE_FAILED

 private:
  int status_;
};

namespace detail {  // not part of the interface

inline bool check(int status) {
  if (status < 0) throw Error(status, branchline_last_error());
  return status == BRANCHLINE_OK;
}

inline std::vector<const char*> list_of(const std::vector<std::string>& options) {
  std::vector<const char*> list;
  list.reserve(options.size() + 1);
  for (const std::string& option : options) list.push_back(option.c_str());
  list.push_back(nullptr);
  return list;
}

// Carries the first exception of a callback past the C interface.
class Relay {
 public:
  template <typename Function, typename... Arguments>
  int call(Function&& function, Arguments&... arguments) noexcept {
    try {
      if constexpr (std::is_void_v<decltype(function(arguments...))>) {
        function(arguments...);
        return 0;
      } else {
        return function(arguments...) ? 0 : 1;
      }
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (!thrown_) thrown_ = std::current_exception();
      return 1;
    }
  }

  bool conclude(int status) const {
    if (thrown_) std::rethrow_exception(thrown_);
    return check(status);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr thrown_;
};

template <typename Visitor>
struct State {
  Relay& relay;
  Visitor visitor;
};

template <typename Visitor, typename Item>
auto callback() -> int (*)(void*, const Item*) {
  if constexpr (std::is_invocable_v<Visitor&, const Item&>) {
    return [](void* pointer, const Item* item) {
      auto& state = *static_cast<State<Visitor>*>(pointer);
      return state.relay.call(state.visitor, *item);
    };
  } else {
    return nullptr;
  }
}

template <typename Visitor>
branchline_visitor callbacks() {
  static_assert(std::is_invocable_v<Visitor&, const Range&> ||
                    std::is_invocable_v<Visitor&, const Branch&> ||
                    std::is_invocable_v<Visitor&, const Gap&>,
                "a visitor takes a Range, a Branch or a Gap");
  return {sizeof(branchline_visitor), callback<Visitor, Range>(), callback<Visitor, Branch>(),
          callback<Visitor, Gap>()};
}

}  // namespace detail

inline const Symbol& resolve(const Thread* thread, std::uint64_t address) {
  const Symbol* symbol = nullptr;
  detail::check(branchline_resolve(thread, address, &symbol));
  return *symbol;
}

// Failures are thrown as Error. A callback returns nothing, or whether to go on; what it throws
// comes out of the walk. A walk returns false if a callback stopped it.
class Recording {
 public:
  explicit Recording(const std::string& path, const std::vector<std::string>& options = {}) {
    branchline_recording* opened = nullptr;
    detail::check(branchline_open(path.c_str(), detail::list_of(options).data(), &opened));
    handle_.reset(opened);
  }

  branchline_recording* handle() const noexcept { return handle_.get(); }
  std::uint32_t contents() const noexcept { return branchline_contents(handle()); }

  std::vector<std::string> warnings() const {
    std::vector<std::string> all;
    while (const char* text = branchline_warning(handle(), all.size())) all.emplace_back(text);
    return all;
  }

  // `visitor` takes any of const Range&, const Branch& and const Gap&, and gets those, in order.
  template <typename Visitor>
  bool walk(Visitor&& visitor) {
    detail::Relay relay;
    detail::State<Visitor&> state{relay, visitor};
    const branchline_visitor callbacks = detail::callbacks<Visitor&>();
    return relay.conclude(branchline_walk(handle(), &callbacks, &state));
  }

  // `create()` returns a visitor; a few of them work at once, each on a stretch of the trace.
  // `merge(visitor)` follows each stretch, in order and on the calling thread.
  template <typename Create, typename Merge>
  bool walk_parallel(Create&& create, Merge&& merge) {
    using Visitor = decltype(create());
    using State = detail::State<Visitor>;
    struct Context {
      Create& create;
      Merge& merge;
      detail::Relay relay;
    } context{create, merge, {}};

    const branchline_consumer consumer = {
        sizeof(branchline_consumer),
        [](void* pointer) -> void* {
          auto& own = *static_cast<Context*>(pointer);
          State* state = nullptr;
          own.relay.call([&] { state = new State{own.relay, own.create()}; });
          return state;
        },
        [](void* pointer, void* state) {
          auto& own = *static_cast<Context*>(pointer);
          return own.relay.call(own.merge, static_cast<State*>(state)->visitor);
        },
        [](void* /*context*/, void* state) { delete static_cast<State*>(state); }};
    const branchline_visitor callbacks = detail::callbacks<Visitor>();
    return context.relay.conclude(
        branchline_walk_parallel(handle(), &callbacks, &consumer, &context));
  }

  // Fills `stream`, which the caller has to release. See branchline_table().
  void table(const std::string& name, ArrowArrayStream* stream,
             const std::vector<std::string>& options = {}) {
    detail::check(branchline_table(handle(), name.c_str(), detail::list_of(options).data(), nullptr,
                                   nullptr, stream));
  }

  // `visitor` takes a const Call&.
  template <typename Visitor>
  bool walk_calls(Visitor&& visitor) {
    static_assert(std::is_invocable_v<Visitor&, const Call&>, "the visitor takes a Call");
    detail::Relay relay;
    detail::State<Visitor&> state{relay, visitor};
    return relay.conclude(
        branchline_walk_calls(handle(), detail::callback<Visitor&, Call>(), &state));
  }

 private:
  struct Close {
    void operator()(branchline_recording* recording) const { branchline_close(recording); }
  };
  std::unique_ptr<branchline_recording, Close> handle_;
};

}  // namespace v1
}  // namespace branchline

#endif
