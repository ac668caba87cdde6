#pragma once

#include "base/warnings.h"
#include "record/plan.h"

namespace branchline::record {

// Sets in each attr how often it samples, and what a sample holds.
void configure_sampling(Plan& plan, Warnings& warnings);

}  // namespace branchline::record
