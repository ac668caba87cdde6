#pragma once

// Hands what a session decodes to a program's callbacks.

#include <branchline/branchline.h>

#include "analysis/sample_session.h"
#include "api/catalog.h"

namespace branchline::api {

// Thrown when a callback asks to stop.
struct Stopped {};

void walk_flow(analysis::SampleSession& session, Catalog& catalog,
               const branchline_visitor& visitor, const branchline_consumer& consumer,
               void* context, bool in_order);

using CallVisitor = int (*)(void* state, const branchline_call* call);
void walk_calls(analysis::Session& session, Catalog& catalog, CallVisitor visit, void* state);

}  // namespace branchline::api
