#pragma once

namespace branchline::cli {

// Turns the accidents that files can have into errors with a message: a closed standard stream, a
// pipe without a reader, the limit on a file's size, and a mapped file that is truncated.
// A program that is started later inherits none of this.
void prepare_for_file_errors();

}  // namespace branchline::cli
