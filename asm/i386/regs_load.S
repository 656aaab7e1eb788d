/*
 * void fpwalk_regs_load(uint32_t regs[16]) for i386.
 *
 * The slots are ax bx cx dx si di bp sp ip flags cs ss ds es fs gs, where sp and ip are the
 * caller's after the return. No register or flag changes.
 */
	.pushsection .text.fpwalk_regs_load, "ax", @progbits
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, @function
	.p2align 4
fpwalk_regs_load:
	.cfi_startproc
	pushl	%eax
	.cfi_adjust_cfa_offset 4
	movl	8(%esp), %eax
	popl	4 * 0(%eax)
	.cfi_adjust_cfa_offset -4
	movl	%ebx, 4 * 1(%eax)
	movl	%ecx, 4 * 2(%eax)
	movl	%edx, 4 * 3(%eax)
	movl	%esi, 4 * 4(%eax)
	movl	%edi, 4 * 5(%eax)
	movl	%ebp, 4 * 6(%eax)
	leal	4(%esp), %ecx
	movl	%ecx, 4 * 7(%eax)
	movl	(%esp), %ecx
	movl	%ecx, 4 * 8(%eax)
	pushfl
	.cfi_adjust_cfa_offset 4
	popl	4 * 9(%eax)
	.cfi_adjust_cfa_offset -4
	movl	%cs, %ecx
	movl	%ecx, 4 * 10(%eax)
	movl	%ss, %ecx
	movl	%ecx, 4 * 11(%eax)
	movl	%ds, %ecx
	movl	%ecx, 4 * 12(%eax)
	movl	%es, %ecx
	movl	%ecx, 4 * 13(%eax)
	movl	%fs, %ecx
	movl	%ecx, 4 * 14(%eax)
	movl	%gs, %ecx
	movl	%ecx, 4 * 15(%eax)
	movl	4 * 2(%eax), %ecx
	movl	4 * 0(%eax), %eax
	ret
	.cfi_endproc
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
