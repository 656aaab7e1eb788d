/* Programs that are hard on a recorder: cases MODE MILLISECONDS, of CPU time. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

static volatile long sum;
static clock_t end;

SEPARATE void leaf(void)
{
    do
        for (int i = 0; i < 99999; i++)
            sum += i;
    while (clock() < end);
}

SEPARATE void outer(void)
{
    leaf();
    sum++;
}

/* Leaves whole pages of its frame untouched. */
SEPARATE void holder(void)
{
    volatile char buffer[32768];
    buffer[0] = 1;
    leaf();
    sum += buffer[0];
}

SEPARATE void *hold(void *unused)
{
    holder();
    return unused;
}

/* Takes 20 KiB of stack, all of it touched. */
SEPARATE void wide(void)
{
    volatile char buffer[20000];
    for (size_t i = 0; i < sizeof buffer; i++)
        buffer[i] = 1;
    leaf();
    sum += buffer[0];
}

SEPARATE void read_clock(void)
{
    struct timeval now;
    while (clock() < end)
        for (int i = 0; i < 9999; i++)
            gettimeofday(&now, NULL);
}

SEPARATE void handler(int number)
{
    leaf();
    _exit(number != SIGSEGV);
}

/* Goes on in a handler on another stack. */
SEPARATE void fault(volatile int *nowhere)
{
    static char other_stack[65536];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    sum += *nowhere;
}

SEPARATE int talk(void)
{
    return write(1, "hello\n", 6) != 6 || usleep(10000);
}

/* A new name and new code at a new address, again and again. */
SEPARATE void churn(void)
{
    for (unsigned long round = 0; clock() < end; round++) {
        char name[32];
        snprintf(name, sizeof name, "job-%lu", round);
        prctl(PR_SET_NAME, name);
        char *address = (char *)0x10000000 + round % 100000 * 8192;
        munmap(mmap(address, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    end = atol(argv[2]) * (CLOCKS_PER_SEC / 1000);
    pthread_t thread;
    if (!strcmp(argv[1], "untouched"))
        return pthread_create(&thread, NULL, hold, NULL) || pthread_join(thread, NULL);
    if (!strcmp(argv[1], "talk"))
        return talk() != 0;
    if (!strcmp(argv[1], "wide"))
        wide();
    else if (!strcmp(argv[1], "deepening")) {
        end /= 2;
        outer();
        end *= 2;
        wide();
    } else if (!strcmp(argv[1], "clock"))
        read_clock();
    else if (!strcmp(argv[1], "altstack"))
        fault(NULL);
    else if (!strcmp(argv[1], "churn"))
        churn();
    else
        outer();
    return 0;
}
