#include "output.inc"
#if _MIPS_SIM == _ABIO32
#define WRITE 4004
#define EXIT 4001
#elif _MIPS_SIM == _ABIN32
#define WRITE 6001
#define EXIT 6058
#else
#define WRITE 5001
#define EXIT 5058
#endif
#if _MIPS_SIM == _ABI64
#define LA dla
#define ADDIU daddiu
	output .quad
#else
#define LA la
#define ADDIU addiu
	output .long
#endif
	.text
	.set	noreorder
	.set	noat
	.globl __start
__start:
	LA	$29, stack_top
	LA	$4, dumps
	.irp n, 1,2,3,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,30
#if _MIPS_SIM == _ABIO32
	li	$\n, VALUE32(\n)
#else
	dli	$\n, VALUE64(\n)
#endif
	.endr
	jal	fpwalk_regs_load
	nop
first_return:
	jal	fpwalk_regs_load
	ADDIU	$4, $4, DUMP_BYTES
second_return:
	li	$4, 1
	LA	$5, dumps
	li	$6, OUTPUT_BYTES
	li	$2, WRITE
	syscall
	li	$4, 0
	li	$2, EXIT
	syscall
