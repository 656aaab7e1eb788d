/*
 * Prints the calling thread's stack.
 *
 *     cc -O2 -no-pie backtrace.c $(pkg-config --cflags --libs fpwalk)
 */
#include <inttypes.h>
#include <stdio.h>

#include <fpwalk.h>

__attribute__((noinline)) size_t print_stack(void)
{
	struct fpwalk_frame frames[64];
	struct fpwalk_result result = fpwalk_backtrace(frames, 64);
	for (size_t i = 0; i < result.count; i++)
		printf("%#" PRIx64 " %s\n", frames[i].lookup_address, frames[i].origin);
	printf("stop: %s\n", result.stop);
	return result.count;
}

__attribute__((noinline)) int serve_request(void) { return print_stack() > 0; }

int main(void) { return !serve_request(); }
