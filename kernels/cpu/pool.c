/* The threads and scratch memory that all host kernels of a process share.
 *
 * Where the process has an OpenMP runtime, as PyTorch's has, tasks run on its threads: they spin between parallel
 * regions, and would take the cores from ours. Otherwise, and after a fork, which such a runtime does not survive,
 * the pool has workers of its own.
 *
 * Workers spin for a moment after a task, since the next call often follows at once, and then sleep. The caller takes
 * any task that its worker has not started, so a late or missing worker costs time only. A call that finds the pool in
 * use runs its tasks itself, with the same result. A forked child starts with an empty pool.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "plan.h"

#define MOST_THREADS 1024
#define SPIN_NANOSECONDS 1000000
#define SPINS_PER_YIELD 512
#define LOOK_NANOSECONDS 250000000 /* between two looks for a runtime, which may be loaded at any time */
#define HUGE_PAGE (2u << 20)

enum { IDLE, OFFERED, TAKEN };

typedef struct {
    _Alignas(128) atomic_int state;
    atomic_int asleep;
    void (*task)(void *, int);
    void *argument;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} worker;

typedef struct {
    void *memory[2];
    size_t bytes[2];
} buffers;

/* GNU's entry points, which LLVM's and Intel's runtimes have too. */
static struct {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*most)(void), (*size)(void), (*member)(void), (*nested)(void);
    atomic_int found;
    _Atomic int64_t next_look;
} openmp;

typedef struct {
    void (*task)(void *, int);
    void *argument;
    int count;
} region;

static int forked;
static worker workers[MOST_THREADS]; /* the first stands for the caller */
static int started;
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static pthread_key_t own_buffers;

/* One turn of a waiting loop. Now and then it gives way to other threads, and returns 1. */
static int relax(unsigned *spins) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    if (++*spins % SPINS_PER_YIELD) return 0;
    sched_yield();
    return 1;
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

static void take(worker *w) {
    int expected = OFFERED;
    if (w->state != OFFERED || !atomic_compare_exchange_strong(&w->state, &expected, TAKEN)) return;
    w->task(w->argument, w - workers);
    atomic_store_explicit(&w->state, IDLE, memory_order_release);
}

/* Returns after any wake-up, even if the caller took the task back: more calls are likely to follow. */
static void await_offer(worker *w) {
    const int64_t deadline = now() + SPIN_NANOSECONDS;
    for (unsigned spins = 0; w->state != OFFERED;) {
        if (!relax(&spins) || now() < deadline) continue;
        pthread_mutex_lock(&w->lock);
        w->asleep = 1;
        if (w->state != OFFERED) pthread_cond_wait(&w->wake, &w->lock);
        w->asleep = 0;
        pthread_mutex_unlock(&w->lock);
        return;
    }
}

static void *serve(void *w) {
    for (;;) await_offer(w), take(w);
    return NULL;
}

/* Workers take no signals: those are the application's. */
static void start_workers(int count) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started < count) {
        worker *w = &workers[++started];
        pthread_t thread;
        pthread_mutex_init(&w->lock, NULL);
        pthread_cond_init(&w->wake, NULL);
        if (!pthread_create(&thread, NULL, serve, w)) pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void offer(worker *w, void (*task)(void *, int), void *argument) {
    w->task = task, w->argument = argument;
    w->state = OFFERED;
    if (!w->asleep || !atomic_exchange(&w->asleep, 0)) return;
    pthread_mutex_lock(&w->lock); /* once it is free, the worker is waiting */
    pthread_mutex_unlock(&w->lock);
    pthread_cond_signal(&w->wake);
}

static int bind_openmp(void *library) {
    return (openmp.parallel = dlsym(library, "GOMP_parallel")) && (openmp.most = dlsym(library, "omp_get_max_threads"))
           && (openmp.size = dlsym(library, "omp_get_num_threads")) && (openmp.member = dlsym(library, "omp_get_thread_num"))
           && (openmp.nested = dlsym(library, "omp_in_parallel"));
}

/* Among the global symbols, where PyTorch puts its own, and then by name. None is ever loaded from here. */
static void look_for_openmp(void) {
    static const char *const names[] = {"libiomp5.so", "libomp.so", "libgomp.so.1"};
    int64_t due = openmp.next_look, time = now();
    if (time < due || !atomic_compare_exchange_strong(&openmp.next_look, &due, INT64_MAX)) return;
    int found = bind_openmp(RTLD_DEFAULT);
    for (size_t i = 0; i < sizeof names / sizeof *names && !found; i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        found = library && bind_openmp(library);
    }
    if (found) openmp.found = 1;
    else openmp.next_look = time + LOOK_NANOSECONDS;
}

static long threads(long most) {
    if (!openmp.found) look_for_openmp();
    const long allowed = !openmp.found ? MOST_THREADS : openmp.nested() ? 1 : openmp.most();
    return most < allowed ? most : allowed;
}

static void run_member(void *argument) {
    const region *r = argument;
    for (int i = openmp.member(); i < r->count; i += openmp.size()) r->task(r->argument, i);
}

static void run(void (*task)(void *, int), void *argument, int count) {
    if (count > 1 && openmp.found && !forked) /* the whole team, since a smaller one ends the threads that it leaves out */
        return openmp.parallel(run_member, &(region){task, argument, count}, 0, 0);
    if (count == 1 || count > MOST_THREADS || atomic_flag_test_and_set(&in_use)) {
        for (int i = 0; i < count; i++) task(argument, i);
        return;
    }
    if (started < count - 1) start_workers(count - 1);
    for (int i = 1; i < count; i++) offer(&workers[i], task, argument);
    task(argument, 0);
    for (int i = count - 1; i; i--) take(&workers[i]);
    unsigned spins = 0;
    for (int i = 1; i < count; i++)
        while (workers[i].state != IDLE) relax(&spins);
    atomic_flag_clear(&in_use);
}

/* Huge pages spread a packed block evenly over the sets of the L2 cache. */
static void *scratch(int which, size_t bytes) {
    buffers *own = pthread_getspecific(own_buffers);
    if (!own && (!(own = calloc(1, sizeof *own)) || pthread_setspecific(own_buffers, own))) {
        free(own);
        return NULL;
    }
    if (bytes > own->bytes[which]) {
        bytes = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
        free(own->memory[which]);
        own->memory[which] = aligned_alloc(HUGE_PAGE, bytes);
        own->bytes[which] = own->memory[which] ? bytes : 0;
#ifdef MADV_HUGEPAGE
        madvise(own->memory[which], own->bytes[which], MADV_HUGEPAGE);
#endif
    }
    return own->memory[which];
}

static void free_buffers(void *argument) {
    buffers *own = argument;
    free(own->memory[0]), free(own->memory[1]), free(own);
}

static void forget_workers(void) {
    memset(workers, 0, (started + 1) * sizeof *workers);
    started = 0, forked = 1;
    atomic_flag_clear(&in_use);
}

/* Linux marks a process that was forked and has not executed a program since, perhaps before this file was loaded. */
static int is_a_fork(void) {
    enum { FORKED_WITHOUT_EXEC = 0x40 };
    char line[512];
    unsigned flags = 0;
    FILE *file = fopen("/proc/self/stat", "re");
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (name_end) sscanf(name_end, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    if (file) fclose(file);
    return (flags & FORKED_WITHOUT_EXEC) != 0;
}

__attribute__((constructor)) static void prepare(void) {
    forked = is_a_fork();
    pthread_key_create(&own_buffers, free_buffers);
    pthread_atfork(NULL, NULL, forget_workers);
}

const gemmsmith_pool gemmsmith_threads = {run, scratch, threads};
