#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "query/marks.h"
#include "query/zoom.h"
#include "view/names.h"
#include "view/parameters.h"

namespace branchline::view {

// The replies about the timeline. The page's times count from its start.
// As with Zoom, the members that are not const decode, and are for one thread at a time.
class Timeline {
 public:
  explicit Timeline(query::Session& session);

  const query::Zoom& zoom() const { return zoom_; }
  const Names& names() const { return names_; }

  std::string summary() const;
  std::string find_names(const Parameters& parameters) const;
  // Nothing if it takes slices().
  std::optional<std::string> outline(const Parameters& parameters) const;
  std::string slices(const Parameters& parameters);
  std::string find_call(const Parameters& parameters);
  // `marks` are in order of time.
  std::string marks(const Parameters& parameters, const std::vector<query::Mark>& marks) const;

  // The first track of that thread.
  std::optional<size_t> track_of(int32_t tid) const;

 private:
  query::Zoom::View view_of(const Parameters& parameters) const;
  std::string picture(const query::Zoom::View& view, const query::Zoom::Picture& picture,
                      bool is_rough) const;

  const query::Session& session_;
  query::Zoom zoom_;
  Names names_;
  std::unordered_map<int32_t, size_t> tracks_by_tid_;
};

}  // namespace branchline::view
