#pragma once

// Hands what a session decodes to a program's callbacks.

#include <branchline/branchline.h>

#include "api/catalog.h"
#include "perf_compat/samples/sample_session.h"

namespace branchline::api {

// Thrown when a callback asks to stop.
struct Stopped {};

void walk_flow(perf_compat::samples::SampleSession& session, Catalog& catalog,
               const branchline_visitor& visitor, const branchline_consumer& consumer,
               void* context, bool in_order);

using CallVisitor = int (*)(void* state, const branchline_call* call);
void walk_calls(query::Session& session, Catalog& catalog, CallVisitor visit, void* state);

}  // namespace branchline::api
