#pragma once

#include <string>

#include "output/wording.h"
#include "query/diff/diff.h"

namespace branchline::output::diff {

struct Input {
  std::string name;
  Clock clock;
};

std::string as_text(const query::diff::Diff& diff, const query::diff::Both<Input>& inputs);
std::string as_json(const query::diff::Diff& diff, const query::diff::Both<Input>& inputs);

}  // namespace branchline::output::diff
