#include "record/doctor/known_program.h"

#include <elf.h>
#include <fcntl.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/write_all.h"
#include "perfdata/writer.h"

// `main` calls `each_turn` 2,000 times, which calls `odd_turn` through a register in every other
// turn. The code is only data here: it is copied into a file, and refers to nothing outside itself.
asm(R"(
  .pushsection .rodata
  .balign 16
  .macro label name
  .globl branchline_known_\name
  .hidden branchline_known_\name
branchline_known_\name:
  .endm
)"
#if defined(__x86_64__)
    R"(
label main
  mov $2000, %ebx
  lea 3f(%rip), %rbp
1:
label direct_call
  call 2f
  dec %ebx
  jnz 1b
  call 4f
2:
label each_turn
  test $1, %bl
  jz 5f
label indirect_call
  call *%rbp
5:
  ret
3:
label odd_turn
  ret
4:
label finish
  xor %edi, %edi
  mov $231, %eax  # exit_group
  syscall
)"
#else
    R"(
label main
  mov x19, 2000
  adr x20, 3f
1:
label direct_call
  bl 2f
  subs x19, x19, 1
  b.ne 1b
  bl 4f
2:
label each_turn
  mov x21, x30
  tbz x19, 0, 5f
label indirect_call
  blr x20
5:
  ret x21
3:
label odd_turn
  ret
4:
label finish
  mov x0, 0
  mov x8, 94  // exit_group
  svc 0
)"
#endif
    R"(
label end
  .purgem label
  .popsection
)");

extern "C" const uint8_t branchline_known_main[], branchline_known_direct_call[],
    branchline_known_each_turn[], branchline_known_indirect_call[], branchline_known_odd_turn[],
    branchline_known_finish[], branchline_known_end[];

namespace branchline::record::doctor {
namespace {

using perfdata::Payload;

constexpr uint64_t kTurns = 2000;
constexpr uint64_t kBase = 0x400000;
constexpr uint64_t kCodeOffset = 128;  // after the two headers
constexpr uint64_t kLargestPage = 1 << 16;
#if defined(__x86_64__)
constexpr uint16_t kMachine = EM_X86_64;
#else
constexpr uint16_t kMachine = EM_AARCH64;
#endif

uint64_t address_of(const uint8_t* label) {
  const auto number = [](const uint8_t* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  return kBase + kCodeOffset + (number(label) - number(branchline_known_main));
}

Payload make_elf() {
  enum Section : uint16_t { kNone, kText, kSymbols, kNames, kSections };
  const Bytes code(branchline_known_main, address_of(branchline_known_end) - kBase - kCodeOffset);
  Payload names;
  const auto name = [&names](const char* text) {
    const auto offset = static_cast<uint32_t>(names.bytes().size());
    names.add_name(text, 1);
    return offset;
  };
  name("");
  Payload symbols;
  symbols.add(Elf64_Sym{});
  const auto add_function = [&](const char* text, const uint8_t* start, const uint8_t* end) {
    symbols.add(Elf64_Sym{name(text), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, kText,
                          address_of(start), address_of(end) - address_of(start)});
  };
  add_function("main", branchline_known_main, branchline_known_each_turn);
  add_function("each_turn", branchline_known_each_turn, branchline_known_odd_turn);
  add_function("odd_turn", branchline_known_odd_turn, branchline_known_finish);
  add_function(KnownProgram::kLastFunction, branchline_known_finish, branchline_known_end);

  const uint64_t sections_at = (kCodeOffset + code.size() + 7) / 8 * 8;
  const uint64_t symbols_at = sections_at + kSections * sizeof(Elf64_Shdr);
  Elf64_Shdr sections[kSections] = {
      {},
      {name(".text"), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, kBase + kCodeOffset, kCodeOffset,
       code.size()},
      {name(".symtab"), SHT_SYMTAB, 0, 0, symbols_at, symbols.bytes().size(), kNames, 1, 8,
       sizeof(Elf64_Sym)},
      {name(".strtab"), SHT_STRTAB, 0, 0, symbols_at + symbols.bytes().size()}};
  sections[kNames].sh_size = names.bytes().size();

  Payload file;
  file.add(Elf64_Ehdr{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_EXEC,
      .e_machine = kMachine,
      .e_version = EV_CURRENT,
      .e_entry = kBase + kCodeOffset,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_shoff = sections_at,
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = 1,
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = kSections,
      .e_shstrndx = kNames});
  file.add(
      Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0, kBase, kBase, sections_at, sections_at, kLargestPage});
  while (file.bytes().size() < kCodeOffset) file.add(uint8_t{0});
  file.add_bytes(code);
  while (file.bytes().size() < sections_at) file.add(uint8_t{0});
  file.add(sections).add_bytes(symbols.bytes()).add_bytes(names.bytes());
  return file;
}

}  // namespace

KnownProgram write_known_program(const std::string& path) {
  constexpr mode_t kOwnersProgram = 0700;
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kOwnersProgram));
  if (!file || !write_all(file.get(), make_elf().bytes()))
    throw system_error("cannot write " + path);
  return {.direct = {address_of(branchline_known_direct_call),
                     address_of(branchline_known_each_turn), kTurns},
          .indirect = {address_of(branchline_known_indirect_call),
                       address_of(branchline_known_odd_turn), kTurns / 2},
          .start = address_of(branchline_known_main),
          .last_function = address_of(branchline_known_finish),
          .end = address_of(branchline_known_end)};
}

}  // namespace branchline::record::doctor
