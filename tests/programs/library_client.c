// Prints what libbranchline gives, and nothing on standard error.
//
//   library_client walk|parallel LETTERS FILE [OPTION]...   r for ranges, b branches, g gaps
//   library_client calls - FILE [OPTION]...

#define _GNU_SOURCE
#include <branchline/branchline.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Released programs have these numbers compiled in, so none may ever change.
#define AT(type, field, offset) \
  _Static_assert(offsetof(branchline_##type, field) == (offset), #field)
AT(thread, pid, 0);
AT(thread, tid, 4);
AT(thread, name, 8);
AT(symbol, name, 0);
AT(symbol, file, 8);
AT(symbol, start, 16);
AT(symbol, size, 24);
AT(symbol, file_offset, 32);
AT(range, thread, 0);
AT(range, time, 8);
AT(range, start, 16);
AT(range, last, 24);
AT(range, end, 32);
AT(range, instructions, 40);
AT(range, cpu, 44);
AT(branch, thread, 0);
AT(branch, time, 8);
AT(branch, from, 16);
AT(branch, to, 24);
AT(branch, flags, 32);
AT(branch, cpu, 36);
AT(gap, time, 0);
AT(gap, address, 8);
AT(gap, message, 16);
AT(gap, code, 24);
AT(gap, cpu, 28);
AT(gap, pid, 32);
AT(gap, tid, 36);
AT(visitor, range, 8);
AT(visitor, branch, 16);
AT(visitor, gap, 24);
AT(consumer, create, 8);
AT(consumer, merge, 16);
AT(consumer, destroy, 24);
AT(call, thread, 0);
AT(call, function, 8);
AT(call, time, 16);
AT(call, instructions, 24);
AT(call, track, 32);
AT(call, depth, 36);
AT(call, action, 40);
AT(call, cause, 44);
AT(call, frame, 48);

struct page {
  FILE* file;
  char* text;
  size_t size;
};

static int on_range(void* state, const branchline_range* range) {
  fprintf(((struct page*)state)->file,
          "range\t%d\t%d\t%" PRIu64 "\t%" PRIx64 "\t%" PRIx64 "\t%" PRIx64 "\t%u\n",
          range->thread->tid, range->cpu, range->time, range->start, range->last, range->end,
          range->instructions);
  return 0;
}

static int on_branch(void* state, const branchline_branch* branch) {
  const branchline_symbol* symbol = NULL;
  if (branchline_resolve(branch->thread, branch->from, &symbol) != BRANCHLINE_OK) return 1;
  const uint64_t offset = branch->from - symbol->start;
  fprintf(((struct page*)state)->file,
          "branch\t%d\t%d\t%" PRIu64 "\t%" PRIx64 "\t%" PRIx64 "\t%x\t%s\t%d\t%s\t%" PRIx64
          "\t%s\t%" PRIx64 "\t%" PRIx64 "\n",
          branch->thread->tid, branch->cpu, branch->time, branch->from, branch->to, branch->flags,
          branch->thread->name, branch->thread->pid, symbol->name, offset, symbol->file,
          symbol->size, symbol->file_offset + offset);
  return 0;
}

static int on_gap(void* state, const branchline_gap* gap) {
  fprintf(((struct page*)state)->file, "gap\t%d\t%d\t%" PRIu64 "\t%" PRIx64 "\t%u\t%s\n", gap->tid,
          gap->cpu, gap->time, gap->address, gap->code, gap->message);
  return 0;
}

static int on_call(void* state, const branchline_call* call) {
  (void)state;
  printf("call\t%u\t%d\t%" PRIu64 "\t%" PRIu64 "\t%u\t%u\t%u\t%u\t%s\n", call->track,
         call->thread->tid, call->time, call->instructions, call->depth, call->action, call->cause,
         call->frame, call->function);
  return 0;
}

static void* create(void* context) {
  (void)context;
  struct page* page = calloc(1, sizeof *page);
  page->file = open_memstream(&page->text, &page->size);
  return page;
}

static int merge(void* context, void* state) {
  struct page* page = state;
  fflush(page->file);
  fwrite(page->text, 1, page->size, context);
  rewind(page->file);
  return 0;
}

static void destroy(void* context, void* state) {
  (void)context;
  struct page* page = state;
  fclose(page->file);
  free(page->text);
  free(page);
}

static int walk(branchline_recording* recording, const char* how, const char* letters) {
  const branchline_visitor visitor = {sizeof visitor, strchr(letters, 'r') ? on_range : NULL,
                                      strchr(letters, 'b') ? on_branch : NULL,
                                      strchr(letters, 'g') ? on_gap : NULL};
  const branchline_consumer consumer = {sizeof consumer, create, merge, destroy};
  struct page page = {stdout, NULL, 0};
  if (strcmp(how, "walk") == 0) return branchline_walk(recording, &visitor, &page);
  if (strcmp(how, "calls") == 0) return branchline_walk_calls(recording, on_call, NULL);
  return branchline_walk_parallel(recording, &visitor, &consumer, stdout);
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  branchline_recording* recording = NULL;
  int status = branchline_open(argv[3], (const char* const*)argv + 4, &recording);
  if (status == BRANCHLINE_OK) status = walk(recording, argv[1], argv[2]);
  for (size_t index = 0; branchline_warning(recording, index) != NULL; ++index) {
    printf("warning\t%s\n", branchline_warning(recording, index));
  }
  printf("end\t%d\t%u\t%s\n", status, branchline_contents(recording), branchline_last_error());
  branchline_close(recording);
  return 0;
}
