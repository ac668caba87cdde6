#pragma once

#include <optional>
#include <string_view>

#include "view/server.h"

namespace branchline::view {

// The files that are built from viewer/. Nothing if the path is none of theirs.
std::optional<Reply> page_file(std::string_view path, std::string_view token);

}  // namespace branchline::view
