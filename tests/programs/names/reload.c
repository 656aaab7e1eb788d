/* Runs the plugin at argv[1], has the shell command argv[2] replace it, and runs it again.
 * With -DWORK=name it is the plugin. */
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

#ifdef WORK
__attribute__((noinline)) void WORK(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

void run(void) { WORK(); }
#else
static void run_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "run"))();
    dlclose(plugin);
}

int main(int count, char **arguments) {
    run_plugin(arguments[1]);
    if (count > 2 && system(arguments[2]) == 0)
        run_plugin(arguments[1]);
    return 0;
}
#endif
