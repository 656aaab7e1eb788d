/* crash SCENE [MIB]: dies in a known way, beside a second thread that waits. It first fills MIB of its heap. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FN __attribute__((noipa))
/* Keeps the call before it from being a tail call. */
#define STAY() __asm__ volatile("")

static const char secret[] = "hunter2-hunter2";
static int *volatile nowhere = (int *)0x10;
static void (*volatile callback)(void);
static char *volatile heap;
static volatile int is_waiting, is_endless = 1;

FN void wait_for_work(void) { is_waiting = 1; for (;;) pause(); }
FN void *bystander(void *unused) { wait_for_work(); return unused; }

FN void store_result(void) { *nowhere = 1; }
FN void notify(void) { callback(); STAY(); }
FN void give_up(void) { abort(); }
FN int recurse(int depth) { volatile char room[100]; room[0] = depth; return is_endless ? recurse(depth + 1) + room[0] : 0; }
FN void faulty_handler(int signal) { (void)signal; store_result(); STAY(); }
FN void aborting_handler(int signal) { (void)signal; give_up(); STAY(); }

static void handle(int signal, void (*handler)(int), int flags)
{
	stack_t other = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	sigaltstack(&other, 0);
	sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, 0);
}

FN void *serve(void *name)
{
	volatile char password[sizeof secret];
	const char *scene = name;
	for (unsigned i = 0; i < sizeof secret; i++)
		password[i] = secret[i];
#define SCENE(name) if (strstr(scene, name))
	SCENE("caught") handle(SIGSEGV, aborting_handler, SA_ONSTACK);
	SCENE("write") store_result();
	SCENE("null") notify();
	SCENE("abort") give_up();
	SCENE("overflow") recurse(0);
	SCENE("handler") {
		handle(SIGUSR1, faulty_handler, strstr(scene, "altstack") ? SA_ONSTACK : 0);
		raise(SIGUSR1);
	}
	return password[0] ? name : 0;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	size_t size = (size_t)(argc > 2 ? atoi(argv[2]) : 0) << 20;
	heap = malloc(size + sizeof secret);
	memset(heap, 1, size);
	strcpy(heap, secret);
	pthread_create(&thread, 0, bystander, 0);
	while (!is_waiting)
		usleep(1000);
	if (!strstr(argv[1], "thread"))
		return !serve(argv[1]);
	pthread_create(&thread, 0, serve, argv[1]);
	pthread_join(thread, 0);
	return 0;
}
