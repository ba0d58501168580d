/* Runtimes that hand out arrays from a pool of their own, in which one array cannot be told from the next. */
#pragma once

/* At exit: tells the user of the setting that turns each such pool off. */
void unseen_pools_mention(void);
