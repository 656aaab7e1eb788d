/*
 * service ROUNDS: a service that is slow but idle. Each request waits for a backend and for a lock, polls a little,
 * and computes. At the end it prints each step's share of the thread's time, in percent, by its own clock.
 */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FN __attribute__((noipa))
/* Keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("")
#define STEPS 4

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static int requests[2], replies[2];
static volatile unsigned sink;

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* It holds the lock for a while after each reply. */
static void *backend(void *unused)
{
	char byte;
	prctl(PR_SET_NAME, "backend");
	while (read(requests[0], &byte, 1) == 1) {
		usleep(200000);
		pthread_mutex_lock(&table);
		sink += write(replies[1], &byte, 1);
		usleep(200000);
		pthread_mutex_unlock(&table);
	}
	return unused;
}

FN void ask_backend(void) { char byte = 0; sink += write(requests[1], &byte, 1); sink += read(replies[0], &byte, 1); }
FN void lock_table(void) { pthread_mutex_lock(&table); pthread_mutex_unlock(&table); STAY(); }
FN void poll_device(void) { for (int i = 0; i < 10; i++) poll(0, 0, 3); }
FN void compute(void) { for (double end = now() + 0.07; now() < end;) for (int i = 0; i < 10000; i++) sink++; }

int main(int argc, char **argv)
{
	static const char *const names[STEPS] = { "ask_backend", "lock_table", "poll_device", "compute" };
	void (*const steps[STEPS])(void) = { ask_backend, lock_table, poll_device, compute };
	double spent[STEPS] = { 0 }, total = 0;
	pthread_t thread;
	if (argc < 2 || pipe(requests) || pipe(replies) || pthread_create(&thread, 0, backend, 0))
		return 2;
	for (int step = 0; step < STEPS * atoi(argv[1]); step++) {
		double start = now();
		steps[step % STEPS]();
		double time = now() - start;
		spent[step % STEPS] += time;
		total += time;
	}
	for (int step = 0; step < STEPS; step++)
		printf("%s %.1f\n", names[step], 100 * spent[step] / total);
	return 0;
}
