// Prints the most frequent words of a file. `make demo` records it.

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

using Counts = std::map<std::string, int>;

[[gnu::noinline]] bool read_word(std::FILE* file, std::string& word) {
  word.clear();
  for (int letter = 0; (letter = std::getc(file)) != EOF;) {
    if (std::isalpha(letter) != 0) {
      word += static_cast<char>(std::tolower(letter));
    } else if (!word.empty()) {
      break;
    }
  }
  return !word.empty();
}

[[gnu::noinline]] void count_word(Counts& counts, const std::string& word) { ++counts[word]; }

[[gnu::noinline]] void print_most_frequent(const Counts& counts, size_t limit) {
  std::vector<std::pair<std::string, int>> words(counts.begin(), counts.end());
  std::sort(words.begin(), words.end(),
            [](const auto& a, const auto& b) { return a.second > b.second; });
  words.resize(std::min(limit, words.size()));
  for (const auto& [word, count] : words) std::printf("%5d %s\n", count, word.c_str());
}

int main(int argc, char** argv) {
  std::FILE* file = argc == 2 ? std::fopen(argv[1], "r") : nullptr;
  if (file == nullptr) {
    std::fputs("usage: word_count FILE\n", stderr);
    return 2;
  }
  Counts counts;
  for (std::string word; read_word(file, word);) count_word(counts, word);
  std::fclose(file);
  print_most_frequent(counts, 5);
}
