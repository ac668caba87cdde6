#include "symbols/short_names.h"

#include <gtest/gtest.h>

namespace branchline::symbols {
namespace {

using Names = std::vector<std::string>;

Names shorten(const std::vector<std::string_view>& names) { return short_names(names); }

TEST(ShortNames, KeepTheFunctionAndItsClass) {
  EXPECT_EQ(shorten({"std::vector<app::Order, std::allocator<app::Order> >::push_back",
                     "std::__introsort_loop<app::Order*, long, std::less<void> >",
                     "app::net::Server::run::{lambda(app::net::Request const&)#1}::operator()",
                     "std::basic_ostream<char, std::char_traits<char> >::operator<<",
                     "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop",
                     "core::slice::<impl [T]>::sort_unstable"}),
            (Names{"vector<…>::push_back", "__introsort_loop<…>", "run::{lambda…}::operator()",
                   "basic_ostream<…>::operator<<", "Vec<T,A>::drop", "[T]::sort_unstable"}));
}

TEST(ShortNames, KeepWhatTellsThemApart) {
  EXPECT_EQ(
      shorten({"std::vector<app::Order, std::allocator<app::Order> >::push_back",
               "std::vector<app::Trade, std::allocator<app::Trade> >::push_back",
               "company::disk::Reader::fill", "company::network::Reader::fill",
               "<app::model::Point as core::fmt::Debug>::fmt",
               "<app::model::Point as core::fmt::Display>::fmt", "company::disk::Reader::fill"}),
      (Names{"vector<…Order…>::push_back", "vector<…Trade…>::push_back", "disk::Reader::fill",
             "network::Reader::fill", "Point<…Debug…>::fmt", "Point<…Display…>::fmt",
             "disk::Reader::fill"}));
}

TEST(ShortNames, LeaveTheRestAlone) {
  const std::vector<std::string_view> names = {"",
                                               "a::b::c",
                                               "[blocked: futex]",
                                               "broken::brackets::in<<a::long::name",
                                               "space::Pair<left::Side, right::Side>::get",
                                               "space::Pair<right::Side, left::Side>::get"};
  EXPECT_EQ(shorten(names), Names(names.begin(), names.end()));
}

}  // namespace
}  // namespace branchline::symbols
