// Functions that share a name, and functions that have several. Each is called a number of times
// that no other is. Built three times: with -DLIBRARY, with -DSECOND_UNIT, and with neither.

#define APART __attribute__((noipa))
#define TIMES(n) for (volatile int i = 0; i < (n); i = i + 1)

static volatile int sink;

extern "C" {
void from_library(), from_second_unit();
APART __attribute__((cold, weak)) void complain() { sink = 0; }

static APART void work(int rare) {
  if (rare) {
    complain();
    TIMES(50) sink = 1;
    complain();
  }
  sink = 2;
}
}

#if defined(LIBRARY)
void from_library() { TIMES(3) work(i == 1); }
#elif defined(SECOND_UNIT)
void from_second_unit() { TIMES(5) work(i == 1); }
#else

namespace store {
struct Key {};
APART void put(int) { sink = 3; }
APART void put(const Key&, unsigned) { sink = 4; }
template <class K, class V>
struct Cache {
  APART void rebuild() { sink = 5; }
  APART bool operator<(int) const { return sink; }
  APART void operator<<(int) { sink = 6; }
  APART __attribute__((abi_tag("v2"))) void operator()(int) { sink = 7; }
};
namespace {
APART void hidden() { sink = 8; }
}  // namespace
}  // namespace store
APART void put(int) { sink = 9; }

struct Left {
  virtual void left() {}
};
struct Right {
  virtual void handle() = 0;
  virtual ~Right() = default;
};
struct Both : Left, Right {
  APART void handle() override { sink = 10; }
  APART ~Both() override { sink = 11; }
};

extern "C" {
APART void original() { sink = 12; }
void alias() __attribute__((alias("original")));

APART void portable() { sink = 13; }
APART void tuned() { sink = 14; }
static void (*pick())() { return sink == 99 ? portable : tuned; }
void dispatched() __attribute__((ifunc("pick")));

APART void listed() { sink = 15; }
static void (*volatile table[])() = {listed};
static void (*look_up())() { return table[0]; }
void from_table() __attribute__((ifunc("look_up")));

// A label at its start, and one in its middle.
void labelled();
asm(".text; .type labelled, %function; labelled: .globl a_label; a_label: nop\n"
    ".globl inner_label; inner_label: nop; ret; .size labelled, . - labelled");
}

int main() {
  TIMES(2) work(i == 1);
  from_library();
  from_second_unit();
  TIMES(7) store::put(1);
  TIMES(11) store::put(store::Key(), 1);
  TIMES(13) put(1);
  store::Cache<int, char> small;
  store::Cache<store::Key, store::Cache<int, int> > large;
  TIMES(17) small.rebuild();
  TIMES(19) large.rebuild();
  TIMES(23) sink = small < 1;
  TIMES(29) small << 1;
  TIMES(31) small(1);
  TIMES(37) store::hidden();
  Right* volatile both = new Both;
  TIMES(41) both->handle();
  delete both;
  TIMES(43) original();
  TIMES(47) dispatched();
  TIMES(53) portable();
  TIMES(59) from_table();
  TIMES(61) labelled();
}
#endif
