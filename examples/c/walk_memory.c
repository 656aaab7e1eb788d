/*
 * Walks a riscv64 thread from its registers, stack and code, as a debug probe or a dump would supply them.
 *
 *     cc walk_memory.c $(pkg-config --cflags --libs fpwalk)
 */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include <fpwalk.h>

static const uint8_t text[] = {
	0xef, 0x00, 0x80, 0x00, /* 1000 reset: jal  work        */
	0x6f, 0x00, 0x00, 0x00, /* 1004        j    .           */
	0x41, 0x11,             /* 1008 work:  addi sp, sp, -16 */
	0x06, 0xe4,             /* 100a        sd   ra, 8(sp)   */
	0xef, 0x00, 0xa0, 0x00, /* 100c        jal  leaf        */
	0xa2, 0x60,             /* 1010        ld   ra, 8(sp)   */
	0x41, 0x01,             /* 1012        addi sp, sp, 16  */
	0x82, 0x80,             /* 1014        ret              */
	0x82, 0x80,             /* 1016 leaf:  ret              */
};
static const uint8_t stack[16] = { [8] = 0x04, 0x10 };

int main(void)
{
	enum { PC, RA, SP };
	struct fpwalk_region code = { 0x1000, text, sizeof text };
	struct fpwalk_function reset = { .start = 0x1000, .size = 8, .is_root = true };
	struct fpwalk_program program = {
		.machine = EM_RISCV, .is_64_bit = true,
		.code = &code, .code_count = 1,
		.functions = &reset, .function_count = 1,
	};
	struct fpwalk_thread thread = {
		.registers = { [PC] = 0x1016, [RA] = 0x1010, [SP] = 0x8000 },
		.known_registers = 1 << PC | 1 << RA | 1 << SP,
		.stack = { 0x8000, stack, sizeof stack },
	};

	struct fpwalk_frame frames[8];
	struct fpwalk_result result = fpwalk_walk(&program, &thread, frames, 8);
	for (size_t i = 0; i < result.count; i++)
		printf("%#" PRIx64 " %s\n", frames[i].address, frames[i].origin);
	printf("stop: %s\n", result.stop);
	return !result.complete;
}
