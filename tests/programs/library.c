// For loader.c. With -DRECURSIVE it has other code at the same offsets.

int entry(int n) {
#ifdef RECURSIVE
  return n == 0 ? 0 : n + entry(n - 1);
#else
  int steps = 0;
  for (; n > 1; n /= 2) ++steps;
  return steps;
#endif
}
