/* Exit statuses of our own. They follow env(1) and timeout(1). */
#pragma once

enum {
    STATUS_NOT_CHECKED = 125, /* gmemcheck itself failed, or something ran unchecked */
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128, /* plus the signal that ended the program */
};
