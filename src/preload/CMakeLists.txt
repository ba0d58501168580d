add_library(gmemcheck_preload SHARED
    allocations.c arguments.c audit.c bounds.c bundle.c call.c capture.c channel.c context.c copies.c core_dump.c
    driver.c errors.c findings.c frees.c functions.c graph_execs.c graph_nodes.c heap.c hooks.c index.c journal.c
    launch.c loads.c locks.c map.c mappings.c memfd.c modules.c nvml.c nvtx.c order.c padding.c pools.c python.c
    quarantine.c queries.c registry.c rewrite.c session.c stack_limit.c stacks.c stream_launches.c stream_quarantine.c
    teardown.c torch.c transfers.c unseen_pools.c variables.c verdicts.c waits.c)
target_include_directories(gmemcheck_preload SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gmemcheck_preload PRIVATE gmc_base gmc_image_extent gmc_slow_path Threads::Threads ${CMAKE_DL_LIBS})
# Stacks are unwound through the library's frames, and so are PyTorch's exceptions.
target_compile_options(gmemcheck_preload PRIVATE -fasynchronous-unwind-tables -ftls-model=initial-exec)
target_link_options(gmemcheck_preload PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:-z,now LINKER:-z,nodelete)
if(NOT CMAKE_C_FLAGS MATCHES -fsanitize) # clang leaves a sanitizer's runtime to the executable
    target_link_options(gmemcheck_preload PRIVATE LINKER:-z,defs)
endif()
set_target_properties(gmemcheck_preload PROPERTIES OUTPUT_NAME gmemcheck LIBRARY_OUTPUT_DIRECTORY ${GMEMCHECK_LIB_DIR})
