// Inlined functions whose code is scattered among their callers'. It ends with a fault in one.

#define INLINE static inline __attribute__((always_inline))

struct Text {
  const char* bytes;
  int size;
};
volatile int rounds = 2, many = 100;
unsigned total;
long* table[8];

INLINE unsigned checksum(const struct Text* text, int turns) {
  unsigned sum = 0;
  for (int turn = 0; turn < turns; ++turn) {
    for (int i = 0; i < text->size; ++i) sum = sum * 31 + text->bytes[i];
  }
  return sum;
}

INLINE unsigned mix(unsigned value, unsigned key) {
  value = (value ^ key * key) * 0x9e3779b9;
  return value ^ value >> 7;
}

__attribute__((noinline)) void handle(const struct Text* text, int id) {
  total += checksum(text, id == 90 ? 50 : rounds);
}

__attribute__((noinline)) void in_loop(unsigned key) {
  for (int i = 0; i < many; ++i) total = mix(total + i, key) + 1;
}

INLINE long* look_up(int id) { return table[id & 7]; }

INLINE void account(long* bytes, int size) { *bytes += size; }

__attribute__((noinline)) void on_packet(int id, int size) { account(look_up(id), size); }

int main(int count, char** words) {
  const struct Text text = {words[0], count + 2};
  for (int id = 0; id < many; ++id) handle(&text, id);
  in_loop(count);
  on_packet(count, count);
}
