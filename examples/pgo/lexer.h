#pragma once

enum Token { kEnd, kComment, kString, kNumber, kWord, kSign, kBroken, kTokenKinds };

// Reads a token of C, and moves `*text` past it.
enum Token next_token(const char** text);
