#pragma once

// Standard output and standard error, which the progress bar has to share.

#include <optional>
#include <string_view>

namespace branchline::cli {

// Thrown when the reader of standard output has gone, as `head` does.
struct OutputClosed {};

// Makes show_progress() throw that too, for a command whose only result is what it prints.
void stop_early_without_reader();

// Unbuffered. Throws Error if it cannot be written.
void write_output(std::string_view text);

// The same through the C library's buffer, for output that is shared with a plugin.
void write_through_stdio(std::string_view text);
void flush_stdio();

// A line on standard error, under the program's name.
void print_message(std::string_view text);

// Draws a bar on standard error, if that is a terminal and the work has taken long enough.
void show_progress(std::optional<double> share_done);
void hide_progress();

}  // namespace branchline::cli
