#include "query/chosen_functions.h"

#include "base/input_file.h"
#include "query/calls/ifunc_choices.h"

namespace branchline::query {

using namespace calls;

void ChosenFunctions::walk() {
  const input::TraceSource* trace = session_.source().trace();
  SessionOptions options = session_.options();
  if (trace == nullptr || trace->content != input::TraceSource::Content::kFlow ||
      is_pipe(options.source.path)) {
    return;
  }
  options.filter = {};
  options.times = {};
  options.on_progress = {};
  Warnings repeated;
  Session own(std::move(options), repeated);
  Walk walk(own, {});
  std::vector<const Function*> ran = walk.functions_that_ran();
  std::erase_if(ran, [](const Function* one) { return one == nullptr || one->symbol == nullptr; });

  auto& chosen = chosen_.emplace();
  for (const std::string& name : names_) {
    symbols::FunctionLookup lookup(name);
    IfuncChoices choices(lookup);
    for (const Function* function : ran) choices.is_chosen(*function);
    choices.settle(walk);
    for (const Function* function : choices.chosen()) {
      chosen.emplace(function->identity.image->file().index, function->symbol->start);
    }
  }
}

bool ChosenFunctions::has(const symbols::Image& image, const symbols::Symbol& choice) {
  std::call_once(walked_, [this] { walk(); });
  return !chosen_ || chosen_->contains({image.file().index, choice.start});
}

}  // namespace branchline::query
