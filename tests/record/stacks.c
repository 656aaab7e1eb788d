/*
 * A workload whose call stacks are known. Each function has one caller, so the innermost frame
 * fixes the rest; stacks.stacks lists them all, with `*` for any run of frames in other files.
 *
 *     stacks ROUNDS         every shape, in a thread, a forked child and the main thread
 *     stacks ROUNDS deep    one leaf under DEPTH frames that fill far more than a stack dump
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { DEPTH = 100 };

#define FUNCTION __attribute__((noipa))

/* Work that the compiler must keep. After a call, it also rules out a tail call. */
static __thread volatile unsigned sink;
#define WORK(count) \
    for (int step = 0; step < (count); step++) \
    sink = sink * 33 + step

/* So short that many samples land in a prologue or an epilogue. */
FUNCTION void tiny_leaf(void) { sink++; }
FUNCTION void tiny_inner(void) { tiny_leaf(); sink++; }
FUNCTION void tiny_outer(void)
{
    for (int i = 0; i < 40; i++)
        tiny_inner();
    sink++;
}

FUNCTION void alloca_leaf(char *bytes) { WORK(60); bytes[0] = sink; }
FUNCTION void with_alloca(unsigned size) { alloca_leaf(alloca(size)); WORK(40); }

FUNCTION void large_leaf(char *bytes) { WORK(60); bytes[0] = sink; }
FUNCTION void large_frame(void)
{
    char bytes[3000];
    large_leaf(bytes);
    WORK(40);
}

FUNCTION void varargs_leaf(int count) { WORK(count); }
FUNCTION void with_varargs(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    while (count--)
        varargs_leaf(va_arg(arguments, int));
    va_end(arguments);
    sink++;
}

/* The early return needs no frame, so compilers set one up only on the other path. */
FUNCTION void slow_path(void) { WORK(10); }
FUNCTION int shrink_wrapped(int i)
{
    if (i % 4)
        return i;
    slow_path();
    return i + sink;
}

FUNCTION void case_leaf(int count) { WORK(count); }
FUNCTION void jump_table(int i)
{
    switch (i % 7) {
    case 0: case_leaf(3); sink ^= 1; break;
    case 1: sink *= 5; break;
    case 2: WORK(4); break;
    case 3: sink -= 9; case_leaf(5); break;
    case 4: sink >>= 1; break;
    case 5: sink |= 64; break;
    case 6: sink += i; break;
    }
    sink++;
}

FUNCTION int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }
FUNCTION void sort_in_libc(void)
{
    int numbers[12];
    for (int i = 0; i < 12; i++)
        numbers[i] = (sink + i * 7) % 12;
    qsort(numbers, 12, sizeof *numbers, compare);
    sink += numbers[0];
}

FUNCTION void read_clock(void)
{
    struct timespec now;
    for (int i = 0; i < 4; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
    sink += now.tv_nsec;
}

FUNCTION void enter_kernel(void) { sink += getppid(); }

FUNCTION void handler_leaf(void) { WORK(1500); }
FUNCTION void handler(int signal) { handler_leaf(); sink += signal; }
FUNCTION void raise_signal(void) { raise(SIGUSR1); sink++; }

FUNCTION void shapes(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        tiny_outer();
        with_alloca(16 + round % 200);
        large_frame();
        with_varargs(4, 10, 20, 30, 40);
        for (int i = 0; i < 28; i++) {
            sink += shrink_wrapped(i);
            jump_table(i);
        }
        sort_in_libc();
        read_clock();
        enter_kernel();
        if (round % 16 == 0)
            raise_signal();
    }
    sink++;
}

FUNCTION void thread_leaf(void) { WORK(200); }
FUNCTION void *thread_main(void *rounds)
{
    for (int round = 0; round < *(int *)rounds; round++)
        thread_leaf();
    return NULL;
}

FUNCTION void child_leaf(void) { WORK(200); }
FUNCTION void child_main(int rounds)
{
    for (int round = 0; round < rounds; round++)
        child_leaf();
    sink++;
}

FUNCTION void deep_leaf(int rounds)
{
    while (rounds--)
        WORK(1000);
}
FUNCTION void deep(int depth, int rounds)
{
    volatile char padding[400];
    padding[0] = depth;
    if (depth > 1)
        deep(depth - 1, rounds);
    else
        deep_leaf(rounds);
    sink += padding[0];
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? atoi(argv[1]) : 1000;
    if (argc > 2 && !strcmp(argv[2], "deep")) {
        deep(DEPTH, rounds);
        return 0;
    }
    if (fork() == 0) {
        child_main(rounds);
        _exit(0);
    }
    pthread_t thread;
    signal(SIGUSR1, handler);
    pthread_create(&thread, NULL, thread_main, &rounds);
    shapes(rounds);
    pthread_join(thread, NULL);
    wait(NULL);
    return 0;
}
