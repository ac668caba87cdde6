// Goes round a loop of one block as often as its argument says.

#include <stdlib.h>

int main(int argc, char** argv) {
  for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; --left) __asm__ volatile("");
  return 0;
}
