#pragma once

namespace branchline::emulate::plugin {

// From now on, the thread that gets a fatal signal tells the recorder.
void watch_for_death();

}  // namespace branchline::emulate::plugin
