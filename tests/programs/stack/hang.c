/* hang SCENE [COUNT]: prints "ready" and then hangs in a known way. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FN __attribute__((noipa))
/* Keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("")

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static volatile unsigned long sink;

static void say(const char *line) { puts(line); fflush(stdout); }
static void start(void *(*routine)(void *)) { pthread_t thread; pthread_create(&thread, 0, routine, 0); }

FN void write_journal(void) { pthread_mutex_lock(&journal); STAY(); }
FN void read_accounts(void) { pthread_mutex_lock(&accounts); STAY(); }

FN void *transfer(void *unused)
{
	prctl(PR_SET_NAME, "transfer");
	pthread_mutex_lock(&accounts);
	pthread_barrier_wait(&barrier);
	write_journal();
	return unused;
}

FN void *audit(void *unused)
{
	prctl(PR_SET_NAME, "audit");
	pthread_mutex_lock(&journal);
	pthread_barrier_wait(&barrier);
	read_accounts();
	return unused;
}

FN void idle(void) { for (;;) pause(); }
FN void spin(void) { for (;;) sink++; }
FN void descend(int depth) { volatile char room[200]; room[0] = 1; depth ? descend(depth - 1) : idle(); sink += room[0]; }
FN void *worker(void *unused) { pthread_barrier_wait(&barrier); descend(8); return unused; }
FN void *spinner(void *unused) { pthread_barrier_wait(&barrier); spin(); return unused; }
FN void *survivor(void *unused) { say("ready"); idle(); return unused; }

/* Prints a line whenever the wait is interrupted. The array makes its frame need the frame pointer. */
FN void event_loop(int size)
{
	struct epoll_event events[size];
	for (int poller = epoll_create1(0);;)
		if (epoll_wait(poller, events, size, -1) < 0 && errno == EINTR)
			say("EINTR");
}

FN void plain_event_loop(void)
{
	struct epoll_event event;
	for (int poller = epoll_create1(0);;)
		if (epoll_wait(poller, &event, 1, -1) < 0 && errno == EINTR)
			say("EINTR");
}

/* Prints what nanosleep returned, and after how many milliseconds. */
FN void nap(int size)
{
	volatile char room[size];
	struct timespec length = { 1, 0 }, before, after;
	room[0] = 0;
	clock_gettime(CLOCK_MONOTONIC, &before);
	int result = nanosleep(&length, 0) + room[0];
	clock_gettime(CLOCK_MONOTONIC, &after);
	printf("%d %ld\n", result, (long)((after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000));
}

/* The parent of a vfork waits in state D. musl's vfork is a plain fork on some architectures. */
FN void launch(void)
{
	if (syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0) == 0) {
		syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
		syscall(SYS_write, 1, "ready\n", 6);
		for (;;)
			syscall(SYS_ppoll, 0, 0, 0, 0, 0);
	}
	STAY();
}

FN void stuck_handler(int signal) { (void)signal; say("ready"); idle(); STAY(); }

FN void interrupted(void)
{
	stack_t other = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	sigaltstack(&other, 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = stuck_handler, .sa_flags = SA_ONSTACK }, 0);
	raise(SIGUSR1);
	STAY();
}

static volatile sig_atomic_t received;
static void count(int signal) { (void)signal; received++; }
static void finish(int signal) { (void)signal; sink = 1; }

/* Signals itself without pause until SIGTERM, and prints how many signals went missing or came twice. */
FN void count_signals(void)
{
	int sent = 0;
	signal(SIGUSR1, count);
	signal(SIGTERM, finish);
	say("ready");
	for (; !sink; sent++)
		kill(getpid(), SIGUSR1);
	printf("%d\n", sent - received);
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];
	int number = argc > 2 ? atoi(argv[2]) : 2;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	pthread_barrier_init(&barrier, 0, number + 1);
#define SCENE(name) if (!strcmp(scene, name))
	SCENE("deadlock") { start(transfer); start(audit); pthread_barrier_wait(&barrier); }
	SCENE("workers") { while (number--) start(worker); pthread_barrier_wait(&barrier); }
	SCENE("spinners") { while (number--) start(spinner); pthread_barrier_wait(&barrier); }
	SCENE("leaderless") { start(survivor); pthread_exit(0); }
	SCENE("undumpable") prctl(PR_SET_DUMPABLE, 0);
	SCENE("vfork") launch();
	SCENE("handler") interrupted();
	SCENE("signals") { count_signals(); return 0; }
	say("ready");
	SCENE("deep") descend(number);
	SCENE("epoll") plain_event_loop();
	SCENE("epoll-array") event_loop(number);
	SCENE("nap") { nap(number); return 0; }
	idle();
}
