// Never run. Each volatile store is inlined into `outer` from a function that has no linkage name.
namespace {
struct Reader {
    __attribute__((always_inline)) void run(volatile int *cell) const { *cell = 1; }
};
struct Writer {
    __attribute__((always_inline)) void run(volatile int *cell) { *cell = 2; }
};
}

static inline __attribute__((always_inline)) void parse(volatile int *cell, unsigned long) { *cell = 3; }
static inline __attribute__((always_inline)) void parse(volatile int *cell, const Reader &) { *cell = 4; }

extern "C" void outer(volatile int *cell) {
    Reader().run(cell);
    Writer().run(cell);
    parse(cell, 0);
    parse(cell, Reader());
    [cell] { *cell = 5; }();
    [cell] { *cell = 6; }();
}
