#pragma once

#include <string_view>

namespace branchline::cli {

enum class Content { kHtml, kText, kJson, kPerfetto };

// Throws UsageError if the file's extension promises another format than it would get. `advice`
// says how to get others.
void refuse_misleading_name(std::string_view path, Content content, std::string_view advice);

}  // namespace branchline::cli
