/*
 * Takes the place of musl's pthread_setname_np, which Rust calls only for the calling thread.
 * musl's can also name other threads, and for that it links printf and floating-point arithmetic: 12 KiB.
 */
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

int pthread_setname_np(pthread_t thread, const char *name)
{
    if (thread != pthread_self())
        return ENOSYS;
    return prctl(PR_SET_NAME, name) ? errno : 0;
}
