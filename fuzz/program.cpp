// What the seeds trace: a few kilobytes with a bit of everything that an ELF file can hold, such as
// a PLT, inlined calls, mangled names and an exception table. It needs no library and no loader.

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::visibility("default")]] void never_called();
[[gnu::used]] void _Unwind_Resume(void*) {}
[[gnu::used]] void __gxx_personality_v0() {}
}
// NOLINTEND(readability-identifier-naming)

namespace demo {

volatile int total;
void* resume_point[5];

struct Guard {
  ~Guard() { total = 0; }
};

template <typename T>
inline void add(T value) {
  total = total + value;
}

[[gnu::noinline]] void descend(int depth) {
  const Guard guard;
  for (int i = 0; i < depth; ++i) add(i);
  if (total < 0) never_called();
  if (depth == 0) __builtin_longjmp(resume_point, 1);
  descend(depth - 1);
}

}  // namespace demo

extern "C" void start() {
  for (volatile int round = 0; round < 3; round = round + 1) {
    if (__builtin_setjmp(demo::resume_point) == 0) demo::descend(3);
  }
#if defined(__x86_64__)
  asm volatile("mov $231, %eax; xor %edi, %edi; syscall");  // exit_group(0)
#elif defined(__aarch64__)
  asm volatile("mov x8, 94; mov x0, 0; svc 0");
#endif
}
