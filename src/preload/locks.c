#include "preload/locks.h"

pthread_mutex_t locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};
_Thread_local volatile unsigned locks_held;

void locks_acquire_all(void)
{
    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_lock(&locks[i]);
}

void locks_release_all(void)
{
    for (int i = LOCK_COUNT; i-- > 0;)
        pthread_mutex_unlock(&locks[i]);
}
