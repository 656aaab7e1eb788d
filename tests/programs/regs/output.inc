/*
 * What each of these programs writes to stdout. It gives register n the value VALUE(n), calls
 * fpwalk_regs_load, and then, changing only the argument, calls it again: the second dump shows what the
 * first call disturbed. Last come the addresses that the test can't know by itself.
 */
#define SLOTS 38
#define DUMP_BYTES (8 * SLOTS)
#define OUTPUT_BYTES (2 * DUMP_BYTES + 4 * 8)
#define VALUE32(n) (0x81020400 + 0x01010110 * (n))
#define VALUE64(n) (0x8172635445362700 + 0x0101010101010110 * (n))

	.macro output pointer
	.data
	.p2align 4
dumps:	.fill 2 * DUMP_BYTES, 1, 0xaa
	\pointer dumps, first_return, second_return, stack_top
	.fill 256, 1, 0
stack_top:
	.endm
