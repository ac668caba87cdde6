// Counts the tokens of C files.

#include <stdio.h>

#include "lexer.h"

int main(int count, char** paths) {
  static char contents[1 << 20];
  long tokens[kTokenKinds] = {0};
  for (int index = 1; index < count; ++index) {
    FILE* file = fopen(paths[index], "r");
    if (file == NULL) {
      perror(paths[index]);
      return 1;
    }
    const size_t size = fread(contents, 1, sizeof contents - 1, file);
    fclose(file);
    contents[size] = 0;
    const char* text = contents;
    for (enum Token token = next_token(&text); token != kEnd; token = next_token(&text)) {
      ++tokens[token];
    }
  }
  printf("%ld words, %ld numbers, %ld strings, %ld signs, %ld comments\n", tokens[kWord],
         tokens[kNumber], tokens[kString], tokens[kSign], tokens[kComment]);
  return tokens[kBroken] != 0;
}
