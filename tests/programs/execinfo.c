/* execinfo SCENE: uses backtrace() in one way, and prints what it found. Build it with -rdynamic. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define FN __attribute__((noipa))
/* Keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("")
#define ROOM 64
#define PAINT 0xa5
#define TICKS 400

static void *frames[ROOM];
static int count;
static unsigned char other_stack[1 << 17] __attribute__((aligned(64)));
static unsigned char *volatile sp_at_call;
static int *volatile nowhere;

FN void capture(void)
{
	unsigned char here;
	sp_at_call = &here;
	errno = ENOTTY;
	count = backtrace(frames, ROOM);
	if (errno != ENOTTY)
		_exit(3);
}

FN void inner(void) { volatile char room[300]; room[0] = 0; capture(); room[1] = room[0]; }
FN void *outer(void *unused) { inner(); STAY(); return unused; }
FN void handler(int signal) { (void)signal; inner(); STAY(); }
FN void interrupted(void) { raise(SIGUSR1); STAY(); }
FN void store_result(void) { *nowhere = 1; }
FN int recurse(int depth) { volatile char room[100]; room[0] = depth; return nowhere ? 0 : recurse(depth + 1) + room[0]; }

static void print_frames(void)
{
	char **lines = backtrace_symbols(frames, count);
	for (int i = 0; i < count; i++)
		puts(lines[i]);
	free(lines);
}

static void print_stack_use(void)
{
	unsigned char *deepest = other_stack;
	while (*deepest == PAINT)
		deepest++;
	printf("stack %d\n", (int)(sp_at_call - deepest));
}

/* Threads walk without pause while a timer's handler walks too. Each walk must pass the thread's own return address. */
static __thread void *volatile landmark;
static volatile int ticks, misses;

FN int passes_landmark(void)
{
	void *found[ROOM];
	for (int left = backtrace(found, ROOM); left--;)
		if (((unsigned long)found[left] | 1) == ((unsigned long)landmark | 1))
			return 1;
	return 0;
}

FN void tick(int signal) { (void)signal; if (landmark) __sync_fetch_and_add(passes_landmark() ? &ticks : &misses, 1); }

FN void walk_busily(void)
{
	landmark = __builtin_return_address(0);
	while (ticks + misses < TICKS)
		if (!passes_landmark())
			_exit(4);
	landmark = 0;
}

FN void *busy_thread(void *unused) { walk_busily(); STAY(); return unused; }

int main(int argc, char **argv)
{
	pthread_t threads[4];
	pthread_attr_t attributes;
	memset(other_stack, PAINT, sizeof other_stack);
#define SCENE(name) if (argc > 1 && !strcmp(argv[1], name))
	SCENE("plain") {
		for (int round = 0; round < 2; round++)
			outer(0);
		backtrace_symbols_fd(frames, count, 1);
		printf("sizes %d %d %d\n", backtrace(frames, 2), backtrace(frames, 0), backtrace(frames, -1));
	}
	SCENE("thread") {
		pthread_attr_init(&attributes);
		pthread_attr_setstack(&attributes, other_stack, sizeof other_stack);
		pthread_create(threads, &attributes, outer, 0);
		pthread_join(threads[0], 0);
		print_frames();
		print_stack_use();
	}
	SCENE("handler") {
		sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof other_stack }, 0);
		sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK }, 0);
		interrupted();
		print_frames();
		print_stack_use();
	}
	SCENE("plugins") for (int i = 2; i < argc; i++) {
		void *plugin = dlopen(argv[i], RTLD_NOW);
		((void (*)(void (*)(void)))dlsym(plugin, "relay"))(inner);
		print_frames();
		dlclose(plugin);
	}
	SCENE("profiled") {
		signal(SIGPROF, tick);
		setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, 0);
		for (int i = 0; i < 4; i++)
			pthread_create(threads + i, 0, busy_thread, 0);
		for (int i = 0; i < 4; i++)
			pthread_join(threads[i], 0);
		printf("%d\n", 100 * ticks / (ticks + misses));
	}
	SCENE("crash") store_result();
	SCENE("overflow") recurse(0);
	SCENE("abort") abort();
	STAY();
	return 0;
}
