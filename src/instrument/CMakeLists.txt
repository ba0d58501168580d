add_library(gmc_instrument STATIC check.c control.c direct.c emitter.c fast.c function.c instrument.c layout.c loops.c
            memo.c objects.c origin.c plan.c probe.c residues.c roots.c scratch.c sink.c sites.c slow.c)
target_link_libraries(gmc_instrument PUBLIC gmc_image gmc_sass gmc_symbols gmc_slow_path Threads::Threads)
