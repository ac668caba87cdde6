#pragma once

// The two ways in which a sprint's loop gets its tokens.

#include <cstddef>
#include <cstdint>

#include "formats/pt/graph.h"
#include "formats/pt/tokens.h"

namespace branchline::formats::pt {

struct FeedPosition {
  size_t index = 0;  // of the token
  size_t tip = 0;
  size_t bit = 0;  // only where TIPs are kept apart
};

class TokenFeed {
 public:
  TokenFeed(const Tokens& tokens, uint16_t* /*starts*/) : tokens_(tokens) {}

  unsigned token(const FeedPosition& at) const { return tokens_.at(at.index); }
  void pass_bits(FeedPosition& /*at*/) const {}
  // The edge that the next TIP or pause ends, given the one that fits the token. 0 if there is
  // none.
  size_t edge_to_target(const FeedPosition& /*at*/, size_t id, Edge /*edge*/,
                        unsigned /*ending*/) const {
    return id;
  }
  void pass_target(FeedPosition& at, size_t /*id*/) const { ++at.tip; }

 private:
  const Tokens& tokens_;
};

// Notes the place of each token in `starts`.
class BitFeed {
 public:
  BitFeed(const Tokens& tokens, uint16_t* starts) : tokens_(tokens), starts_(starts) {}

  // No token reaches past the last place of the next TIP.
  unsigned token(const FeedPosition& at) const {
    starts_[at.index] = at.bit + at.tip;
    const TipPlace place = tokens_.tip_places()[at.tip];
    const size_t left = place.last - at.bit;
    const unsigned whole = tokens_.at(at.bit);
    const unsigned cut_short = left | place.ending | token::kDeferred;
    return tokens_.lengths()[at.bit] <= left ? whole : cut_short;
  }
  void pass_bits(FeedPosition& at) const { at.bit += tokens_.lengths()[at.bit]; }

  size_t edge_to_target(const FeedPosition& at, size_t id, Edge edge, unsigned ending) const {
    if (ending != token::kDeferred) return id;
    const TipPlace place = tokens_.tip_places()[at.tip];
    const size_t bit = at.bit + edge.zeros();
    return bit > place.after && bit < place.last ? id - id % Graph::kEdgesInNode + edge.zeros() : 0;
  }
  void pass_target(FeedPosition& at, size_t id) const {
    at.bit += id % Graph::kEdgesInNode;
    ++at.tip;
  }

 private:
  const Tokens& tokens_;
  uint16_t* starts_;
};

}  // namespace branchline::formats::pt
