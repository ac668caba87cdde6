#include "formats/coresight/etm/opencsd.h"

#include <opencsd/c_api/opencsd_c_api.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "formats/coresight/etm/frames.h"
#include "formats/coresight/etm/walker.h"

namespace branchline::formats::coresight::etm {
namespace {

std::mutex library_mutex;

const char* name_of(const Unit& unit) {
  constexpr std::array kNames = {OCSD_BUILTIN_DCD_ETMV3, OCSD_BUILTIN_DCD_PTM,
                                 OCSD_BUILTIN_DCD_ETMV4I, OCSD_BUILTIN_DCD_ETE};
  return kNames[static_cast<size_t>(unit.kind)];
}

// A set of OpenCSD's decoders. The caller holds the lock.
class Tree {
 public:
  explicit Tree(bool framed)
      : handle_(ocsd_create_dcd_tree(framed ? OCSD_TRC_SRC_FRAME_FORMATTED : OCSD_TRC_SRC_SINGLE,
                                     OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC)) {
    if (handle_ == nullptr) throw Error("OpenCSD could not start");
  }
  Tree(const Tree&) = delete;
  ~Tree() { ocsd_destroy_dcd_tree(handle_); }

  dcd_tree_handle_t handle() const { return handle_; }

  // Gives the number by which the tree knows it.
  std::optional<uint8_t> add(const Unit& unit, int flags) const {
    const auto create = [&](const auto& config) -> std::optional<uint8_t> {
      uint8_t id = 0;
      if (ocsd_dt_create_decoder(handle_, name_of(unit), flags, &config, &id) != OCSD_OK) return {};
      return id;
    };
    const auto legacy = [&]<typename Config>(Config) {
      return create(
          Config{unit.idr0, unit.config, unit.idr1, unit.trace_id, ARCH_V7, profile_CortexA});
    };
    const auto modern = [&](auto config) {
      config.reg_idr0 = unit.idr0;
      config.reg_idr1 = unit.idr1;
      config.reg_idr2 = unit.idr2;
      config.reg_idr8 = unit.idr8;
      config.reg_configr = unit.config;
      config.reg_traceidr = unit.trace_id;
      config.arch_ver = ARCH_AA64;
      config.core_prof = profile_CortexA;
      return create(config);
    };
    switch (unit.kind) {
      case Unit::Kind::kEtm3: return legacy(ocsd_etmv3_cfg{});
      case Unit::Kind::kPtm: return legacy(ocsd_ptm_cfg{});
      case Unit::Kind::kEtm4: return modern(ocsd_etmv4_cfg{});
      case Unit::Kind::kEte: break;
    }
    return modern(ocsd_ete_cfg{.reg_devarch = unit.architecture});
  }

  // Takes from the front of `trace`. False if it met something that it cannot go on from.
  bool feed(Bytes& trace, uint64_t offset, size_t most) const {
    uint32_t used = 0;
    const auto response = ocsd_dt_process_data(handle_, OCSD_OP_DATA, offset,
                                               std::min(trace.size(), most), trace.data(), &used);
    trace = trace.subspan(std::clamp<size_t>(used, 1, trace.size()));
    return !OCSD_DATA_RESP_IS_FATAL(response);
  }

  void signal(ocsd_datapath_op_t operation) const {
    ocsd_dt_process_data(handle_, operation, 0, 0, nullptr, nullptr);
  }

 private:
  dcd_tree_handle_t handle_;
};

Walker::Exception exception_of(uint32_t number) {
  constexpr uint32_t kCalls = 1 << 2 | 1 << 10;  // SMC and SVC
  // Debug halt, asynchronous abort, reset, IRQ and FIQ.
  constexpr uint32_t kInterrupts = 1 << 1 | 1 << 4 | 1 << 8 | 1 << 14 | 1 << 15;
  const uint32_t bit = number < 16 ? 1U << number : 0;
  if ((bit & kCalls) != 0) return Walker::Exception::kCall;
  return (bit & kInterrupts) != 0 ? Walker::Exception::kInterrupt : Walker::Exception::kFault;
}

}  // namespace

class LegacyFlow::Session {
 public:
  explicit Session(const Unit& unit) : unit_(unit) {
    if (!tree_.add(unit, OCSD_CREATE_FLG_FULL_DECODER)) {
      throw Error("OpenCSD cannot decode {} with ETMCR {:#x}", name_of(unit), unit.config);
    }
    ocsd_dt_set_gen_elem_outfn(tree_.handle(), on_element, this);
    ocsd_dt_add_callback_mem_acc(tree_.handle(), 0, ~uint64_t{0}, OCSD_MEM_SPACE_ANY, on_read,
                                 this);
  }

  void run(Bytes piece, bool is_last, Walker& walker) {
    walker_ = &walker;
    // A byte at a time, since after an error it does not tell where it stopped.
    while (!piece.empty()) {
      walker.read(1);
      if (tree_.feed(piece, offset_++, 1)) continue;
      walker.fail(trace::ErrorCode::kBadPacket);
      tree_.signal(OCSD_OP_RESET);
    }
    if (is_last) tree_.signal(OCSD_OP_EOT);
  }

 private:
  static uint32_t on_read(const void* self, ocsd_vaddr_t address, ocsd_mem_space_acc_t /*space*/,
                          uint32_t size, uint8_t* out) {
    const Bytes code = static_cast<const Session*>(self)->walker_->code_at(address);
    size = std::min<size_t>(size, code.size());
    std::copy_n(code.begin(), size, out);
    return size;
  }

  static ocsd_datapath_resp_t on_element(const void* self, ocsd_trc_index_t /*offset*/,
                                         uint8_t /*id*/, const ocsd_generic_trace_elem* element) {
    static_cast<const Session*>(self)->take(*element);
    return OCSD_RESP_CONT;
  }

  void take(const ocsd_generic_trace_elem& element) const {
    Walker& walker = *walker_;
    if (element.has_cc != 0) walker.take_cycles(element.cycle_count);
    switch (element.elem_type) {
      case OCSD_GEN_TRC_ELEM_TRACE_ON:
        if (element.trace_on_reason == TRACE_ON_OVERFLOW) walker.fail(trace::ErrorCode::kOverflow);
        [[fallthrough]];
      case OCSD_GEN_TRC_ELEM_NO_SYNC: return walker.break_off();
      case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
        if (unit_.names_threads && element.context.ctxt_id_valid != 0) {
          walker.set_context({.tid = static_cast<int32_t>(element.context.context_id)});
        }
        return;
      case OCSD_GEN_TRC_ELEM_INSTR_RANGE: {
        // The library leaves a field uninitialised in the elements that do not use it.
        const uint64_t thumb = element.isa == ocsd_isa_thumb2 ? 1 : 0;
        walker.set_context({});
        walker.go_to(element.st_addr | thumb);
        return walker.run_through((element.en_addr - element.last_instr_sz) | thumb,
                                  element.last_instr_exec != 0);
      }
      case OCSD_GEN_TRC_ELEM_ADDR_NACC:
        // The walker finds out for itself which file is missing.
        walker.set_context({});
        walker.go_to(element.st_addr);
        walker.begin_range();
        return;
      case OCSD_GEN_TRC_ELEM_EXCEPTION:
        return walker.take_exception_here(exception_of(element.exception_number));
      case OCSD_GEN_TRC_ELEM_EXCEPTION_RET: return walker.take_exception_return();
      case OCSD_GEN_TRC_ELEM_TIMESTAMP: return walker.take_timestamp(element.timestamp);
      default: return;
    }
  }

  const Unit& unit_;
  Tree tree_{false};
  Walker* walker_ = nullptr;
  uint64_t offset_ = 0;
};

LegacyFlow::LegacyFlow(const Unit& unit) {
  const std::lock_guard lock(library_mutex);
  session_ = std::make_unique<Session>(unit);
}

LegacyFlow::~LegacyFlow() {
  const std::lock_guard lock(library_mutex);
  session_.reset();
}

void LegacyFlow::run(Bytes piece, bool is_last, Walker& walker) {
  const std::lock_guard lock(library_mutex);
  session_->run(piece, is_last, walker);
}

namespace {

struct Printer {
  ocsd_trace_protocol_t protocol;
  uint8_t id;
  std::string& out;
};

ocsd_datapath_resp_t print_packet(const void* context, ocsd_datapath_op_t operation,
                                  ocsd_trc_index_t offset, const void* packet) {
  const auto& printer = *static_cast<const Printer*>(context);
  std::array<char, 1024> text;
  if (operation == OCSD_OP_DATA &&
      ocsd_pkt_str(printer.protocol, packet, text.data(), text.size()) == OCSD_OK) {
    append(printer.out, "\tIdx:{}; ID:{:x};\t{}\n", offset, printer.id, text.data());
  }
  return OCSD_RESP_CONT;
}

}  // namespace

void list_packets(Bytes trace, uint64_t offset, std::span<const Unit> units, bool framed,
                  std::string& out, const std::function<void()>& flush) {
  constexpr size_t kPiece = 1 << 14;
  constexpr std::array kProtocols = {OCSD_PROTOCOL_ETMV3, OCSD_PROTOCOL_PTM, OCSD_PROTOCOL_ETMV4I,
                                     OCSD_PROTOCOL_ETMV4I};
  if (!framed) units = units.first(1);
  append(out, ". ... CoreSight {} Trace data: size {:#x} bytes\n", name_of(units.back()),
         trace.size());
  const std::lock_guard lock(library_mutex);
  std::deque<Printer> printers;
  const Tree tree(framed);
  for (const Unit& unit : units) {
    const auto id = tree.add(unit, OCSD_CREATE_FLG_PACKET_PROC);
    if (!id) continue;
    printers.push_back({kProtocols[static_cast<size_t>(unit.kind)], *id, out});
    ocsd_dt_attach_packet_callback(tree.handle(), *id, OCSD_C_API_CB_PKT_SINK,
                                   reinterpret_cast<void*>(print_packet), &printers.back());
  }
  if (framed) trace = trace.first(trace.size() - trace.size() % kFrameSize);
  for (const uint64_t end = offset + trace.size(); !trace.empty();) {
    if (!tree.feed(trace, end - trace.size(), kPiece)) {
      append(out, "\tIdx:{}; the rest of this trace cannot be read\n", end - trace.size());
      return;
    }
    flush();
  }
}

}  // namespace branchline::formats::coresight::etm
