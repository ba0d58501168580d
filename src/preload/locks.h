/* The library's locks, in the order in which they may be taken. */
#pragma once

#include <pthread.h>

enum lock {
    LOCK_START,   /* connecting to the command */
    LOCK_SETUP,   /* preparing a context, or emptying the quarantine of streams */
    LOCK_STATE,   /* all bookkeeping; never held across a driver call that can wait for the GPU */
    LOCK_CAPTURE, /* the list of stream captures */
    LOCK_JOURNAL, /* appending to the journal */
    LOCK_CHANNEL, /* one exchange on the socket */
    LOCK_COUNT,
};

extern pthread_mutex_t locks[LOCK_COUNT];
extern _Thread_local volatile unsigned locks_held; /* by this thread, or waited for */

static inline pthread_mutex_t *lock_acquire(enum lock lock)
{
    locks_held++;
    pthread_mutex_lock(&locks[lock]);
    return &locks[lock];
}

static inline void lock_release_indirect(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
    locks_held--;
}

/* Holds a lock until the scope ends. */
#define HOLD(lock) \
    __attribute__((cleanup(lock_release_indirect), unused)) pthread_mutex_t *held_##lock = lock_acquire(lock)

/* For a signal handler, which may have interrupted what the lock's holder waits for. NULL if it gave up. */
pthread_mutex_t *lock_acquire_soon(enum lock lock);

/* For either side of a fork. */
void locks_acquire_all(void);
void locks_release_all(void);
