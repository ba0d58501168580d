add_library(gmc_instrument STATIC check.c fast.c function.c instrument.c layout.c loops.c origin.c plan.c scratch.c sink.c
            sites.c slow.c)
target_link_libraries(gmc_instrument PUBLIC gmc_image gmc_sass Threads::Threads)
