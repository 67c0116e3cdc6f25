/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Runs in place of a perf event's sample: walks the user stack by the agent's tables, and writes a
 * struct unwind_sample. Where a table is missing, it sends the rest of the stack for the agent to
 * walk.
 */
#include "common/elf/unwind_x86_64.h"
#include "agent/bpf/kernel_types.h"
#include "common/capture/unwind_shared.h"

#include <linux/bpf_perf_event.h>
#include <linux/perf_event.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    MAX_KERNEL_FRAMES = 127,
    CHAIN_SLOTS = 1024, /* A power of two above the frames of both kinds, with their markers. */
    MAX_STACK_BYTES = 60 << 10,
    PAGE_BYTES = 4096,
    RECENT_BITS = 10,
    WINDOW_BYTES = 2048,
    SAVED_BYTES = 56,
    SAMPLE_BYTES = 65000, /* A record's size has 16 bits. */
    MAX_PID_LEVELS = 32,
    SKIPPED_CGROUPS = 2048,
    USER_CS_64 = 0x33,
};

struct window {
    __u64 address, size;
    __u8 bytes[WINDOW_BYTES + sizeof(__u64)];
};

/* Callers recur from one sample to the next. This saves their two searches and twenty cache misses.
 */
struct recent_rule {
    __u64 pc;
    __u32 version;
    struct unwind_rule rule;
};

struct scratch {
    struct recent_rule recent[1 << RECENT_BITS];
    struct window window;
    struct pt_regs registers;
    struct unwind_state state;
    __u64 first_user_frame;
    struct unwind_sample sample;
    union {
        __u64 chain[CHAIN_SLOTS];
        __u8 bytes[SAMPLE_BYTES + PAGE_BYTES];
    };
};

const volatile struct unwind_settings settings = { .max_stack_bytes = MAX_STACK_BYTES };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct unwind_tables));
} tables SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, UNWIND_PROCESSES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct unwind_process));
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, SKIPPED_CGROUPS);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(__u8));
} skipped SEC(".maps");

/* By CPU, as a per-CPU map's values cannot be this large. The agent sets the count. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

struct walk {
    struct scratch *scratch;
    const struct unwind_tables *tables;
    const struct unwind_process *process;
    __u32 version;
};

/* A frame's saved registers lie just under its return address, which is read first. */
static __attribute__((noinline)) int move_window(struct window *window, __u64 address)
{
    const __u64 in_page = address % PAGE_BYTES,
                below = in_page < SAVED_BYTES ? in_page : SAVED_BYTES;
    __u64 size = PAGE_BYTES - in_page + below;
    size = size > WINDOW_BYTES || size < below + sizeof(__u64) ? WINDOW_BYTES : size;
    __asm__("" : "+r"(size));
    window->address = address - below;
    window->size = 0;
    if (size > WINDOW_BYTES ||
        bpf_probe_read_user(window->bytes, size, (const void *)window->address) != 0)
        return 0;
    window->size = size;
    return 1;
}

/* A read of user memory costs far more than its bytes, so one serves several frames. */
UNWIND_INLINE int unwind_read(const void *memory, __u64 address, __u64 *value)
{
    struct window *window = (struct window *)memory;
    const __u64 offset = address - window->address;
    if ((offset >= window->size || window->size - offset < sizeof(*value)) &&
        !move_window(window, address))
        return 0;
    *value = *(const __u64 *)&window->bytes[(address - window->address) & (WINDOW_BYTES - 1)];
    return 1;
}

UNWIND_INLINE void append(struct scratch *scratch, __u64 address)
{
    scratch->chain[scratch->sample.chain_length++ & (CHAIN_SLOTS - 1)] = address;
}

/* The mapping that may hold the address. As in unwind_tables_find(), the search has no branch. */
UNWIND_INLINE const struct unwind_mapping *find_mapping(const struct unwind_process *process,
                                                        __u64 address)
{
    __u64 index = 0;
    for (__u64 half = UNWIND_MAPPINGS / 2; half > 0; half /= 2) {
        /* An unused mapping's start, less one, is beyond every address. */
        const __u64 before =
            (process->mappings[(index + half) & (UNWIND_MAPPINGS - 1)].start - 1) << 1 >> 1;
        __s64 lead = (__s64)(before - address);
        __asm__("" : "+r"(lead));
        index += half & (__u64)(lead >> 63);
    }
    __asm__("" : "+r"(index));
    return &process->mappings[index & (UNWIND_MAPPINGS - 1)];
}

UNWIND_INLINE int find_rule(const struct walk *walk, __u64 pc, struct unwind_rule *rule)
{
    const struct unwind_mapping *mapping = find_mapping(walk->process, pc);
    if (pc < mapping->start || pc >= mapping->end)
        return 0;
    if (mapping->file == UNWIND_NO_FILE) {
        *rule = (struct unwind_rule){ .kind = UNWIND_JIT };
        return 1;
    }
    const int number = unwind_tables_find(walk->tables, mapping->file, pc - mapping->origin);
    if (number >= 0)
        *rule = walk->tables->rules[number];
    return number >= 0;
}

/* Whether rbp leads to a return address. Assembly may use it for anything. */
UNWIND_INLINE int has_frame_pointer(const struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    const __u64 frame = scratch->state.registers[X86_BP];
    __u64 pc;
    if (frame < scratch->state.registers[X86_SP] || !unwind_read(&scratch->window, frame + 8, &pc))
        return 0;
    const struct unwind_mapping *mapping = find_mapping(walk->process, pc);
    return pc >= mapping->start && pc < mapping->end;
}

UNWIND_INLINE enum unwind_result leave_frame(const struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    const __u64 pc = unwind_lookup_pc(&scratch->state);
    struct recent_rule *recent =
        &scratch->recent[(pc + walk->version) * 0x9e3779b97f4a7c15ULL >> (64 - RECENT_BITS)];
    if (recent->pc != pc || recent->version != walk->version) {
        if (!find_rule(walk, pc, &recent->rule))
            return UNWIND_NO_TABLE;
        recent->pc = pc;
        recent->version = walk->version;
    }
    if (recent->rule.kind == UNWIND_NO_INFO && !scratch->state.is_return &&
        !has_frame_pointer(walk))
        return UNWIND_NO_TABLE; /* The agent searches the stack for the caller. */
    return unwind_step(&scratch->state, &scratch->window, &recent->rule);
}

static long visit_frame(__u32 index __attribute__((unused)), const struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    const enum unwind_result result = leave_frame(walk);
    scratch->sample.result = result;
    if (result != UNWIND_MORE)
        return 1;
    if (!scratch->state.is_return) /* A marker says that what follows is no return address. */
        append(scratch, PERF_CONTEXT_USER);
    append(scratch, scratch->state.pc);
    return scratch->sample.chain_length >= scratch->first_user_frame + UNWIND_MAX_FRAMES;
}

UNWIND_INLINE void start_state(struct unwind_state *state, const struct pt_regs *from)
{
    *state = (struct unwind_state){
        .pc = from->rip,
        .registers = { from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi, from->rbp,
                       from->rsp, from->r8, from->r9, from->r10, from->r11, from->r12, from->r13,
                       from->r14, from->r15 },
        .known = UNWIND_ALL_KNOWN,
    };
}

static long copy_page(__u32 index, const struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    const __u64 bottom = scratch->state.registers[X86_SP];
    const __u64 copied = index ? (__u64)index * PAGE_BYTES - bottom % PAGE_BYTES : 0;
    __u64 size = PAGE_BYTES - (bottom + copied) % PAGE_BYTES;
    __u64 at = 8ULL * scratch->sample.chain_length + sizeof(scratch->state) + copied;
    __asm__("" : "+r"(size), "+r"(at));
    if (copied + size > settings.max_stack_bytes || size > PAGE_BYTES || at > SAMPLE_BYTES ||
        sizeof(scratch->sample) + at + size > SAMPLE_BYTES)
        return 1;
    if (bpf_probe_read_user(&scratch->bytes[at], size, (const void *)(bottom + copied)) == 0)
        scratch->sample.stack_bytes = copied + size;
    return 0;
}

/* Up to the last page that is there. Those of a large frame may be untouched, and come as zeros. */
UNWIND_INLINE void append_stack(struct walk *walk, const struct mm_struct *mm)
{
    struct scratch *scratch = walk->scratch;
    bpf_probe_read_kernel(&scratch->chain[scratch->sample.chain_length & (CHAIN_SLOTS - 1)],
                          sizeof(scratch->state), &scratch->state);
    /* Above the main thread's first frame there are only arguments and the environment. */
    const __u64 to_top =
        mm->start_stack / PAGE_BYTES - scratch->state.registers[X86_SP] / PAGE_BYTES;
    const __u64 pages =
        to_top < MAX_STACK_BYTES / PAGE_BYTES ? to_top : MAX_STACK_BYTES / PAGE_BYTES;
    bpf_loop(pages + 1, copy_page, walk, 0);
}

/* The pid by which the agent knows the process. Not inlined, so that it is verified only once. */
__noinline __u32 visible_pid(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (settings.pid_namespace == UNWIND_FIRST_PID_NAMESPACE)
        return task->tgid;
    const struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
    const __u32 last_level = BPF_CORE_READ(pid, level);
    for (__u64 level = 1; level <= last_level && level <= MAX_PID_LEVELS; level++) {
        const struct upid *id = (const void *)(numbers + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}

UNWIND_INLINE void walk_user_stack(struct scratch *scratch)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct mm_struct *mm = task->mm;
    /* A kernel thread has no user stack, nor has a process in the midst of an exit or an exec. */
    scratch->sample.result = UNWIND_COMPLETE;
    if (!mm || (task->flags & (PF_KTHREAD | PF_IO_WORKER)) || mm->start_code == 0)
        return;

    scratch->sample.result = UNWIND_TRUNCATED;
    if (bpf_probe_read_kernel(&scratch->registers, sizeof(scratch->registers),
                              (const void *)bpf_task_pt_regs(task)) != 0)
        return;
    start_state(&scratch->state, &scratch->registers);
    scratch->window.size = 0;
    append(scratch, PERF_CONTEXT_USER);
    scratch->first_user_frame = scratch->sample.chain_length;
    append(scratch, scratch->state.pc);

    const __u32 zero = 0, pid = visible_pid();
    struct walk walk = { scratch, bpf_map_lookup_elem(&tables, &zero), NULL, 0 };
    if (!walk.tables || (__u16)scratch->registers.cs != USER_CS_64)
        return;
    scratch->sample.stamp = task->group_leader->start_time + task->self_exec_id;
    scratch->sample.result = UNWIND_NO_TABLE;
    walk.process = bpf_map_lookup_elem(&processes, &pid);
    if (walk.process && walk.process->stamp == scratch->sample.stamp) {
        walk.version = walk.process->version;
        bpf_loop(UNWIND_MAX_FRAMES, visit_frame, &walk, 0);
    }
    if (scratch->sample.result == UNWIND_NO_TABLE)
        append_stack(&walk, mm);
}

/* For a walk that leaves the copy, as Go's do. Returns how many bytes it wrote. */
UNWIND_INLINE __u64 append_frame_pointer_chain(struct bpf_perf_event_data *event,
                                               struct scratch *scratch, __u64 at)
{
    __asm__("" : "+r"(at));
    if (at > SAMPLE_BYTES - sizeof(scratch->sample) - 8 * MAX_KERNEL_FRAMES)
        return 0;
    const long size =
        bpf_get_stack(event, &scratch->bytes[at], 8 * MAX_KERNEL_FRAMES, BPF_F_USER_STACK);
    return size > 0 ? size : 0;
}

SEC("perf_event")
int take_sample(struct bpf_perf_event_data *event)
{
    const __u32 cpu = bpf_get_smp_processor_id();
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &cpu);
    if (!scratch)
        return 0;
    scratch->sample = (struct unwind_sample){ .period = event->sample_period,
                                              .data_address = event->addr,
                                              .cgroup_id = bpf_get_current_cgroup_id() };
    if (bpf_map_lookup_elem(&skipped, &scratch->sample.cgroup_id)) {
        scratch->sample.result = UNWIND_TRUNCATED;
        scratch->sample.is_skipped = 1;
        /* Written all the same, so that its cost is counted. */
        bpf_perf_event_output(event, &outputs, BPF_F_CURRENT_CPU, &scratch->sample,
                              sizeof(scratch->sample));
        return 0;
    }

    scratch->chain[0] = PERF_CONTEXT_KERNEL;
    const long kernel_bytes =
        event->regs.cs & 3 ? 0 : bpf_get_stack(event, &scratch->chain[1], 8 * MAX_KERNEL_FRAMES, 0);
    scratch->sample.chain_length = kernel_bytes > 0 ? 1 + (__u64)kernel_bytes / 8 : 0;
    walk_user_stack(scratch);

    __u64 size = sizeof(scratch->sample) + 8ULL * scratch->sample.chain_length;
    if (scratch->sample.result == UNWIND_NO_TABLE) {
        size += sizeof(scratch->state) + scratch->sample.stack_bytes;
        size += append_frame_pointer_chain(event, scratch, size - sizeof(scratch->sample));
    }
    __asm__("" : "+r"(size));
    if (size <= SAMPLE_BYTES)
        bpf_perf_event_output(event, &outputs, BPF_F_CURRENT_CPU, &scratch->sample, size);
    return 0; /* The kernel writes no sample of its own. */
}
