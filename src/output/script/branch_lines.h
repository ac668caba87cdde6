#pragma once

#include <span>

#include "analysis/sample.h"
#include "output/script/line_body.h"
#include "output/script/line_start.h"
#include "output/script/page.h"

namespace branchline::output::script {

// Whether append_branch_lines() can print this layout.
bool has_plain_branch_lines(const Settings& settings, const Layout& layout);

// The text that LineStart and LineBody give for each branch, made several times faster: all the
// lines are looked up before any is copied, so that their misses of the cache overlap.
void append_branch_lines(Page& page, LineStart& start, LineBody& body, const Layout& layout,
                         analysis::Sample& sample, std::span<const analysis::Branch> branches);

}  // namespace branchline::output::script
