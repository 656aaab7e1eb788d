/*
 * fpwalk: walks call stacks by their frame records and machine code.
 * Link with `pkg-config --cflags --libs fpwalk`. docs/embedding.md has examples.
 *
 * No function here allocates memory, and all are safe in a signal handler and from several threads.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef FPWALK_H
#define FPWALK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most stack that any function here needs, and the most that the two backtraces need. */
#define FPWALK_STACK_BYTES (128 * 1024)
#define FPWALK_BACKTRACE_STACK_BYTES (16 * 1024)
/* The registers in a struct fpwalk_thread: enough for every target but powerpc. */
#define FPWALK_REGISTERS 33
/* The most registers of any target. */
#define FPWALK_MAX_REGISTERS 64
/* Further stack regions are ignored. */
#define FPWALK_MAX_STACKS 16

struct fpwalk_frame {
	/* The pc of an interrupted frame, or else a return address, without signature and Thumb bits. */
	uint64_t address;
	/* An address inside the frame's current instruction, at which to look up its name or line. */
	uint64_t lookup_address;
	/* How the frame was found, such as "frame-record", "code" or "signal". */
	char origin[24];
};

struct fpwalk_result {
	/* How many frames were stored, innermost first. */
	size_t count;
	/* Whether they reach the thread's root. */
	bool complete;
	/* Why the stack ends, such as "root" or "misaligned"; "too-deep" if the frames didn't fit. */
	char stop[31];
};

/* Bytes of the target's memory, and the address at which the target sees them. */
struct fpwalk_region {
	uint64_t address;
	const void *bytes;
	size_t size;
};

struct fpwalk_function {
	/* As its symbol gives them, with the Thumb bit. */
	uint64_t start, size;
	/* Whether threads start in it. A walk that gets there is complete. */
	bool is_root;
};

struct fpwalk_program {
	/* From the ELF header: e_machine, e_flags, and the class and byte order. */
	uint16_t machine;
	uint32_t flags;
	bool is_64_bit, is_big_endian;
	/* Optional: the -march string. Only riscv's Zcmp needs it, as in "rv32imac_zcmp". */
	const char *extensions;
	/* The executable segments. With bytes NULL, a segment's frame records are followed unchecked. */
	const struct fpwalk_region *code;
	size_t code_count;
	/* Optional, and sorted by start. */
	const struct fpwalk_function *functions;
	size_t function_count;
};

struct fpwalk_thread {
	/* By perf's numbers. Bit n of known_registers says that registers[n] is set. */
	uint64_t registers[FPWALK_REGISTERS];
	uint64_t known_registers;
	/* The bytes from the thread's sp upward. */
	struct fpwalk_region stack;
};

struct fpwalk_wide_thread {
	uint64_t registers[FPWALK_MAX_REGISTERS];
	uint64_t known_registers;
	/* The memory that holds its frames, such as a sigaltstack and the stack that the signal interrupted. */
	const struct fpwalk_region *stacks;
	size_t stack_count;
};

/* Walks a thread of any target, and reads only the memory given. */
struct fpwalk_result fpwalk_walk(const struct fpwalk_program *program, const struct fpwalk_thread *thread,
				 struct fpwalk_frame *frames, size_t capacity);

/* The same for a thread with more registers, or with several stack regions. */
struct fpwalk_result fpwalk_walk_stacks(const struct fpwalk_program *program, const struct fpwalk_wide_thread *thread,
					struct fpwalk_frame *frames, size_t capacity);

/*
 * The rest is for the process itself, on Linux. The backtraces remember the code that they have read.
 * They read /proc/self/maps and may change errno, and no thread may unmap code while they run.
 */

/* Walks the calling thread. The first frame is the caller's. */
struct fpwalk_result fpwalk_backtrace(struct fpwalk_frame *frames, size_t capacity);

/* Walks from a ucontext_t, such as the third argument of an SA_SIGINFO handler. */
struct fpwalk_result fpwalk_backtrace_context(const void *context, struct fpwalk_frame *frames, size_t capacity);

/*
 * Stores the caller's registers by perf's numbers, and changes none. Slots past the target's last stay as they are.
 * Give it FPWALK_MAX_REGISTERS slots on powerpc, and at least FPWALK_REGISTERS elsewhere.
 */
void fpwalk_regs_load(uint64_t *registers);

#ifdef __cplusplus
}
#endif

#endif
