# Each NAME_fuzz.c is one libFuzzer target. They link only in the build that tests/fuzz/run makes.
add_library(fuzz_support STATIC EXCLUDE_FROM_ALL fuzz.c)
target_link_libraries(fuzz_support PUBLIC fp_report)
fleetprof_embed(fuzz_support golden_recording ${PROJECT_SOURCE_DIR}/schema/golden/format-1.fprof)

file(GLOB targets CONFIGURE_DEPENDS *_fuzz.c)
foreach(source IN LISTS targets)
    cmake_path(GET source STEM name)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE fuzz_support)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer LINKER:-u,LLVMFuzzerInitialize)
endforeach()

# The agent's parsers come as single files, since its library would add a quarter to the build.
target_sources(options_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/agent/event_syntax.c)
target_link_options(perf_data_fuzz PRIVATE LINKER:--wrap=order_new,--wrap=kallsyms_load)
target_sources(spool_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/agent/spool.c)
target_link_libraries(schedule_fuzz PRIVATE fp_sweep)
