find_package(PkgConfig REQUIRED)
pkg_check_modules(REPORT REQUIRED IMPORTED_TARGET json-c mxml libpcre2-8 libxxhash)

add_library(gmc_report STATIC
    advice.c baseline.c describe.c files.c identity.c json_build.c json_fields.c json_read.c json_write.c junit.c
    kinds.c line_rule.c output_wait.c page.c page_group.c prefix_index.c report.c results.c sarif.c source.c stacks.c
    suppressions.c text.c words.c xml_build.c xml_record.c xml_rule.c)
target_link_libraries(gmc_report PUBLIC gmc_base PRIVATE gmc_symbols PkgConfig::REPORT)
