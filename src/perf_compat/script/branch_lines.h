#pragma once

#include <span>

#include "perf_compat/samples/sample.h"
#include "perf_compat/script/line_body.h"
#include "perf_compat/script/line_start.h"
#include "perf_compat/script/page.h"

namespace branchline::perf_compat::script {

// Whether append_branch_lines() can print this layout.
bool has_plain_branch_lines(const Settings& settings, const Layout& layout);

// The text that LineStart and LineBody give for each branch, made several times faster: all the
// lines are looked up before any is copied, so that their misses of the cache overlap.
void append_branch_lines(Page& page, LineStart& start, LineBody& body, const Layout& layout,
                         samples::Sample& sample, std::span<const samples::Branch> branches);

}  // namespace branchline::perf_compat::script
