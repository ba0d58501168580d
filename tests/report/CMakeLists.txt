add_library(report_harness STATIC harness.c samples.c)
target_link_libraries(report_harness PUBLIC gmc_report ${CMOCKA_LIBRARY})
target_compile_definitions(report_harness PUBLIC TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

foreach(part text grouping suppressions files)
    unit_test(report_${part} SOURCES test_${part}.c LIBRARIES report_harness)
endforeach()

add_executable(write_samples write_samples.c)
target_link_libraries(write_samples PRIVATE report_harness)
set(consumers Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_consumers.py $<TARGET_FILE:write_samples>
              ${CMAKE_CTEST_COMMAND})
add_test(NAME report_consumers COMMAND ${consumers} Formats)
add_test(NAME report_schema COMMAND ${consumers} Schema)
set_tests_properties(report_schema PROPERTIES SKIP_RETURN_CODE 77)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
fuzz_target(saved_run SOURCES fuzz_saved_run.c LIBRARIES gmc_report SEEDS ${here}/saved_run_v1.json RUNS 2000)
fuzz_target(suppressions SOURCES fuzz_suppressions.c samples.c LIBRARIES gmc_report
            SEEDS ${here}/seed_rules.txt ${here}/seed_rules.xml)
