// Loads each library in turn, and has a thread that was already running call it.

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static int (*entry)(int);
static sem_t loaded, called;

void* call(void* unused) {
  for (;;) {
    sem_wait(&loaded);
    printf("%d\n", entry(100));
    sem_post(&called);
  }
}

int main(int argc, char** argv) {
  pthread_t thread;
  sem_init(&loaded, 0, 0);
  sem_init(&called, 0, 0);
  pthread_create(&thread, NULL, call, NULL);
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    entry = dlsym(library, "entry");
    sem_post(&loaded);
    sem_wait(&called);
    dlclose(library);
  }
}
