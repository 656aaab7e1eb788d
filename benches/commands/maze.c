/*
 * A small program with many distinct stacks: eight levels of eight functions, each of which calls
 * one of three on the next level, or does some work, as a random number decides. It runs until killed.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

static volatile unsigned sink;
static unsigned state = 1;

static inline unsigned choose(unsigned count)
{
    state = state * 1664525 + 1013904223;
    return (state >> 16) % count;
}

static inline void work(unsigned steps)
{
    while (steps--)
        sink = sink * 33 + steps;
}

FUNCTION int compare(const void *left, const void *right) { return memcmp(left, right, sizeof(unsigned)); }

FUNCTION void sort_in_libc(void)
{
    unsigned numbers[16];
    for (int i = 0; i < 16; i++)
        numbers[i] = choose(1000);
    qsort(numbers, 16, sizeof *numbers, compare);
    sink += numbers[0];
}

FUNCTION void leaf(void) { work(200); }
FUNCTION void enter_kernel(void) { sink += getppid(); }

/* The work after the call rules out a tail call. */
#define ROOM(name, first, second, third) \
    FUNCTION void name(void)             \
    {                                    \
        switch (choose(4)) {             \
        case 0: first(); break;          \
        case 1: second(); break;         \
        case 2: third(); break;          \
        default: work(60);               \
        }                                \
        work(8);                         \
    }

#define LEVEL(this, next)                     \
    ROOM(this##0, next##1, next##2, next##5) \
    ROOM(this##1, next##2, next##3, next##6) \
    ROOM(this##2, next##3, next##4, next##7) \
    ROOM(this##3, next##4, next##5, next##0) \
    ROOM(this##4, next##5, next##6, next##1) \
    ROOM(this##5, next##6, next##7, next##2) \
    ROOM(this##6, next##7, next##0, next##3) \
    ROOM(this##7, next##0, next##1, leaf)

#define exit0 leaf
#define exit1 leaf
#define exit2 sort_in_libc
#define exit3 leaf
#define exit4 enter_kernel
#define exit5 leaf
#define exit6 leaf
#define exit7 sort_in_libc

LEVEL(room_i, exit)
LEVEL(room_h, room_i)
LEVEL(room_g, room_h)
LEVEL(room_f, room_g)
LEVEL(room_e, room_f)
LEVEL(room_d, room_e)
LEVEL(room_c, room_d)
LEVEL(room_b, room_c)
ROOM(entrance, room_b0, room_b3, room_b6)

int main(void)
{
    state += fork() == 0;
    for (;;)
        entrance();
}
