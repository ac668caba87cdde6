/* Prints each call of a function, with all that it called in turn.
 *
 *   cc call_trace.c $(pkg-config --cflags --libs branchline) -o call_trace
 *   call_trace perf.data FUNCTION */

#include <branchline/branchline.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct Search {
  const char* function;
  int inside;
  uint32_t track;
  uint32_t depth;
};

static int on_call(void* state, const branchline_call* call) {
  struct Search* search = state;
  if (!search->inside) {
    if (call->action != BRANCHLINE_ENTER || strcmp(call->function, search->function) != 0) return 0;
    *search = (struct Search){search->function, 1, call->track, call->depth};
  }
  if (call->track != search->track) return 0; /* one thread at a time */
  if (call->action == BRANCHLINE_LEAVE) {
    search->inside = call->depth > search->depth;
  } else if (call->frame == BRANCHLINE_FRAME_CODE) {
    const int indent = 2 * (int)(call->depth - search->depth);
    printf("%" PRId32 " %" PRIu64 " %*s%s\n", call->thread->tid, call->time, indent, "",
           call->function);
  }
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: call_trace FILE FUNCTION\n", stderr);
    return 2;
  }
  branchline_recording* recording = NULL;
  struct Search search = {argv[2], 0, 0, 0};
  int status = branchline_open(argv[1], NULL, &recording);
  if (status == BRANCHLINE_OK) status = branchline_walk_calls(recording, on_call, &search);
  if (status < 0) fprintf(stderr, "%s\n", branchline_last_error());
  branchline_close(recording);
  return status < 0;
}
