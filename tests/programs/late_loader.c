// Loads each library in turn. A spinning thread, whose clock falls behind in each sleep, calls it.

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

static int (*_Atomic entry)(int);

void* call(void* unused) {
  for (;;) {
    while (entry == NULL) {
    }
    entry(100);
    entry = NULL;
  }
}

int main(int argc, char** argv) {
  pthread_t thread;
  pthread_create(&thread, NULL, call, NULL);
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    entry = dlsym(library, "entry");
    while (entry != NULL) usleep(2000);
    dlclose(library);
  }
}
