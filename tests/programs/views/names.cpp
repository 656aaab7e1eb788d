// Functions whose names are alike, or too long to read. Each spins for a while.
#include <map>
#include <string>
#include <vector>

#define FUNCTION __attribute__((noipa))
#define SPIN(operation) for (long i = 0; i < 20000000; i++) sum = sum operation i

static volatile long sum;

#ifndef OTHER
FUNCTION void parse(int) { SPIN(+); }
FUNCTION void parse(const char *) { SPIN(-); }
FUNCTION void emit(int) { SPIN(^); }
#endif

namespace storage {
using Index = std::map<std::string, std::vector<std::string>>;
struct Order;
struct Stock;

template <class Key, class Value> struct Table {
    FUNCTION static void insert() { SPIN(|); }
    FUNCTION static void find() { SPIN(&); }
};
}

namespace {
struct Reader { __attribute__((always_inline)) void run() { SPIN(*); } };
struct Writer { __attribute__((always_inline)) void run() { SPIN(+ 2 *); } };
}

// Two `static` functions of one name: this file is compiled twice.
FUNCTION static void helper() { SPIN(+ 3 *); }
void call_other_helper();

#ifdef OTHER
void call_other_helper() { helper(); }
#else
int main()
{
    parse(1);
    parse("");
    emit(1);
    storage::Table<storage::Index, storage::Order>::insert();
    storage::Table<storage::Index, storage::Order>::find();
    storage::Table<storage::Index, storage::Stock>::find();
    Reader().run();
    Writer().run();
    helper();
    call_other_helper();
}
#endif
