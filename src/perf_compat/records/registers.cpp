#include "perf_compat/records/registers.h"

#include "base/text.h"

namespace branchline::perf_compat {
namespace {

// Lays out names in the order of the kernel's asm/perf_regs.h.
class Layout {
 public:
  Layout() { names_.fill("unknown"); }

  Layout& then(std::string_view names) {
    for (const std::string_view name : split(names, ' ')) names_.at(next_++) = name;
    return *this;
  }
  // A register wider than 64 bits takes several `bits`.
  Layout& then(std::string_view prefix, int first, int last, int bits = 1) {
    for (int i = first * bits; i < (last + 1) * bits; ++i) {
      then(fmt::format("{}{}", prefix, i / bits));
    }
    return *this;
  }
  Layout& at(size_t bit) {
    next_ = bit;
    return *this;
  }
  RegisterNames names() const { return names_; }

 private:
  RegisterNames names_;
  size_t next_ = 0;
};

}  // namespace

const RegisterNames& register_names(std::string_view arch) {
  // clang-format off
  static const RegisterNames kX86 = Layout()
      .then("AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS").then("R", 8, 15)
      .at(32).then("XMM", 0, 15, 2).names();
  static const RegisterNames kArm64 = Layout()
      .then("x", 0, 29).then("lr sp pc").at(46).then("vg").names();
  static const RegisterNames kArm = Layout().then("r", 0, 10).then("fp ip sp lr pc").names();
  static const RegisterNames kPower = Layout()
      .then("r", 0, 31).then("nip msr orig_r3 ctr link xer ccr softe trap dar dsisr sier mmcra")
      .then("mmcr", 0, 3).then("sier", 2, 3).then("pmc", 1, 6).then("sdar siar").names();
  static const RegisterNames kS390 = Layout()
      .then("R", 0, 15).then("FP", 0, 15).then("MASK PC").names();
  static const RegisterNames kUnknown = Layout().names();
  // clang-format on

#ifdef __aarch64__
  if (arch.empty()) return kArm64;
#endif
  if (arch.empty() || arch == "x86_64" || (arch.starts_with('i') && arch.ends_with("86"))) {
    return kX86;
  }
  if (arch.starts_with("aarch64") || arch.starts_with("arm64")) return kArm64;
  if (arch.starts_with("arm")) return kArm;
  if (arch.starts_with("ppc") || arch.starts_with("powerpc")) return kPower;
  return arch.starts_with("s390") ? kS390 : kUnknown;
}

}  // namespace branchline::perf_compat
