// usage: run_sql FILE TIMES
// Runs a script on a new database in memory, several times, and prints a checksum of all rows.

#include <stdio.h>
#include <stdlib.h>

int sqlite3_open(const char* name, void** database);
int sqlite3_exec(void* database, const char* script, int (*row)(void*, int, char**, char**),
                 void* context, char** error);
int sqlite3_close(void* database);

static int add_row(void* context, int count, char** values, char** names) {
  (void)names;
  unsigned* checksum = context;
  for (int column = 0; column < count; ++column) {
    for (const char* at = values[column]; at != NULL && *at != 0; ++at) {
      *checksum = *checksum * 31 + (unsigned char)*at;
    }
  }
  return 0;
}

int main(int count, char** words) {
  static char script[1 << 16];
  FILE* file = count == 3 ? fopen(words[1], "r") : NULL;
  if (file == NULL) return 2;
  const size_t size = fread(script, 1, sizeof script - 1, file);
  fclose(file);
  if (size == 0) return 2;
  unsigned checksum = 0;
  for (long left = strtol(words[2], NULL, 10); left > 0; --left) {
    void* database = NULL;
    char* error = NULL;
    if (sqlite3_open(":memory:", &database) != 0) return 1;
    if (sqlite3_exec(database, script, add_row, &checksum, &error) != 0) {
      fprintf(stderr, "%s\n", error);
      return 1;
    }
    sqlite3_close(database);
  }
  printf("%u\n", checksum);
  return 0;
}
