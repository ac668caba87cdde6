// Nested inlined calls, templates, a lambda, a cold path, and a function that nothing calls.
#include <cstdio>
#include <cstdlib>

volatile int sink;

namespace {

struct Account {
  explicit Account(int start) : total(start) {}
  void add(int amount) {
    total += amount % 7 == 0 ? amount / 7 : amount;
    sink = total;
  }
  int total;
};

template <typename Visit>
void each(int count, Visit visit) {
  for (int i = 0; i < count; ++i) {
    if (sink == -1) std::abort();
    visit(i);
  }
}

}  // namespace

#define FOUR(x) x x x x
void unused(int count) {
  each(count, [](int i) { FOUR(FOUR(FOUR(FOUR(FOUR(sink = i;))))) });
}

__attribute__((noinline)) int settle(int count) {
  Account account(count);
  each(count, [&](int i) { account.add(i); });
  return account.total;
}

int main(int count, char**) {
  Account account(settle(20 * count));
  each(3 * count, [&](int i) { account.add(settle(i)); });
  return std::printf("%d\n", account.total) < 0;
}
