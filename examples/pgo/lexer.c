#include "lexer.h"

#include <stdio.h>

static int is_digit(char byte) { return byte >= '0' && byte <= '9'; }

static int is_letter(char byte) {
  return byte == '_' || (byte >= 'A' && byte <= 'Z') || (byte >= 'a' && byte <= 'z');
}

static enum Token pass_string(const char** text) {
  const char quote = **text;
  for (++*text; **text != quote; ++*text) {
    if (**text == '\\') ++*text;
    if (**text == 0) {
      fprintf(stderr, "a closing %c is missing\n", quote);
      return kBroken;
    }
  }
  ++*text;
  return kString;
}

static enum Token pass_comment(const char** text) {
  for (; **text != 0 && **text != '\n'; ++*text) {
    if (**text == '\t') fputs("a comment has a tab\n", stderr);
  }
  return kComment;
}

static enum Token pass_word(const char** text) {
  const enum Token kind = is_digit(**text) ? kNumber : kWord;
  while (is_digit(**text) || is_letter(**text)) ++*text;
  return kind;
}

enum Token next_token(const char** text) {
  for (;; ++*text) {
    const char byte = **text;
    if (byte == 0) return kEnd;
    if (byte == '"' || byte == '\'') return pass_string(text);
    if (byte == '/' && (*text)[1] == '/') return pass_comment(text);
    if (is_digit(byte) || is_letter(byte)) return pass_word(text);
    if (byte > ' ') break;
  }
  ++*text;
  return kSign;
}
