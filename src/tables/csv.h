#pragma once

// A table as RFC 4180 has it, in UTF-8 and with lines that end in LF.

#include "base/wording.h"
#include "tables/batch.h"

namespace branchline::tables {

void write_csv_header(Columns columns, const Write& write);
void write_csv_rows(const Batch& batch, const Write& write);

}  // namespace branchline::tables
