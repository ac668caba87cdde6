#include "toy_format/format.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/value_decoder.h"
#include "input/streams.h"
#include "trace/block_cache.h"
#include "trace/step_writer.h"

namespace branchline::formats::toy {
namespace {

using trace::Position;
using trace::Step;

struct Packet {
  uint64_t start;  // of a block; 0 where trace begins
  uint64_t next;   // what ran after it; 0 if trace ends at `start` instead
};

bool has_packet_at(Bytes buffer, size_t offset) { return offset + sizeof(Packet) <= buffer.size(); }

struct State {
  Position position;

  bool operator==(const State&) const = default;
};

class Decoder final : public ValueDecoder<State> {
 public:
  Decoder(const trace::Timeline& timeline, trace::BlockCache& blocks)
      : timeline_(timeline), blocks_(blocks) {}

 private:
  State run(const trace::Stream& stream, State state, Position end, trace::Batch& batch) override {
    trace::StepWriter writer(timeline_, stream, batch);
    for (Position& at = state.position; at < end; at = {at.span + 1, 0}) {
      const trace::Span& span = stream.spans[at.span];
      writer.attribute(span, 0);
      for (; has_packet_at(span.bytes, at.offset); at.offset += sizeof(Packet)) {
        if (at >= end) return state;
        take(load<Packet>(&span.bytes[at.offset]), writer);
      }
    }
    return state;
  }

  void take(const Packet& packet, trace::StepWriter& writer) {
    if (packet.start == 0) {
      return writer.add(
          {.to = packet.next, .flags = isa::branch::kBranch | isa::branch::kTraceBegin});
    }
    if (packet.next == 0) {
      return writer.add(
          {.from = packet.start,
           .flags = isa::branch::kBranch | isa::branch::kAsync | isa::branch::kTraceEnd});
    }
    auto loaded = trace::LoadedBlock::at(packet.start);
    const trace::BlockCache::View view{.memory = writer.context().thread.memory,
                                       .kernel_start = UINT64_MAX};
    const symbols::Image* unreadable = nullptr;
    if (!blocks_.prepare(loaded, view, unreadable)) {
      return writer.add_event({.from = packet.start}, {.kind = trace::Event::Kind::kError,
                                                       .error = trace::ErrorCode::kNoInstruction,
                                                       .unreadable = unreadable});
    }
    const trace::Block& block = *loaded.block;
    const bool is_taken = packet.next != loaded.last_address() + block.last_length;
    writer.add({.from = loaded.last_address(),
                .to = packet.next,
                .block = &block,
                .flags = block.flags,
                .last = block.last(),
                .count = block.count,
                .kind = is_taken ? Step::Kind::kBranch : Step::Kind::kRange});
  }

  const trace::Timeline& timeline_;
  trace::BlockCache& blocks_;
};

class Protocol final : public trace::Protocol {
 public:
  // Every packet is a sync point.
  std::optional<trace::SyncPoint> find_sync(const trace::Stream& /*stream*/, Position from,
                                            Position end) const override {
    from.offset += -from.offset % sizeof(Packet);
    return from < end ? std::optional(trace::SyncPoint{from, 0}) : std::nullopt;
  }

  std::optional<size_t> warm_up(const trace::Request& /*request*/) const override { return 0; }

  std::unique_ptr<trace::Decoder> make_decoder(const trace::Request& /*request*/,
                                               const trace::Timeline& timeline,
                                               trace::BlockCache& blocks) const override {
    return std::make_unique<Decoder>(timeline, blocks);
  }
};

void list_packets(Bytes buffer, std::string& out, const std::function<void()>& line_done) {
  for (size_t at = 0; has_packet_at(buffer, at); at += sizeof(Packet)) {
    const auto [start, next] = load<Packet>(&buffer[at]);
    append(out, ".  BLOCK {:#x} NEXT {:#x}\n", start, next);
    line_done();
  }
}

input::FoundTrace open(const perfdata::Recording& recording, const input::Survey& survey,
                       const input::SourceOptions& options, Warnings& /*warnings*/) {
  input::FoundTrace found{.list_packets = list_packets};
  if (!options.decode) return found;
  if (survey.info->words.empty()) {
    throw file_error(recording.name(), survey.info->offset, "the toy description is empty");
  }
  input::TraceSource& source = found.source.emplace();
  source.event = traced_event(recording, survey, survey.info->words.front(), "toy");
  source.streams = build_streams(survey, source, {});
  source.protocol = std::make_unique<Protocol>();
  return found;
}

}  // namespace

constinit const input::Format kFormat = {
    .type = perfdata::AuxtraceType{99},
    .architecture = files::Origin::Architecture::kX86,
    .open = open,
    .advice = {.for_times = "buy a toy with a clock"},
};

}  // namespace branchline::formats::toy
