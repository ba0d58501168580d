add_compile_options(-Wall -Wextra $<$<BOOL:${GMEMCHECK_WERROR}>:-Werror>)
foreach(part base image sass instrument symbols report preload cli)
    add_subdirectory(${part})
endforeach()
