/*
 * stopped THREADS: runs beside so many sleeping threads until SIGTERM. It then prints how often it was stopped, and
 * for how many microseconds: the median, the 99th percentile and the longest. It never waits of its own accord, so
 * each voluntary context switch is a stop. The time includes its wait for a CPU afterwards.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t is_done;
static void finish(int signal) { is_done = signal; }
static void *idle(void *unused) { while (!is_done) pause(); return unused; }
static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static long long microseconds(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000LL + time.tv_nsec / 1000;
}

static long switches(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
	static int stops[100000];
	int count = 0;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	signal(SIGTERM, finish);
	for (int threads = argc > 1 ? atoi(argv[1]) : 0; threads--;)
		pthread_create(&(pthread_t){ 0 }, 0, idle, 0);
	/* A stop that one reading of the count shows lies between the two readings of the clock around the last two. */
	long long earlier = microseconds(), last = earlier;
	for (long seen = switches(); !is_done && count < 100000;) {
		long now_seen = switches();
		long long now = microseconds();
		if (now_seen != seen)
			stops[count++] = now - earlier;
		seen = now_seen, earlier = last, last = now;
	}
	qsort(stops, count, sizeof *stops, compare);
	printf("%d stops: median %d us, 99%% under %d us, longest %d us\n", count, stops[count / 2], stops[count * 99 / 100],
	       stops[count ? count - 1 : 0]);
	return 0;
}
