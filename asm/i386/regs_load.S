/*
 * void fpwalk_regs_load(uint64_t regs[16]) for i386.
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
	popl	8 * 0(%eax)
	.cfi_adjust_cfa_offset -4
	movl	%ebx, 8 * 1(%eax)
	movl	%ecx, 8 * 2(%eax)
	movl	%edx, 8 * 3(%eax)
	movl	%esi, 8 * 4(%eax)
	movl	%edi, 8 * 5(%eax)
	movl	%ebp, 8 * 6(%eax)
	leal	4(%esp), %ecx
	movl	%ecx, 8 * 7(%eax)
	movl	(%esp), %ecx
	movl	%ecx, 8 * 8(%eax)
	pushfl
	.cfi_adjust_cfa_offset 4
	popl	8 * 9(%eax)
	.cfi_adjust_cfa_offset -4
	movl	%cs, %ecx
	movl	%ecx, 8 * 10(%eax)
	movl	%ss, %ecx
	movl	%ecx, 8 * 11(%eax)
	movl	%ds, %ecx
	movl	%ecx, 8 * 12(%eax)
	movl	%es, %ecx
	movl	%ecx, 8 * 13(%eax)
	movl	%fs, %ecx
	movl	%ecx, 8 * 14(%eax)
	movl	%gs, %ecx
	movl	%ecx, 8 * 15(%eax)
	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	movl	$0, 8 * \n + 4(%eax)
	.endr
	movl	8 * 2(%eax), %ecx
	movl	8 * 0(%eax), %eax
	ret
	.cfi_endproc
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
