/* Lets a program speak to branchline. For C and C++; there is nothing to link.
 *
 *     branchline_mark(request->id);   puts a 64-bit number into this thread's trace
 *     branchline_snapshot();          asks the recorder to keep the newest trace
 *
 * Both are statements, and safe in signal handlers. While nobody traces, each tests a flag and goes
 * on. They need GCC or Clang, Linux, and x86-64 or AArch64; elsewhere they do nothing.
 *
 * `branchline record` sets the flag. For another recorder, run the program with BRANCHLINE_MARKS=1.
 */
#ifndef BRANCHLINE_MARK_H
#define BRANCHLINE_MARK_H

#if defined(__GNUC__) && defined(__linux__) && defined(__LP64__) && \
    (defined(__x86_64__) || defined(__aarch64__))

#include <stdlib.h>
#include <sys/prctl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One for each program or library. A recorder that attaches finds it by its section. */
extern volatile int branchline_marks_on;
__attribute__((weak, used, visibility("hidden"),
               section("branchline_marks"))) volatile int branchline_marks_on = 0;

/* The kernel ignores the last two arguments. The emulator sets the flag when it sees them. */
__attribute__((constructor(101))) static void branchline_find_recorder(void) {
  const char* setting = getenv("BRANCHLINE_MARKS");
  char name[16];
  if (!setting) {
    prctl(PR_GET_NAME, name, 0x6b72616d6c62UL, &branchline_marks_on, 0UL);
  } else if (setting[0] == '1') {
    branchline_marks_on = 1;
  }
}

/* The kernel reports a thread's new name to the recorder, whichever user or container that is in.
 */
__attribute__((cold, noinline, unused)) static void branchline_ask_for_snapshot(void) {
  char name[16] = {0};
  if (prctl(PR_GET_NAME, name, 0UL, 0UL, 0UL) != 0) return;
  prctl(PR_SET_NAME, "branchline:keep", 0UL, 0UL, 0UL);
  prctl(PR_SET_NAME, name, 0UL, 0UL, 0UL);
}

#ifdef __cplusplus
}
#endif

#define branchline_snapshot()                               \
  do {                                                      \
    if (branchline_marks_on) branchline_ask_for_snapshot(); \
  } while (0)

/* A jump over eight bytes that spell "mark" announces a loop. Each turn branches forward if the
 * lowest bit is set, and back while bits remain; a last jump ends it. Any trace of branches holds
 * that, with or without PTWRITE. */
#if defined(__x86_64__)
#define branchline_mark(number)                                                                \
  __asm__ __volatile__(                                                                        \
      "{cmpl $0, branchline_marks_on(%%rip)|cmp dword ptr [rip + branchline_marks_on], 0}\n\t" \
      "je 4f\n\t"                                                                              \
      "{movq %q0, %%r11|mov r11, %q0}\n\t"                                                     \
      ".byte 0xeb, 8, 0x0f, 0x1f, 0x84, 0, 109, 97, 114, 107\n"                                \
      "2: {shrq $1, %%r11|shr r11, 1}\n\t"                                                     \
      "jc 3f\n\t"                                                                              \
      "nop\n"                                                                                  \
      "3: jnz 2b\n\t"                                                                          \
      ".byte 0xeb, 1, 0x90\n"                                                                  \
      "4:"                                                                                     \
      :                                                                                        \
      : "r"(BRANCHLINE_WORD_(number))                                                          \
      : "r11", "cc")
#else
#define branchline_mark(number)                        \
  __asm__ __volatile__(                                \
      "adrp x16, branchline_marks_on\n\t"              \
      "ldr w16, [x16, #:lo12:branchline_marks_on]\n\t" \
      "cbz w16, 4f\n\t"                                \
      "mov x16, %x0\n\t"                               \
      "b 2f\n\t"                                       \
      "movz xzr, #0x616d\n\t"                          \
      "movk xzr, #0x6b72, lsl #16\n"                   \
      "2: tbnz x16, #0, 3f\n\t"                        \
      "nop\n"                                          \
      "3: lsr x16, x16, #1\n\t"                        \
      "cbnz x16, 2b\n\t"                               \
      "b 4f\n\t"                                       \
      "nop\n"                                          \
      "4:"                                             \
      :                                                \
      : "r"(BRANCHLINE_WORD_(number))                  \
      : "x16")
#endif

#ifdef __cplusplus
#define BRANCHLINE_WORD_(number) static_cast<unsigned long>(number)
#else
#define BRANCHLINE_WORD_(number) ((unsigned long)(number))
#endif

#else

#define branchline_snapshot() ((void)0)
#define branchline_mark(number) ((void)(number))

#endif
#endif
