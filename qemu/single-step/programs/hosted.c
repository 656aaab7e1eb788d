/* The part of shapes.c that needs a C library. With -DWHOLE it goes much deeper into it. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shapes.h"

void install_handlers(void)
{
	static struct sigaction plain = { .sa_handler = on_signal };
	static struct sigaction with_info = {
		.sa_sigaction = (void (*)(int, siginfo_t *, void *))on_signal_info,
		.sa_flags = SA_SIGINFO,
	};
	sigaction(SIGUSR1, &plain, NULL);
	sigaction(SIGUSR2, &with_info, NULL);
}

KEEP int compare(const void *left, const void *right) { return strcmp(left, right); }

#ifdef WHOLE
static jmp_buf escape;

KEEP void jump_back(void) { longjmp(escape, 1); }

KEEP void say_goodbye(void) { puts("goodbye"); }

KEEP int use_more_library(int seed)
{
	char *text = malloc(64);
	snprintf(text, 64, "%d %s %.2f", seed, "word", seed / 3.0);
	volatile int value = strtol(text, NULL, 10);
	free(text);
	atexit(say_goodbye);
	if (!setjmp(escape))
		jump_back();
	return value;
}
#endif

KEEP int use_library(int seed)
{
	static char words[][4] = { "fig", "ash", "elm" };
	/* Through a pointer, or the header's inline bsearch would be used. */
	void *(*volatile search)(const void *, const void *, size_t, size_t, __typeof__(compare) *) = bsearch;
	qsort(words, 3, sizeof *words, compare);
#ifdef WHOLE
	seed += use_more_library(seed);
#endif
	return seed + (search("fig", words, 3, sizeof *words, compare) != NULL);
}

void leave(void)
{
#ifdef WHOLE
	exit(0);
#else
	_exit(0);
#endif
}
