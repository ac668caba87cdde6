#pragma once

#include <string>

#include "perf_compat/samples/sample.h"
#include "perf_compat/script/fields.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::script {

class SourceCode;

// The field `brstackinsn`: the instructions from the oldest of a sample's branches up to the
// sample. `source_code` is null unless that is shown too.
void append_branch_code(std::string& out, const samples::Sample& sample, const Layout& layout,
                        symbols::Resolver& resolver, SourceCode* source_code);

}  // namespace branchline::perf_compat::script
