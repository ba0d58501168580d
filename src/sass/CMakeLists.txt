add_library(gmc_sass STATIC access.c arch.c assembler.c decode.c emit.c flow.c graph.c liveness.c pending.c)
target_link_libraries(gmc_sass PUBLIC gmc_base)
