#include "output/latency/targets.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace branchline::output::latency {
namespace {

using namespace analysis::calls;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

struct Blind final : Observer {
  void enter(const Thread& /*thread*/, const Function& /*function*/, Edge /*edge*/) override {}
  void leave(const Thread& /*thread*/, Edge /*edge*/) override {}
};

}  // namespace

Targets::Match Targets::match(const Function& function) {
  if (!function.is_code()) return Match::kNone;
  ran_.insert(&function);
  const code::Identity& identity = function.identity;
  if (function.symbol == nullptr) {
    const bool is_named = identity.linkage_name.empty()
                              ? function.bare_name == name_
                              : lookup_.pattern().matches(identity.linkage_name, identity);
    return is_named ? Match::kByName : Match::kNone;
  }
  if (lookup_.names(*identity.image, *function.symbol)) return Match::kByName;
  if (chosen_) return chosen_->contains(&function) ? Match::kByIfunc : Match::kNone;
  if (!lookup_.may_be_chosen(*identity.image, *function.symbol)) return Match::kNone;
  guessed_.insert(&function);
  return Match::kByIfunc;
}

bool Targets::has_doubts() {
  std::map<const code::Image*, std::set<const code::Symbol*>> symbols;
  for (const Function* function : ran_) {
    if (function->symbol != nullptr) symbols[function->identity.image].insert(function->symbol);
  }
  for (const auto& [image, ran] : symbols) {
    const auto has_run = [&ran = ran](const code::Symbol* choice) { return ran.contains(choice); };
    for (const code::FunctionLookup::Ifunc& ifunc : lookup_.ifuncs(*image)) {
      if (std::ranges::count_if(ifunc.choices, has_run) != 1) return true;
    }
  }
  return false;
}

Targets::Functions Targets::follow_stubs(Walk& walk) {
  std::set<std::string_view> names;  // that a stub may have
  for (const Function* function : ran_) {
    if (function->symbol == nullptr) continue;
    const code::Image& image = *function->identity.image;
    for (const code::FunctionLookup::Ifunc& ifunc : lookup_.ifuncs(image)) {
      for (const auto& alias : image.symbols().aliases(ifunc.resolver->start)) {
        names.insert(alias.linkage_name.substr(0, alias.linkage_name.find('@')));
      }
    }
  }
  Functions chosen;
  std::vector<bool> in_stub;  // by thread
  const auto watch = [&](const Thread& thread, const trace::Context& context,
                         const Transfer& transfer) {
    if (thread.index >= in_stub.size()) in_stub.resize(thread.index + 1);
    if (transfer.kind == Transfer::Kind::kEnd) return;
    const Function& function = *transfer.function;
    if (function.role == Role::kStub) {
      const auto* stub = walk.functions().symbol_at(context.thread.memory, transfer.to);
      if (stub != nullptr && names.contains(stub->linkage_name)) in_stub[thread.index] = true;
    } else if (in_stub[thread.index]) {
      in_stub[thread.index] = false;
      // The first call may lead to the lazy binder, which is in another file.
      if (transfer.at_entry && !lookup_.ifuncs(*function.identity.image).empty())
        chosen.insert(&function);
    }
  };
  Blind blind;
  walk.run([&]() -> Observer& { return blind; }, watch);
  return chosen;
}

bool Targets::settle_ifuncs(Walk& walk) {
  if (!has_doubts()) return false;
  Functions chosen = follow_stubs(walk);
  // Calls through the GOT pass no stub, so the guess stays for a file that none led to.
  std::set<const code::Image*> settled;
  for (const Function* function : chosen) settled.insert(function->identity.image);
  for (const Function* function : guessed_) {
    if (!settled.contains(function->identity.image)) chosen.insert(function);
  }
  return chosen_.emplace(std::move(chosen)) != guessed_;
}

std::vector<std::string> Targets::names_near() const {
  constexpr size_t kMostNames = 5;
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranked;
  for (const Function* function : ran_) {
    const std::string_view name = function->name;
    const std::string_view unqualified = name.substr(name.rfind(':') + 1);
    const size_t distance =
        name.find(name_) != name.npos
            ? 1
            : std::min(edit_distance(name_, name), edit_distance(name_, unqualified));
    ranked.emplace_back(distance, name.size(), name);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::string> names;
  for (const auto& [distance, size, name] : ranked) {
    if (names.size() == kMostNames || distance > std::get<0>(ranked[0]) + 2) break;
    names.emplace_back(name);
  }
  return names;
}

}  // namespace branchline::output::latency
