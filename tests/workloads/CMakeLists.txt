# The programs that tests profile. They are never sanitized, and keep a frame for every call.
add_compile_options(-O1 -fno-omit-frame-pointer -fno-optimize-sibling-calls)
add_link_options(LINKER:--build-id)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Static, so that it is all that a container's root needs.
add_executable(workload workload.c)
target_link_options(workload PRIVATE -static)

add_executable(workload-dynamic workload.c)

add_executable(branches branches.c)

add_executable(stalls stalls.c)

add_executable(relay relay.c)

add_executable(jit jit.c)
target_link_options(jit PRIVATE -static)

add_executable(bpf-filter bpf_filter.c)

# test_stacks.py builds these itself, in many ways. Here they only meet the warnings and the linter.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_library(chains OBJECT chains.c chains_library.c)
endif()

add_executable(reads reads.c)

# Position-independent, so that a symbol's value is its offset in the file.
add_executable(storms storms.c)
target_compile_options(storms PRIVATE -fPIE)
target_link_options(storms PRIVATE -pie)
