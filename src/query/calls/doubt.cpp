#include "query/calls/doubt.h"

#include <algorithm>

namespace branchline::query::calls {

// Only the ends are looked at, so that each return of a deep recursion takes constant time.
void Landing::keep_rivals(const Fits& fits) {
  farthest_rival = std::max<size_t>(farthest_rival, 1);
  while (nearest_rival >= farthest_rival && !fits(nearest_rival)) --nearest_rival;
  if (nearest_rival < farthest_rival) {
    nearest_rival = farthest_rival = 0;
    return;
  }
  while (!fits(farthest_rival)) ++farthest_rival;
}

void Landing::add_rivals(const Landing& other) {
  farthest_rival =
      has_rivals() ? std::min(farthest_rival, other.farthest_rival) : other.farthest_rival;
  nearest_rival = std::max(nearest_rival, other.nearest_rival);
}

size_t Doubt::outermost() const {
  return std::min(never_told_, is_open() ? landings_.back().outermost : kNone);
}

void Doubt::add(Landing landing) {
  if (!landing.has_rivals()) return;
  if (frame() == landing.frame) {
    landing.add_rivals(landings_.back().landing);
    landings_.pop_back();
  }
  const size_t before = is_open() ? landings_.back().outermost : kNone;
  landings_.push_back({landing, std::min(before, landing.farthest_rival)});
}

void Doubt::land(const Landing& landing) {
  // An earlier rival that lay below this frame can hold only if one of this frame's does.
  for (; is_open() && frame() >= landing.frame; landings_.pop_back()) {
    const Landing& earlier = landings_.back().landing;
    if (earlier.nearest_rival < landing.frame) continue;
    never_told_ =
        std::min(never_told_, std::max({earlier.farthest_rival, landing.frame, size_t{1}}));
  }
  ++count_;
  add(landing);
}

size_t Doubt::take_return(const Landing::Fits& fits) {
  Landing landing = landings_.back().landing;
  if (landings_.size() > 1) {
    // A rival that is in doubt itself brings its own rivals.
    const Landing& outer = landings_.end()[-2].landing;
    if (landing.farthest_rival <= outer.frame && outer.frame <= landing.nearest_rival) {
      landing.add_rivals(outer);
    }
  }
  landing.keep_rivals(fits);
  if (!fits(landing.frame)) {
    if (landing.nearest_rival <= 1) return 0;
    // Of several landings, any may have been the one that went further.
    if (count_ > 1) never_told_ = std::min(never_told_, landing.nearest_rival);
    if (count_ == 1) deeper_ += landing.frame - landing.nearest_rival;
    landing.frame = landing.nearest_rival--;
    landing.keep_rivals(fits);
  }
  // The first frame's callers were not seen.
  if (landing.farthest_rival == 1) never_told_ = 1;
  while (is_open() && frame() >= landing.frame) landings_.pop_back();
  if (landing.nearest_rival > 1) {
    add({landing.frame - 1, landing.nearest_rival - 1,
         std::max<size_t>(landing.farthest_rival - 1, 1)});
  }
  return landing.frame - 1;
}

}  // namespace branchline::query::calls
