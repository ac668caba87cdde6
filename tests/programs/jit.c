// A tiny JIT compiler, which puts three functions at one address in turn and logs them in
// jit-PID.dump. The log is buffered, so no system call comes between a stamp and its code.
//   jit TURNS [ticks]

#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// Each loops as often as its argument says. The loops share no address.
#ifdef __x86_64__
static const uint32_t machine = EM_X86_64;
static const uint8_t counts[] = {0xff, 0xcf, 0x75, 0xfc, 0xc3};
static const uint8_t jumps[] = {0xeb, 6, 0, 0, 0, 0, 0, 0, 0x90, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t machine = EM_AARCH64;
static const uint32_t counts[] = {0x71000400, 0x54ffffe1, 0xd65f03c0};
static const uint32_t jumps[] = {0x14000003, 0, 0, 0xd503201f, 0x71000400, 0x54ffffc1, 0xd65f03c0};
#endif

static int counts_ticks;

static uint64_t stamp(void) {
#ifdef __x86_64__
  if (counts_ticks) return __builtin_ia32_rdtsc();
#endif
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void run(FILE* dump, char* page, const char* name, const void* code, size_t size,
                int turns) {
  static uint64_t index;
  memcpy(page, code, size);
  __builtin___clear_cache(page, page + size);
  struct {
    uint32_t type, size;
    uint64_t stamp;
    uint32_t pid, tid;
    uint64_t mapped, address, code_size, index;
  } load = {0,
            sizeof load + strlen(name) + 1 + size,
            0,
            getpid(),
            getpid(),
            (uintptr_t)page,
            (uintptr_t)page,
            size,
            index++};
  load.stamp = stamp();
  fwrite(&load, sizeof load, 1, dump);
  fwrite(name, strlen(name) + 1, 1, dump);
  fwrite(code, size, 1, dump);
  ((void (*)(int))page)(turns);
}

int main(int count, char** arguments) {
  counts_ticks = count > 2;
  char name[32];
  sprintf(name, "jit-%d.dump", getpid());
  FILE* dump = fopen(name, "w+");
  mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
  const struct {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t stamp, flags;
  } header = {0x4a695444, 1, sizeof header, machine, 0, getpid(), stamp(), counts_ticks};
  fwrite(&header, sizeof header, 1, dump);

  char* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int turns = atoi(arguments[1]);
  run(dump, page, "first", counts, sizeof counts, turns);
  run(dump, page, "second", jumps, sizeof jumps, turns);
  run(dump, page, "second_again", jumps, sizeof jumps, turns);
  return fclose(dump);
}
