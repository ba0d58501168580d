#include "preload/locks.h"

pthread_mutex_t locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};
_Thread_local volatile unsigned locks_held;

pthread_mutex_t *lock_acquire_soon(enum lock lock)
{
    enum { SECONDS = 2 };
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += SECONDS;
    locks_held++;
    if (pthread_mutex_timedlock(&locks[lock], &deadline) == 0)
        return &locks[lock];
    locks_held--;
    return NULL;
}

void locks_acquire_all(void)
{
    locks_held++;
    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_lock(&locks[i]);
}

void locks_release_all(void)
{
    for (int i = LOCK_COUNT; i-- > 0;)
        pthread_mutex_unlock(&locks[i]);
    locks_held--;
}
