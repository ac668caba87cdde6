// Branches and loops whose behaviour is known.

#define KEEP __attribute__((noipa))

volatile int sink;
static unsigned long state = 88172645463325252ul;

KEEP void hit(void) { ++sink; }

KEEP int coin(void) {
  state ^= state << 13;
  state ^= state >> 7;
  state ^= state << 17;
  return state >> 33 & 1;
}

KEEP void by_chance(int heads) {
  if (heads) hit();  // chance
  sink = 0;
}

KEEP void by_turns(int number) {
  if (number & 1) hit();  // turns
  sink = 0;
}

KEEP void every_twentieth(int number) {
  if (number % 20 == 0) hit();  // twentieth
  sink = 0;
}

KEEP void repeat(int times) {
  int done = 0;
  do {
    hit();  // body
  } while (++done < times);  // again
}

KEEP void search(int stop) {
  int done = 0;
  do {
    hit();
    if (done == stop) break;
    hit();
  } while (++done < 9);
  sink = 1;
}

KEEP void descend(int depth) {
  int done = 0;
  do {
    if (depth != 0) descend(depth - 1);
    hit();
  } while (++done < 3);
}

KEEP void often(void) { sink = 2; }
KEEP void seldom(void) { sink = 3; }

KEEP void dispatch(void (*action)(void)) {
  action();                   // indirect
  if (sink == 99) sink = 98;  // never
}

int main(void) {
  for (int number = 0; number < 2000; ++number) {
    by_chance(coin());
    by_turns(number);
    every_twentieth(number);
    dispatch(number % 4 != 0 ? often : seldom);
  }
  for (int number = 0; number < 30; ++number) {
    repeat(number < 20 ? 5 : 12);
    search(number % 2 != 0 ? 3 : 100);
  }
  descend(3);
}
