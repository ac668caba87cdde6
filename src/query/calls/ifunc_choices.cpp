#include "query/calls/ifunc_choices.h"

#include <algorithm>
#include <map>
#include <utility>

namespace branchline::query::calls {

bool IfuncChoices::is_chosen(const Function& function) {
  if (settled_) return settled_->contains(&function);
  ran_.insert(&function);
  if (!lookup_.may_be_chosen(*function.identity.image, *function.symbol)) return false;
  guessed_.insert(&function);
  return true;
}

bool IfuncChoices::has_doubts() {
  std::map<const symbols::Image*, std::set<const symbols::Symbol*>> symbols;
  for (const Function* function : ran_) symbols[function->identity.image].insert(function->symbol);
  for (const auto& [image, ran] : symbols) {
    const auto has_run = [&ran = ran](const symbols::Symbol* choice) {
      return ran.contains(choice);
    };
    for (const symbols::FunctionLookup::Ifunc& ifunc : lookup_.ifuncs(*image)) {
      if (std::ranges::count_if(ifunc.choices, has_run) != 1) return true;
    }
  }
  return false;
}

IfuncChoices::Set IfuncChoices::follow_stubs(Walk& walk) {
  std::set<std::string_view> names;  // that a stub may have
  for (const Function* function : ran_) {
    const symbols::Image& image = *function->identity.image;
    for (const symbols::FunctionLookup::Ifunc& ifunc : lookup_.ifuncs(image)) {
      for (const auto& alias : image.symbols().aliases(ifunc.resolver->start)) {
        names.insert(alias.linkage_name.substr(0, alias.linkage_name.find('@')));
      }
    }
  }
  Set chosen;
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
      if (transfer.at_entry && function.symbol != nullptr &&
          !lookup_.ifuncs(*function.identity.image).empty())
        chosen.insert(&function);
    }
  };
  Blind blind;
  walk.run([&]() -> Observer& { return blind; }, watch);
  return chosen;
}

bool IfuncChoices::settle(Walk& walk) {
  if (!has_doubts()) return false;
  Set chosen = follow_stubs(walk);
  // Calls through the GOT pass no stub, so the guess stays for a file that none led to.
  std::set<const symbols::Image*> settled;
  for (const Function* function : chosen) settled.insert(function->identity.image);
  for (const Function* function : guessed_) {
    if (!settled.contains(function->identity.image)) chosen.insert(function);
  }
  return settled_.emplace(std::move(chosen)) != guessed_;
}

}  // namespace branchline::query::calls
