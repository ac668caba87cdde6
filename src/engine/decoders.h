#pragma once

#include <memory>
#include <vector>

#include "code/block_cache.h"
#include "engine/source.h"
#include "trace/decoder.h"

namespace branchline::engine {

// A decoder for each worker, made when the worker first needs it. Steps point into the decoders'
// blocks, so this must outlive every batch.
class Decoders {
 public:
  Decoders(const Source& source, code::ImageStore& images, const trace::Request& request,
           unsigned workers)
      : source_(source), images_(images), request_(request), workers_(workers) {}

  const trace::Request& request() const { return request_; }

  trace::Decoder& of(unsigned worker) {
    Worker& own = workers_[worker];
    if (!own.decoder) {
      own.blocks = std::make_unique<code::BlockCache>(images_);
      own.decoder =
          source_.trace()->protocol->make_decoder(request_, source_.timeline(), *own.blocks);
    }
    return *own.decoder;
  }

 private:
  struct Worker {
    std::unique_ptr<code::BlockCache> blocks;
    std::unique_ptr<trace::Decoder> decoder;
  };

  const Source& source_;
  code::ImageStore& images_;
  trace::Request request_;
  std::vector<Worker> workers_;
};

}  // namespace branchline::engine
