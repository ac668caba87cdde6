#include "engine/decoders.h"

#include "trace/block_cache.h"

namespace branchline::engine {
namespace {

// Neighbouring chunks meet the same new code at the same time. Two workers that pass its blocks
// back and forth between their caches are slower than two that each decode it.
constexpr unsigned kMostApart = 2;

// Whoever looks at every path of the trails learns each graph's paths anew, which outweighs that.
bool shares_code(const trace::Request& request, unsigned workers) {
  return workers >
         (request.trail_length == trace::Request::kLongTrail && !request.progress ? 1 : kMostApart);
}

}  // namespace

struct Decoders::Worker {
  std::unique_ptr<trace::SharedBlocks> own_blocks;
  std::unique_ptr<trace::BlockCache> cache;
  std::unique_ptr<trace::Decoder> decoder;
};

Decoders::Decoders(const input::Source& source, symbols::ImageStore& images,
                   const trace::Request& request, unsigned workers)
    : source_(source), images_(images), request_(request), workers_(workers) {
  if (shares_code(request, workers))
    blocks_ = std::make_unique<trace::SharedBlocks>(images, workers);
}

Decoders::~Decoders() = default;

trace::Decoder& Decoders::of(unsigned worker) {
  Worker& own = workers_[worker];
  if (!own.decoder) {
    if (!blocks_) own.own_blocks = std::make_unique<trace::SharedBlocks>(images_, 1);
    own.cache = std::make_unique<trace::BlockCache>(blocks_ ? *blocks_ : *own.own_blocks);
    own.decoder = source_.trace()->protocol->make_decoder(request_, source_.timeline(), *own.cache);
  }
  return *own.decoder;
}

}  // namespace branchline::engine
