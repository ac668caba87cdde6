#pragma once

#include <string>

#include "emulate/plugin/guest.h"

// Makes a program start as it would natively.
namespace branchline::emulate::plugin {

// Gives the process the program's name, and keeps QEMU's remarks out of its standard error.
void disguise_qemu(const std::string& name);

// Call it before the first instruction. Puts the environment and the auxiliary vector right.
void correct_initial_stack(const Guest& guest);

// QEMU catches even the signals that it was told to ignore, so the next program would not ignore
// them. Call the first before QEMU sets its handlers, and the second after.
void note_ignored_signals();
void keep_ignoring_signals();

}  // namespace branchline::emulate::plugin
