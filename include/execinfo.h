/*
 * glibc's backtrace functions, from fpwalk, for C libraries that have none. Link with -lfpwalk-execinfo.
 * They need neither frame pointers nor unwind tables. docs/backtrace.md has the limits.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef FPWALK_EXECINFO_H
#define FPWALK_EXECINFO_H

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Stores at most `size` return addresses, the one in the caller first, and returns how many.
 * It is async-signal-safe, keeps errno, and needs at most 16 KiB of stack.
 */
int backtrace(void **addresses, int size);

/* Describes each address as "file(function+0xoffset) [0xaddress]". Free the array, but not its strings. */
char **backtrace_symbols(void *const *addresses, int count);

/* Writes those lines to a file descriptor, without calling malloc. */
void backtrace_symbols_fd(void *const *addresses, int count, int descriptor);

#ifdef __cplusplus
}
#endif

#endif
