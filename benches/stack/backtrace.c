/* Prints the CPU time of a warm BACKTRACE() under so many frames: the best of several rounds, in nanoseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 9, CALLS = 20000, ROOM = 256 };

int BACKTRACE(void **addresses, int size);

static double nanoseconds(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static void measure(void)
{
	void *addresses[ROOM];
	int count = BACKTRACE(addresses, ROOM);
	double best = 1e18;
	for (int round = 0; round < ROUNDS; round++) {
		double start = nanoseconds();
		for (int call = 0; call < CALLS; call++)
			count = BACKTRACE(addresses, ROOM);
		double time = (nanoseconds() - start) / CALLS;
		best = time < best ? time : best;
	}
	printf("%d frames in %.0f ns\n", count, best);
}

#define LEVEL(name, next, bytes) \
	__attribute__((noipa)) static int name(int depth) \
	{ \
		volatile char room[bytes]; \
		room[0] = 0; \
		return (depth ? next(depth - 1) : (measure(), 0)) + room[0]; \
	}
static int first(int depth);
LEVEL(fourth, first, 8)
LEVEL(third, fourth, 300)
LEVEL(second, third, 40)
LEVEL(first, second, 100)

int main(int argc, char **argv) { return first(argc > 1 ? atoi(argv[1]) : 20); }
