// Is interrupted by faults in the middle of straight code, the same number of times in every run.

#include <signal.h>
#include <sys/mman.h>

static volatile char* page;

static void on_fault(int signal) { mprotect((void*)page, 4096, PROT_READ | PROT_WRITE); }

int main(void) {
  signal(SIGSEGV, on_fault);
  page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < 5; ++i) {
    mprotect((void*)page, 4096, PROT_NONE);
    page[1] = page[0] + 1;
  }
  return 0;
}
