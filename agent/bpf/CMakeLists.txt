find_program(bpf_compiler clang REQUIRED)

# bpf_program(SYMBOL SOURCE): compiles an eBPF program, and embeds it in the agent as SYMBOL.
function(bpf_program symbol source)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.o)
    list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE system)
    add_custom_command(OUTPUT ${object}
        COMMAND ${bpf_compiler} -target bpf -O2 -g -Wall -Wextra -Werror
                -D__${CMAKE_SYSTEM_PROCESSOR}__ -I${PROJECT_SOURCE_DIR} ${system}
                -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -MD -MF ${object}.d
                -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
        DEPENDS ${source}
        DEPFILE ${object}.d)
    add_library(${symbol} OBJECT)
    fleetprof_embed(${symbol} ${symbol} ${object})
    target_link_libraries(fleetprof-agent PRIVATE ${symbol})
endfunction()

bpf_program(activity_program activity.bpf.c)
bpf_program(passes_program passes.bpf.c)
bpf_program(symbols_program symbols.bpf.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    bpf_program(unwind_program unwind_x86_64.bpf.c)
endif()
