// Two threads serve numbered requests. Request 1017 misses the cache, and takes far the longest.

#include <branchline/mark.h>
#include <pthread.h>
#include <sys/prctl.h>

#define FUNCTION __attribute__((noipa)) void

static volatile long total;

FUNCTION refill_cache(void) {
  for (int i = 0; i < 20000; ++i) total += i;
}
FUNCTION get(void) { ++total; }
FUNCTION put(void) { --total; }
FUNCTION reply(void) { ++total; }

// With -O2 it ends in a tail call.
FUNCTION handle_request(long number, void (*method)(void)) {
  branchline_mark(number);
  if (number == 1017) refill_cache();
  method();
  reply();
}

// With -O2 these call each other in a circle, in one frame.
FUNCTION pong(int left);
FUNCTION ping(int left) {
  if (left > 0) pong(left - 1);
}
FUNCTION pong(int left) {
  ++total;
  ping(left);
}

static void* serve(void* first) {
  // A formula, a quote, a comma, a line's end and a byte that is not UTF-8.
  if (first == NULL) prctl(PR_SET_NAME, "=1+1\",\n\xff");
  for (long i = 0; i < 50; ++i) handle_request((long)first + i, i % 25 == 0 ? put : get);
  ping(5);
  return NULL;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, serve, NULL);
  serve((void*)1000);
  pthread_join(other, NULL);
}
