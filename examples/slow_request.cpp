// Serves 1,000 requests, of which one is slow. docs/tutorial.md finds out why.

#include <cstdio>
#include <string>
#include <vector>

struct Cache {
  std::vector<std::string> slots = std::vector<std::string>(1024);
  size_t used = 0;
};

[[gnu::noinline]] size_t hash_key(const std::string& key) {
  size_t hash = 0;
  for (const char letter : key) hash = hash * 131 + letter;
  return hash;
}

[[gnu::noinline]] void place_key(std::vector<std::string>& slots, const std::string& key) {
  size_t at = hash_key(key) * 0x9e3779b97f4a7c15 >> 32;
  while (!slots[at % slots.size()].empty()) ++at;
  slots[at % slots.size()] = key;
}

[[gnu::noinline]] void grow_cache(Cache& cache) {
  std::vector<std::string> larger(4 * cache.slots.size());
  for (const std::string& key : cache.slots) {
    if (!key.empty()) place_key(larger, key);
  }
  cache.slots.swap(larger);
}

[[gnu::noinline]] void remember(Cache& cache, const std::string& key) {
  if (++cache.used > cache.slots.size() * 3 / 4) grow_cache(cache);
  place_key(cache.slots, key);
}

[[gnu::noinline]] std::string read_request(int number) { return "/item/" + std::to_string(number); }

[[gnu::noinline]] int write_reply(const std::string& key) {
  return std::snprintf(nullptr, 0, "200 OK %s %zx\n", key.c_str(), hash_key(key));
}

[[gnu::noinline]] int handle_request(Cache& cache, int number) {
  const std::string key = read_request(number);
  remember(cache, key);
  return write_reply(key);
}

int main() {
  Cache cache;
  int bytes = 0;
  for (int number = 0; number < 1000; ++number) bytes += handle_request(cache, number);
  std::printf("served %d bytes\n", bytes);
}
