#pragma once

#include <memory>
#include <vector>

#include "input/source.h"
#include "trace/decoder.h"

namespace branchline::symbols {
class ImageStore;
}

namespace branchline::trace {
class SharedBlocks;
}

namespace branchline::engine {

// A decoder for each worker, made when the worker first needs it. Steps point into the decoders'
// blocks, so this must outlive every batch.
class Decoders {
 public:
  Decoders(const input::Source& source, symbols::ImageStore& images, const trace::Request& request,
           unsigned workers);
  ~Decoders();

  const trace::Request& request() const { return request_; }
  trace::Decoder& of(unsigned worker);

 private:
  struct Worker;

  const input::Source& source_;
  symbols::ImageStore& images_;
  trace::Request request_;
  std::unique_ptr<trace::SharedBlocks> blocks_;  // null if each worker has its own
  std::vector<Worker> workers_;
};

}  // namespace branchline::engine
