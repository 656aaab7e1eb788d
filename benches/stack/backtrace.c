/*
 * backtrace DEPTH same|varied prints the CPU time of a warm BACKTRACE() under so many more frames, in nanoseconds: the
 * best of several rounds. With `varied`, each call has another stack, and the time of the calls that build it is
 * taken off.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 45, CALLS = 4000, ROOM = 256, KINDS = 8 };

int BACKTRACE(void **addresses, int size);

static int repeats, count;
static unsigned path;

static double nanoseconds(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static int walk(void)
{
	void *addresses[ROOM];
	for (int call = 0; call < repeats; call++)
		count = BACKTRACE(addresses, ROOM);
	return 0;
}

static int (*const levels[KINDS])(int);

#define LEVEL(name, bytes) \
	__attribute__((noipa)) static int name(int depth) \
	{ \
		volatile char room[bytes]; \
		room[0] = 0; \
		path = path * 1664525 + 1013904223; \
		return (depth ? levels[(path >> 24) % KINDS](depth - 1) : walk()) + room[0]; \
	}
LEVEL(a, 8) LEVEL(b, 300) LEVEL(c, 40) LEVEL(d, 100) LEVEL(e, 24) LEVEL(f, 600) LEVEL(g, 64) LEVEL(h, 180)

static int (*const levels[KINDS])(int) = { a, b, c, d, e, f, g, h };

static double best_time(int depth, int descents)
{
	double best = 1e18;
	for (int round = 0; round < ROUNDS; round++) {
		double start = nanoseconds();
		for (int descent = 0; descent < descents; descent++)
			a(depth);
		double time = nanoseconds() - start;
		best = time < best ? time : best;
	}
	return best;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	int depth = atoi(argv[1]), descents = strcmp(argv[2], "varied") ? 1 : CALLS;
	double without = best_time(depth, descents);
	repeats = CALLS / descents;
	double time = (best_time(depth, descents) - without) / CALLS;
	printf("%d frames in %.0f ns\n", count, time);
	return 0;
}
