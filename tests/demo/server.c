/*
 * The program of docs/tasks.md: a toy server with one fault for each way to run it.
 *
 *   server [REQUESTS]    keeps the CPU busy
 *   server slow          waits for a backend and for a lock
 *   server hang          deadlocks
 *   server crash         follows a null pointer
 *
 * -DSLOW_LEAF, -DSLOW_CALLER and -DNEW_CALL each make a slower build.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each of these stays a call, and the compiler draws no conclusions about its result. */
#define FUNCTION __attribute__((noipa, optimize("no-optimize-sibling-calls")))

#ifdef SLOW_LEAF
enum { HASH_ROUNDS = 3000 };
#else
enum { HASH_ROUNDS = 300 };
#endif

static unsigned char request[1024];
static volatile unsigned table[256];
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER, log_lock = PTHREAD_MUTEX_INITIALIZER;

static inline unsigned mix(unsigned sum, unsigned byte)
{
    sum = (sum ^ byte) * 16777619;
    return sum ^ sum >> 15;
}

FUNCTION unsigned checksum(const unsigned char *bytes, int length)
{
    unsigned sum = 0;
    for (int i = 0; i < length; i++)
        sum = mix(sum, bytes[i]);
    return sum;
}

FUNCTION unsigned hash(unsigned key)
{
    for (int round = 0; round < HASH_ROUNDS; round++)
        key = key * 2654435761u + (key >> 7);
    return key;
}

FUNCTION unsigned parse_request(void)
{
    return checksum(request, sizeof request);
}

FUNCTION void store_result(unsigned key)
{
    table[hash(key) % 256] += key;
#ifdef SLOW_CALLER
    for (int i = 0; i < 8000; i++)
        table[i % 256] += table[(i + key) % 256] / 3;
#endif
}

FUNCTION void validate(void)
{
    for (int i = 0; i < 4; i++)
        table[i] += checksum(request, sizeof request);
}

FUNCTION void send_reply(void)
{
#ifdef NEW_CALL
    validate();
#endif
    table[0] = checksum(request, sizeof request / 4);
}

FUNCTION void handle_request(void)
{
    store_result(parse_request());
    send_reply();
}

FUNCTION void ask_backend(void)
{
    usleep(600 * 1000);
}

FUNCTION void write_log(void)
{
    pthread_mutex_lock(&log_lock);
    pthread_mutex_unlock(&log_lock);
}

FUNCTION void update_cache(void)
{
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
}

FUNCTION void *rotate_log(void *deadlocks)
{
    pthread_mutex_lock(&log_lock);
    usleep(deadlocks ? 200 * 1000 : 1000 * 1000);
    if (deadlocks)
        update_cache();
    pthread_mutex_unlock(&log_lock);
    return NULL;
}

FUNCTION void serve_slowly(int deadlocks)
{
    pthread_t rotator;
    pthread_mutex_lock(&cache_lock);
    pthread_create(&rotator, NULL, rotate_log, deadlocks ? &rotator : NULL);
    ask_backend();
    for (int i = 0; i < 5000; i++)
        handle_request();
    write_log();
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "200000";
    if (!strcmp(mode, "slow") || !strcmp(mode, "hang"))
        serve_slowly(!strcmp(mode, "hang"));
    if (!strcmp(mode, "crash"))
        table[0] = checksum(NULL, 16);
    for (long left = atol(mode); left > 0; left--)
        handle_request();
    return 0;
}
