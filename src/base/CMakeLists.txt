add_library(gmc_base STATIC error.c memory.c)
