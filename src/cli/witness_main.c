/* The other end of witness.h. It starts with every signal blocked. */
#include <signal.h>
#include <unistd.h>

int main(void)
{
    for (int number = 0; read(STDIN_FILENO, &number, sizeof number) == sizeof number;) {
        sigset_t one;
        siginfo_t info;
        (void)sigemptyset(&one);
        (void)sigaddset(&one, number);
        pid_t sender = sigtimedwait(&one, &info, &(struct timespec){0}) == number ? info.si_pid : -1;
        if (write(STDIN_FILENO, &sender, sizeof sender) < 0)
            return 1;
    }
    return 0;
}
