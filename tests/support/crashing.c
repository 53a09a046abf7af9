/* A user's library, with one way to crash in each function. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int peek(volatile int *at) { return *at; }
int scale(void) { return peek(NULL) + 1; }
int divide(int a, int b) { return a / b; }
int trap(void) { __builtin_trap(); }
int check(int count) { assert(count > 0); return count; }
int descend(int depth) { volatile char room[200] = {depth}; return descend(depth + 1) + room[0]; }
int call_nothing(void) { int (*volatile function)(void) = NULL; return function() + 1; }
int smash(void) { char room[8], *volatile at = room; memset(at, 'A', 400); return 0; }
int give_up(const char *why) { fprintf(stderr, "%s\n", why); abort(); }

int free_twice(void) {
    void *volatile first = malloc(2000), *volatile second = malloc(2000);
    free(first), free(first);
    return second != NULL;
}

static void *in_thread(void *unused) { return (void *)(long)scale(); }

int scale_in_threads(int count) {
    pthread_t thread;
    while (count--) pthread_create(&thread, NULL, in_thread, NULL);
    return pthread_join(thread, NULL);
}

#ifdef HOLDS_THE_LOADER
/* dlopen holds the loader's lock while this runs, and the thread that crashes cannot have it. */
__attribute__((constructor)) static void at_load(void) { scale_in_threads(1); }
#endif
