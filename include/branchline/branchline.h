/* libbranchline: decodes the hardware trace in a recording. See library.md for a guide.
 *
 * A program written against this header keeps working with every later release. Later ones may add
 * functions, options, constants, and fields at the end of a struct. So ignore a value that you do
 * not know, and do not rely on the size of a struct that the library hands you.
 *
 * The library never prints, never exits, and leaves signals alone. Its names and messages are safe
 * to print: control characters in them are written as \xNN. */

#ifndef BRANCHLINE_BRANCHLINE_H
#define BRANCHLINE_BRANCHLINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Such as "0.1.0". */
const char* branchline_version(void);

/* ---- Failure ---- */

/* What the functions that return `int` give. A failure is negative. */
enum {
  BRANCHLINE_OK = 0,
  BRANCHLINE_STOPPED = 1,       /* a callback ended the walk */
  BRANCHLINE_FAILED = -1,       /* bad input, or a system call failed */
  BRANCHLINE_BAD_ARGUMENT = -2, /* also a wrong option, or a second walk at once */
  BRANCHLINE_UNAVAILABLE = -3,  /* the recording does not hold what was asked for */
  BRANCHLINE_NO_MEMORY = -4
};

/* The message for the calling thread's last failure. It lasts until that thread's next one. */
const char* branchline_last_error(void);

/* ---- Recordings ---- */

typedef struct branchline_recording branchline_recording;

/* Opens a perf.data file or a CoreSight snapshot; "-" is standard input. `options` is null, or a
 * list of "NAME=VALUE" that ends with null. They mean what they do on the command line: jobs,
 * symfs, vmlinux, kallsyms, time, cpu, pid, tid and comms. "demangle=no" is --no-demangle.
 * "copy=no" reads files in place, not from copies; truncating one may then raise SIGBUS. */
int branchline_open(const char* path, const char* const* options, branchline_recording** recording);

/* Frees the recording with all its threads, symbols and names. Null is allowed. */
void branchline_close(branchline_recording* recording);

enum {
  BRANCHLINE_HAS_BRANCHES = 1 << 0,
  BRANCHLINE_HAS_RANGES = 1 << 1,
  BRANCHLINE_HAS_CALLS = 1 << 2,
  BRANCHLINE_HAS_TIMES = 1 << 3,          /* without it, every time is 0 */
  BRANCHLINE_HAS_SIMULATED_TIMES = 1 << 4 /* it was recorded under emulation */
};

/* A set of BRANCHLINE_HAS_*. */
uint32_t branchline_contents(const branchline_recording* recording);

/* The warnings so far, such as for a missing binary, by an index from 0. Null past the last. */
const char* branchline_warning(const branchline_recording* recording, size_t index);

/* ---- Threads and symbols ----
 *
 * These last until the recording is closed, and may be used from any thread. Within a recording,
 * equal ones have one address, and so have equal names: a pointer serves as a key. Names are valid
 * UTF-8 without control characters, and are empty if unknown. */

/* A traced thread, for as long as its name and its mappings stay the same. */
typedef struct branchline_thread {
  int32_t pid; /* -1 if unknown */
  int32_t tid;
  const char* name;
} branchline_thread;

/* A symbol where it was loaded. For code without one, it is the whole mapping and has no name. */
typedef struct branchline_symbol {
  const char* name;
  const char* file; /* empty if nothing is mapped there; the numbers are then 0 */
  uint64_t start;
  uint64_t size;
  uint64_t file_offset; /* of `start`. In the kernel and in generated code it is not meaningful. */
} branchline_symbol;

/* Tells what an address meant to a thread. Unless it fails, `*symbol` is never null. */
int branchline_resolve(const branchline_thread* thread, uint64_t address,
                       const branchline_symbol** symbol);

/* ---- Ranges and branches ----
 *
 * What a callback is given lasts until it returns, apart from threads and names. Times are in
 * nanoseconds, and `cpu` is -1 if unknown. */

/* Instructions that ran one after another. Only the last can be a taken branch; where else one
 * range ends and the next begins may change from release to release. */
typedef struct branchline_range {
  const branchline_thread* thread;
  uint64_t time;
  uint64_t start;
  uint64_t last; /* the last instruction's address */
  uint64_t end;  /* the address after it */
  uint32_t instructions;
  int32_t cpu;
} branchline_range;

/* The bits that perf gives to its scripts and filters. */
enum {
  BRANCHLINE_BRANCH = 1 << 0,
  BRANCHLINE_CALL = 1 << 1,
  BRANCHLINE_RETURN = 1 << 2,
  BRANCHLINE_CONDITIONAL = 1 << 3,
  BRANCHLINE_SYSTEM_CALL = 1 << 4,
  BRANCHLINE_ASYNC = 1 << 5,
  BRANCHLINE_INTERRUPT = 1 << 6,
  BRANCHLINE_ABORT = 1 << 7,
  BRANCHLINE_TRACE_BEGIN = 1 << 8,
  BRANCHLINE_TRACE_END = 1 << 9,
  BRANCHLINE_IN_TRANSACTION = 1 << 10,
  BRANCHLINE_VM_ENTRY = 1 << 11,
  BRANCHLINE_VM_EXIT = 1 << 12
};

/* A taken branch, as in `script --itrace=b`. It comes after the range that it ends. */
typedef struct branchline_branch {
  const branchline_thread* thread;
  uint64_t time;
  uint64_t from; /* 0 where trace begins */
  uint64_t to;   /* 0 where trace ends, unless the target is known */
  uint32_t flags;
  int32_t cpu;
} branchline_branch;

/* Trace was lost or could not be followed, as in `script --itrace=e`. Decoding goes on. */
typedef struct branchline_gap {
  uint64_t time;
  uint64_t address; /* 0 if unknown */
  const char* message;
  uint32_t code; /* perf's number for the error */
  int32_t cpu;
  int32_t pid;
  int32_t tid;
} branchline_gap;

/* Zero it, and set `size` to sizeof(branchline_visitor). What has no callback is not decoded.
 * A callback returns 0 to go on, and anything else to stop. It must not throw or longjmp. */
typedef struct branchline_visitor {
  size_t size;
  int (*range)(void* state, const branchline_range* range);
  int (*branch)(void* state, const branchline_branch* branch);
  int (*gap)(void* state, const branchline_gap* gap);
} branchline_visitor;

/* Visits the whole trace in order, on the calling thread; other threads decode ahead of it.
 * A recording may be walked again and again, but by one walk at a time. */
int branchline_walk(branchline_recording* recording, const branchline_visitor* visitor,
                    void* state);

/* Makes and merges the states of a parallel walk. Zero it, and set `size`. All of these are called
 * on the thread that started the walk. */
typedef struct branchline_consumer {
  size_t size;
  /* Makes one of a few states. Null stands for BRANCHLINE_NO_MEMORY. */
  void* (*create)(void* context);
  /* Optional. `state` has visited a stretch of the trace; stretches come here in order. The state
   * is used again afterwards. Anything but 0 stops the walk. */
  int (*merge)(void* context, void* state);
  /* Optional. It is called for every state, however the walk ends. */
  void (*destroy)(void* context, void* state);
} branchline_consumer;

/* Cuts the trace into stretches, and visits several at once. A state is on one thread at a time.
 * If a visitor stops the walk, the stretches before its own are merged, and no others. */
int branchline_walk_parallel(branchline_recording* recording, const branchline_visitor* visitor,
                             const branchline_consumer* consumer, void* context);

/* ---- Calls ---- */

enum { BRANCHLINE_ENTER = 0, BRANCHLINE_LEAVE = 1 };

/* Why a frame came or went. */
enum {
  BRANCHLINE_BY_CALL = 0,      /* or by a return, by unwinding, or by the thread's end */
  BRANCHLINE_BY_TAIL_CALL = 1, /* one frame takes the place of another */
  BRANCHLINE_BY_SWITCH = 2,    /* a coroutine's whole stack is suspended or resumed */
  BRANCHLINE_BY_CUT = 3        /* the true start or end is not in the trace, or not selected */
};

enum {
  BRANCHLINE_FRAME_CODE = 0,
  BRANCHLINE_FRAME_OFF_CPU = 1, /* on top of the stack, while the thread does not run */
  BRANCHLINE_FRAME_GAP = 2,     /* on an empty stack, while trace is missing */
  BRANCHLINE_FRAME_KERNEL = 3   /* on top of the stack, in an untraced system call or interrupt */
};

/* A change to a thread's true stack, as in `branchline timeline`. Every frame that is entered is
 * left, innermost first. */
typedef struct branchline_call {
  const branchline_thread* thread;
  const char* function;
  uint64_t time;
  uint64_t instructions; /* that the thread has run so far */
  uint32_t track;        /* numbers the threads from 0, even where a tid is unknown or reused */
  uint32_t depth;        /* the number of frames below this one */
  uint32_t action;       /* BRANCHLINE_ENTER or BRANCHLINE_LEAVE */
  uint32_t cause;        /* BRANCHLINE_BY_* */
  uint32_t frame;        /* BRANCHLINE_FRAME_* */
} branchline_call;

/* Visits every call in order, on the calling thread. The trace is decoded twice, since the lower
 * frames of a stack may show only when it returns to them. */
int branchline_walk_calls(branchline_recording* recording,
                          int (*visit)(void* state, const branchline_call* call), void* state);

/* ---- Tables ---- */

struct ArrowArrayStream; /* see branchline/arrow.h */

/* The names of the tables, such as "calls", by an index from 0. Null past the last. tables.md
 * describes their columns. Later releases may add columns at the end. */
const char* branchline_table_name(size_t index);

/* Starts a reading of a table, as an Arrow C stream. Decoding begins with the first get_next, and
 * runs a few batches ahead on threads of its own. Releasing the stream stops it.
 *
 * `options` are as for branchline_open(), and take the place of the recording's of the same name.
 * There are some more: "dsos=LIST", "itrace=LETTERS", and "function=NAME", "dso=NAME" and
 * "comm=NAME". The last three may be repeated, and a comma is part of their name.
 *
 * Each stream opens the input again, so that must not be a pipe. Any number may be read at once,
 * each by one thread at a time. Streams and batches stay valid after the recording is closed.
 *
 * `poll` may be null. get_next calls it every 50 ms or so and at the end of the stream, but only on
 * the thread that made the stream. Anything but 0 makes get_next fail with EINTR. */
int branchline_table(branchline_recording* recording, const char* name, const char* const* options,
                     int (*poll)(void* state), void* state, struct ArrowArrayStream* stream);

/* Makes each get_next that is waiting for one of the recording's tables fail with EINTR, whichever
 * thread it is on. Safe in a signal handler. */
void branchline_interrupt(branchline_recording* recording);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
