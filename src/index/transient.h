#pragma once

namespace branchline::index {

// From now on this process neither loads nor saves an index. It is for one that passes over many
// recordings once, whose indexes would only push the user's out of the cache.
void make_indexes_transient();

}  // namespace branchline::index
