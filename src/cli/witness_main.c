/* The other end of witness.h, on its standard input. It starts with every signal blocked. */
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/witness.h"

static void tell(struct witness_record record)
{
    if (write(STDIN_FILENO, &record, sizeof record) < 0)
        _exit(0);
}

int main(void)
{
    sigset_t all;
    (void)sigfillset(&all);
    struct pollfd slots[] = {{STDIN_FILENO, POLLIN, 0}, {signalfd(-1, &all, SFD_NONBLOCK), POLLIN, 0}};
    for (char byte = 0; poll(slots, 2, -1) > 0;) {
        if (slots[0].revents && read(STDIN_FILENO, &byte, 1) != 1)
            return 0;
        for (struct signalfd_siginfo info; read(slots[1].fd, &info, sizeof info) == sizeof info;)
            tell((struct witness_record){(int)info.ssi_signo, (pid_t)info.ssi_pid});
        if (slots[0].revents)
            tell((struct witness_record){0});
    }
    return 1;
}
