/* The C library at its edges. It prints how much stack a backtrace took, and aborts if a check fails. */
#include <assert.h>
#include <elf.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <fpwalk.h>

static unsigned char room[2 * FPWALK_STACK_BYTES];
static struct fpwalk_frame frames[64];
static struct fpwalk_result result;
static unsigned char *handler_sp;

static void on_signal(int number, siginfo_t *info, void *context)
{
	unsigned char here;
	handler_sp = &here;
	fpwalk_backtrace(frames, 64);
	result = fpwalk_backtrace_context(context, frames, 64);
	(void)number, (void)info;
}

static size_t stack_taken(void)
{
	stack_t stack = { .ss_sp = memset(room, 0xa5, sizeof room), .ss_size = sizeof room };
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	assert(result.count >= 3);
	unsigned char *lowest = room;
	while (*lowest == 0xa5)
		lowest++;
	return handler_sp - lowest;
}

static void *in_thread(void *unused)
{
	result = fpwalk_backtrace(frames, 64);
	return unused;
}

/* abort() never returns, so no return leads the way out of its frame. */
static void on_abort(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	_exit(!fpwalk_backtrace_context(context, frames, 64).complete);
}

int main(void)
{
	pthread_t other;
	pthread_create(&other, NULL, in_thread, NULL);
	pthread_join(other, NULL);
	/* in_thread, start_thread and clone. */
	assert(result.count == 3);

	size_t taken = stack_taken();
	printf("%zu\n", taken);
	assert(taken <= FPWALK_BACKTRACE_STACK_BYTES);

	frames[1].address = 1;
	result = fpwalk_backtrace(frames, 1);
	assert(result.count == 1 && !result.complete && !strcmp(result.stop, "too-deep") && frames[1].address == 1);
	assert(fpwalk_backtrace(NULL, 0).count == 0);

	struct fpwalk_program program = { .machine = EM_SPARC };
	struct fpwalk_thread thread = { 0 };
	assert(!strcmp(fpwalk_walk(&program, &thread, frames, 64).stop, "unknown-architecture"));
	program.machine = EM_MIPS;
	assert(!strcmp(fpwalk_walk(&program, &thread, frames, 64).stop, "unknown-register"));
	thread.known_registers = -1;
	result = fpwalk_walk(&program, &thread, frames, 64);
	assert(result.count == 1 && !strcmp(result.stop, "not-code"));

	/* `jal`, `nop`, and then `cm.push {ra}, -16`, `nop`, `cm.popret {ra}, 16`. */
	static const uint8_t text[] = { 0xef, 0, 0x80, 0, 0x13, 0, 0, 0, 0x42, 0xb8, 0x01, 0, 0x42, 0xbe };
	static const uint8_t stack[16] = { [12] = 0x04, 0x10 };
	struct fpwalk_region code = { 0x1000, text, sizeof text };
	program = (struct fpwalk_program){ .machine = EM_RISCV, .extensions = "rv32imac_zcmp", .code = &code, .code_count = 1 };
	thread = (struct fpwalk_thread){ { 0x100a, 0, 0x8000 }, 7, { 0x8000, stack, sizeof stack } };
	assert(fpwalk_walk(&program, &thread, frames, 64).count >= 2 && frames[1].address == 0x1004);

	/* The same stack in two pieces, of which the second holds the return address. */
	struct fpwalk_region pieces[] = { { 0x8008, stack + 8, 8 }, { 0x8000, stack, 8 } };
	struct fpwalk_wide_thread wide = { { 0x100a, 0, 0x8000 }, 7, pieces, 2 };
	frames[1].address = 0;
	assert(fpwalk_walk_stacks(&program, &wide, frames, 64).count >= 2 && frames[1].address == 0x1004);

	/* Every target has 16 registers at least. */
	memset(wide.registers, 0xff, sizeof wide.registers);
	fpwalk_regs_load(wide.registers);
	assert(wide.registers[13] != UINT64_MAX);

	fflush(stdout);
	sigaction(SIGABRT, &(struct sigaction){ .sa_sigaction = on_abort, .sa_flags = SA_SIGINFO }, NULL);
	abort();
}
