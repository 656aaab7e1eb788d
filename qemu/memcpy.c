/*
 * Takes the place of musl's memcpy on riscv, mips and powerpc, where that is plain C and moves four bytes at a time.
 * Code that is built for size calls memcpy to move every small structure, so those calls must be short.
 */
#include <stddef.h>
#include <stdint.h>

typedef unsigned long __attribute__((may_alias)) word;

void *memcpy(void *restrict target, const void *restrict source, size_t length)
{
    char *to = target, *end = to + length;
    const char *from = source;
    if (((uintptr_t)to | (uintptr_t)from) % sizeof(word) == 0) {
        for (char *last = to + length / (4 * sizeof(word)) * (4 * sizeof(word)); to != last;) {
            ((word *)to)[0] = ((const word *)from)[0];
            ((word *)to)[1] = ((const word *)from)[1];
            ((word *)to)[2] = ((const word *)from)[2];
            ((word *)to)[3] = ((const word *)from)[3];
            to += 4 * sizeof(word), from += 4 * sizeof(word);
        }
        for (; (size_t)(end - to) >= sizeof(word); to += sizeof(word), from += sizeof(word))
            *(word *)to = *(const word *)from;
    } else if (((uintptr_t)to | (uintptr_t)from) % 4 == 0) {
        for (; end - to >= 4; to += 4, from += 4)
            __builtin_memcpy(__builtin_assume_aligned(to, 4), __builtin_assume_aligned(from, 4), 4);
    }
    while (to != end)
        *to++ = *from++;
    return target;
}
