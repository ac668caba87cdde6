#pragma once

#include <string>

#include "query/code/branches.h"

namespace branchline::output::branches {

std::string as_text(const query::code::Branches& branches);
std::string as_json(const query::code::Branches& branches);

}  // namespace branchline::output::branches
