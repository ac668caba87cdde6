// usage: library_truncation RECORDING VICTIM before|during [OPTION]
// Empties VICTIM while the recording is open, and prints what the library makes of that.

#define _POSIX_C_SOURCE 200809L
#include <branchline/branchline.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int on_branch(void* victim, const branchline_branch* branch) {
  static int seen;
  const branchline_symbol* symbol = NULL;
  if (branchline_resolve(branch->thread, branch->from, &symbol) != BRANCHLINE_OK) return 1;
  return ++seen == 10 ? truncate(victim, 0) : 0;
}

int main(int argc, char** argv) {
  branchline_recording* recording = NULL;
  if (argc < 4 || branchline_open(argv[1], (const char* const*)argv + 4, &recording) != 0) return 2;
  if (strcmp(argv[3], "before") == 0 && truncate(argv[2], 0) != 0) return 2;
  const branchline_visitor visitor = {sizeof visitor, NULL, on_branch, NULL};
  const int status = branchline_walk(recording, &visitor, argv[2]);
  printf("%s\n", status == BRANCHLINE_FAILED ? branchline_last_error() : "no failure");
  branchline_close(recording);
  return 0;
}
