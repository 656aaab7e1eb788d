/*
 * Prints the stack of a crash, from a signal handler on a stack of its own.
 *
 *     cc -O2 -no-pie crash_handler.c $(pkg-config --cflags --libs fpwalk)
 *     ./a.out 2>&1 | grep -o '0x[0-9a-f]*' | addr2line -f -e a.out
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <fpwalk.h>

/* printf is not safe in a signal handler. */
static void print(const char *text)
{
	if (write(STDERR_FILENO, text, strlen(text)) < 0)
		_exit(EXIT_FAILURE);
}

static void print_address(uint64_t address)
{
	char text[] = "0x0000000000000000 ";
	for (char *digit = text + 17; address; address >>= 4)
		*digit-- = "0123456789abcdef"[address & 15];
	print(text);
}

static void on_crash(int number, siginfo_t *info, void *context)
{
	struct fpwalk_frame frames[64];
	struct fpwalk_result result = fpwalk_backtrace_context(context, frames, 64);
	for (size_t i = 0; i < result.count; i++) {
		print_address(frames[i].lookup_address);
		print(frames[i].origin);
		print("\n");
	}
	print("stop: ");
	print(result.stop);
	print("\n");
	(void)info;
	_exit(128 + number);
}

static void install_crash_handler(void)
{
	/* The kernel's signal frame and on_crash need room too. */
	static char room[FPWALK_BACKTRACE_STACK_BYTES + 32 * 1024];
	stack_t stack = { .ss_sp = room, .ss_size = sizeof room };
	struct sigaction action = { .sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND };
	sigaltstack(&stack, NULL);
	sigaction(SIGSEGV, &action, NULL);
}

static int *volatile nowhere;

__attribute__((noinline)) int read_setting(void) { return *nowhere; }

__attribute__((noinline)) int load_settings(void) { return read_setting() + 1; }

/* With an argument, the program overflows its stack instead. */
__attribute__((noinline)) int overflow(volatile int depth) { return depth < 0 ? 0 : overflow(depth + 1) + depth; }

int main(int argc, char **argv)
{
	install_crash_handler();
	(void)argv;
	return (argc > 1 ? overflow(0) : load_settings()) + 1;
}
