#pragma once

#include <cstdint>

// QEMU turns vfork into fork. But a parent must wait until its child executes a program or exits,
// and see what the child wrote: that is how posix_spawn learns of an error. The frames of the
// parent's stack stand for all of its memory.
namespace branchline::emulate::plugin {

void prepare_vfork(uint64_t stack_pointer);
// In parent and child alike, with the result of any call that makes a process.
void finish_vfork(int64_t result);
// Before any exec or exit.
void share_stack_with_parent();

}  // namespace branchline::emulate::plugin
