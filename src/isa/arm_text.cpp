#include <capstone/capstone.h>

#include <mutex>

#include "base/error.h"
#include "isa/arm.h"

namespace branchline::isa {
namespace {

class Disassembler {
 public:
  Disassembler(cs_arch arch, int mode) {
    if (cs_open(arch, static_cast<cs_mode>(mode), &handle_) != CS_ERR_OK) {
      throw Error("this build of Capstone cannot disassemble Arm code");
    }
    instruction_ = cs_malloc(handle_);
  }
  Disassembler(const Disassembler&) = delete;
  ~Disassembler() {
    cs_free(instruction_, 1);
    cs_close(&handle_);
  }

  std::string text(Bytes bytes, uint64_t address) {
    const uint8_t* code = bytes.data();
    size_t size = bytes.size();
    if (!cs_disasm_iter(handle_, &code, &size, &address, instruction_)) return "(bad)";
    const std::string mnemonic = instruction_->mnemonic;
    return instruction_->op_str[0] == 0 ? mnemonic : mnemonic + ' ' + instruction_->op_str;
  }

 private:
  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

}  // namespace

std::string disassemble_arm(Bytes bytes, uint64_t address, InstructionSet set) {
  // Capstone fills global tables on first use.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // A handle remembers IT blocks, which would make the text depend on earlier calls.
  if (is_thumb(set))
    return Disassembler(CS_ARCH_ARM, CS_MODE_THUMB | CS_MODE_V8).text(bytes, address);
  if (set == InstructionSet::kA32 || set == InstructionSet::kA32WithWaits) {
    static Disassembler a32(CS_ARCH_ARM, CS_MODE_ARM | CS_MODE_V8);
    return a32.text(bytes, address);
  }
  static Disassembler a64(CS_ARCH_ARM64, CS_MODE_ARM);
  return a64.text(bytes, address);
}

}  // namespace branchline::isa
