#include "common/capture/unwinder.h"

#include "common/base/clock.h"
#include "common/base/cursor.h"
#include "common/capture/unwind_cache.h"
#include "common/elf/unwind_x86_64.h"

enum {
    MAX_KERNEL_CHAIN = 1024,
    MAX_SEARCHED_BYTES = 256,
    CALL_ALIGNMENT = 16,
    PERF_REGISTER_IP = 8,
    PERF_REGISTER_COUNT = 24,
};

/* perf's number for each of DWARF's. Files of x86-64 are read on any machine, so not from asm/. */
static const uint8_t perf_registers[X86_REGISTERS] = { 0,  3,  2,  1,  4,  5,  6,  7,
                                                       16, 17, 18, 19, 20, 21, 22, 23 };

struct unwinder {
    struct binaries *binaries;
    struct unwind_peer *peer;
    struct unwind_cache *cache; /* Made by the first walk. */
    uint64_t last_version;
    /* The list last read from the peer. It serves the samples that were taken before then. */
    struct unwind_process process;
    uint32_t pid;
    uint64_t read_ns;
    bool has_new_mappings;
    size_t chain_length;
    uint64_t chain[MAX_KERNEL_CHAIN + 2 * UNWIND_MAX_FRAMES + 2];
};

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    uint64_t size_bytes;
};

struct walk {
    struct unwind_state state;
    struct stack_copy stack;
    const struct maps *maps;
    uint32_t tid;
    bool tells_peer; /* The unwinder's list gains the mappings that are met. */
    const struct map *last_map;
    enum unwind_kind last_kind;
};

static inline int unwind_read(const void *memory, __u64 address, __u64 *value)
{
    const struct stack_copy *stack = memory;
    uint64_t offset = address - stack->address;
    if (offset >= stack->size_bytes || stack->size_bytes - offset < sizeof(*value))
        return false;
    memcpy(value, stack->bytes + offset, sizeof(*value));
    return true;
}

struct unwinder *unwinder_new(struct binaries *binaries)
{
    struct unwinder *unwinder = g_new0(struct unwinder, 1);
    unwinder->binaries = binaries;
    return unwinder;
}

void unwinder_set_peer(struct unwinder *unwinder, struct unwind_peer *peer)
{
    unwinder->peer = peer;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (unwinder)
        unwind_cache_free(unwinder->cache);
    g_free(unwinder);
}

uint64_t unwinder_register_mask(void)
{
    uint64_t mask = UINT64_C(1) << PERF_REGISTER_IP;
    for (size_t i = 0; i < X86_REGISTERS; i++)
        mask |= UINT64_C(1) << perf_registers[i];
    return mask;
}

static bool has_mapping(const struct unwind_process *process, const struct unwind_mapping *wanted)
{
    for (size_t i = 0; i < UNWIND_MAPPINGS && process->mappings[i].end; i++) {
        if (process->mappings[i].start == wanted->start)
            return memcmp(&process->mappings[i], wanted, sizeof(*wanted)) == 0;
    }
    return false;
}

/* Keeps the list in order, in place of what it overlaps. A full list starts again. */
static void add_mapping(struct unwind_process *process, const struct unwind_mapping *added)
{
    struct unwind_mapping *list = process->mappings;
    size_t count = 0, place = 0;
    for (size_t i = 0; i < UNWIND_MAPPINGS && list[i].end; i++) {
        if (list[i].end <= added->start || list[i].start >= added->end) {
            place += list[i].end <= added->start;
            list[count++] = list[i];
        }
    }
    if (count == UNWIND_MAPPINGS)
        count = place = 0;
    memmove(&list[place + 1], &list[place], (count - place) * sizeof(*list));
    list[place] = *added;
    memset(&list[count + 1], 0, (UNWIND_MAPPINGS - count - 1) * sizeof(*list));
}

static const struct unwind_rule *find_rule(struct unwinder *unwinder, const struct walk *walk,
                                           const struct map *map, uint64_t pc, uint64_t *file)
{
    struct binary *binary = map->binary;
    const uint64_t offset = pc - map->start + map->offset;
    const struct unwind_rule *rule =
        binary->content_key ? unwind_cache_find(unwinder->cache, binary->content_key, offset)
                            : NULL;
    *file = binary->content_key;
    if (rule)
        return rule;

    binaries_hold(unwinder->binaries, binary, walk->tid, map->start, map->end - map->start);
    struct elf_file *elf = binaries_symbols(unwinder->binaries, binary);
    /* Files that cannot be read share one key, under which nothing is known of any offset. */
    *file = elf ? binary->content_key : 1;
    if (!unwind_cache_find(unwinder->cache, *file, offset))
        unwind_cache_load(unwinder->cache, *file, offset, elf ? elf_file_frame_info(elf) : NULL);
    return unwind_cache_find(unwinder->cache, *file, offset);
}

static enum unwind_result leave_frame(struct unwinder *unwinder, struct walk *walk)
{
    const uint64_t pc = unwind_lookup_pc(&walk->state);
    const struct map *map = maps_find(walk->maps, pc);
    if (!map)
        return UNWIND_TRUNCATED;

    struct unwind_mapping mapping = { map->start, map->end, map->start - map->offset,
                                      UNWIND_NO_FILE };
    const struct unwind_rule *rule = &(const struct unwind_rule){ .kind = UNWIND_JIT };
    uint64_t file = UNWIND_NO_FILE;
    const bool is_other_map = walk->tells_peer && map != walk->last_map;
    walk->last_map = map;
    if (!map->binary->is_anonymous) {
        rule = find_rule(unwinder, walk, map, pc, &file);
    } else if (is_other_map) {
        /* A JIT compiler maps its code in many pieces, which would fill the list. */
        const struct map run = maps_anonymous_run(walk->maps, map);
        mapping = (struct unwind_mapping){ .start = run.start, .end = run.end };
    }
    mapping.file = file;
    if (is_other_map && !has_mapping(&unwinder->process, &mapping)) {
        add_mapping(&unwinder->process, &mapping);
        unwinder->has_new_mappings = true;
    }
    walk->last_kind = rule ? rule->kind : UNWIND_NO_INFO;
    return rule ? unwind_step(&walk->state, &walk->stack, rule) : UNWIND_TRUNCATED;
}

static enum unwind_result follow_rules(struct unwinder *unwinder, struct walk *walk, size_t frames)
{
    for (; frames < UNWIND_MAX_FRAMES; frames++) {
        enum unwind_result result = leave_frame(unwinder, walk);
        if (result != UNWIND_MORE)
            return result;
        if (!walk->state.is_return)
            unwinder->chain[unwinder->chain_length++] = PERF_CONTEXT_USER;
        unwinder->chain[unwinder->chain_length++] = walk->state.pc;
    }
    return UNWIND_TRUNCATED;
}

/* NULL outside files. */
static const struct unwind_rule *rule_at(struct unwinder *unwinder, const struct walk *walk,
                                         uint64_t pc)
{
    const struct map *map = maps_find(walk->maps, pc);
    uint64_t file;
    return map && !map->binary->is_anonymous ? find_rule(unwinder, walk, map, pc, &file) : NULL;
}

/* Walks on as if `slot` held the return address. Changes nothing unless that reaches a root. */
static bool try_caller(struct unwinder *unwinder, struct walk walk, size_t frames, uint64_t slot,
                       uint64_t pc, uint64_t frame_pointer)
{
    const size_t chain_length = unwinder->chain_length;
    walk.state = (struct unwind_state){
        .pc = pc,
        .registers = { [X86_SP] = slot + sizeof(pc), [X86_BP] = frame_pointer },
        .known = 1 << X86_SP | 1 << X86_BP,
        .is_return = true,
    };
    unwinder->chain[unwinder->chain_length++] = pc;
    if (follow_rules(unwinder, &walk, frames + 1) == UNWIND_COMPLETE &&
        walk.last_kind == UNWIND_END)
        return true;
    unwinder->chain_length = chain_length;
    return false;
}

/*
 * Assembly such as GMP's has no call frame information and no frame pointer, but pushes little.
 * Its return address is taken to be the first word that is placed as the ABI places one, and from
 * which the rules lead to a root. The caller's rbp is still in the register, or among the pushes.
 */
static bool search_for_caller(struct unwinder *unwinder, const struct walk *walk, size_t frames)
{
    const uint64_t bottom = walk->state.registers[X86_SP];
    __u64 pc, pushed;
    for (uint64_t slot = bottom | sizeof(pc);
         slot - bottom < MAX_SEARCHED_BYTES && unwind_read(&walk->stack, slot, &pc);
         slot += CALL_ALIGNMENT) {
        const struct unwind_rule *rule = rule_at(unwinder, walk, pc - 1);
        if (!rule || rule->kind != UNWIND_REGISTER ||
            (rule->base == X86_SP && rule->offset % CALL_ALIGNMENT != 0))
            continue;
        if (try_caller(unwinder, *walk, frames, slot, pc, walk->state.registers[X86_BP]))
            return true;
        /* The lowest, as a higher one may be an outer frame's and skip those between. */
        uint64_t frame_pointer = UINT64_MAX;
        for (uint64_t at = bottom; at < slot && unwind_read(&walk->stack, at, &pushed); at += 8) {
            __u64 above;
            if (pushed > slot && pushed < frame_pointer &&
                unwind_read(&walk->stack, pushed + 8, &above) && maps_find(walk->maps, above))
                frame_pointer = pushed;
        }
        if (try_caller(unwinder, *walk, frames, slot, pc, frame_pointer))
            return true;
    }
    return false;
}

/* The chain ends with the state's frame, and has `frames` of the user's so far. */
static enum unwind_result walk_on(struct unwinder *unwinder, struct walk *walk, size_t frames)
{
    if (!unwinder->cache)
        unwinder->cache = unwind_cache_new(unwinder->peer ? unwinder->peer->tables : NULL);
    walk->stack.address = walk->state.registers[X86_SP];
    const struct walk start = *walk;
    const size_t chain_length = unwinder->chain_length;
    const enum unwind_result result = follow_rules(unwinder, walk, frames);
    /* Only if the frame pointer led nowhere: to no frame, or to one in no code. */
    const size_t gained = unwinder->chain_length - chain_length;
    if (result == UNWIND_COMPLETE || start.state.is_return || frames >= UNWIND_MAX_FRAMES ||
        gained > 1 || (gained == 1 && maps_find(walk->maps, walk->state.pc)))
        return result;
    const struct unwind_rule *rule = rule_at(unwinder, &start, start.state.pc);
    if (!rule || rule->kind != UNWIND_NO_INFO)
        return result;
    unwinder->chain_length = chain_length;
    return search_for_caller(unwinder, &start, frames) ? UNWIND_COMPLETE : UNWIND_TRUNCATED;
}

/*
 * Go runs its runtime and the vdso on a stack of their own, so the goroutine's is not in the copy.
 * But Go keeps frame pointers, and the kernel has followed them: take its chain from this frame on.
 */
static enum unwind_result follow_kernel_chain(struct unwinder *unwinder, struct walk *walk,
                                              struct cursor chain)
{
    while (chain.left_bytes >= sizeof(uint64_t) && cursor_u64(&chain) != walk->state.pc)
        continue;
    while (chain.left_bytes >= sizeof(uint64_t) &&
           unwinder->chain_length < G_N_ELEMENTS(unwinder->chain)) {
        walk->state = (struct unwind_state){ .pc = cursor_u64(&chain), .is_return = true };
        unwinder->chain[unwinder->chain_length++] = walk->state.pc;
        if (leave_frame(unwinder, walk) == UNWIND_COMPLETE)
            return UNWIND_COMPLETE;
    }
    return UNWIND_TRUNCATED;
}

/* Returns how many entries come before the user's. */
static size_t copy_chain(struct unwinder *unwinder, const void *chain, uint64_t length)
{
    unwinder->chain_length = chain ? MIN(length, MAX_KERNEL_CHAIN) : 0;
    if (chain)
        memcpy(unwinder->chain, chain, unwinder->chain_length * sizeof(uint64_t));
    size_t kernel_length = 0;
    while (kernel_length < unwinder->chain_length &&
           unwinder->chain[kernel_length] != PERF_CONTEXT_USER)
        kernel_length++;
    return kernel_length;
}

static enum stack_root hand_over(struct unwinder *unwinder, struct record *record,
                                 enum unwind_result result)
{
    record->sample.chain = unwinder->chain;
    record->sample.chain_length = unwinder->chain_length;
    return result == UNWIND_COMPLETE ? STACK_ROOT_COMPLETE : STACK_ROOT_TRUNCATED;
}

static bool read_registers(const void *values, uint64_t mask, struct unwind_state *state)
{
    struct cursor cursor =
        cursor_over(values, (size_t)__builtin_popcountll(mask) * sizeof(uint64_t));
    uint64_t by_number[PERF_REGISTER_COUNT] = { 0 };
    for (unsigned number = 0; number < PERF_REGISTER_COUNT; number++)
        by_number[number] = mask >> number & 1 ? cursor_u64(&cursor) : 0;
    *state = (struct unwind_state){ .pc = by_number[PERF_REGISTER_IP] };
    for (unsigned i = 0; i < X86_REGISTERS; i++) {
        state->registers[i] = by_number[perf_registers[i]];
        state->known |= (uint32_t)(mask >> perf_registers[i] & 1) << i;
    }
    return state->pc && (state->known >> X86_SP & 1);
}

enum stack_root unwinder_walk_copy(struct unwinder *unwinder, const struct perf_event_attr *attr,
                                   struct record *record, const struct maps *maps)
{
    const struct record_sample *sample = &record->sample;
    struct walk walk = { .stack = { 0, sample->user_stack, sample->user_stack_bytes },
                         .maps = maps,
                         .tid = record->tid };
    if (sample->registers_abi == PERF_SAMPLE_REGS_ABI_NONE)
        return sample->chain_length > 0 ? STACK_ROOT_COMPLETE
                                        : STACK_ROOT_UNKNOWN; /* A kernel thread. */
    if (sample->registers_abi != PERF_SAMPLE_REGS_ABI_64 ||
        !read_registers(sample->registers, attr->sample_regs_user, &walk.state))
        return STACK_ROOT_UNKNOWN;

    unwinder->chain_length = copy_chain(unwinder, sample->chain, sample->chain_length);
    if (unwinder->chain_length == 0 &&
        (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL) {
        unwinder->chain[unwinder->chain_length++] = PERF_CONTEXT_KERNEL;
        unwinder->chain[unwinder->chain_length++] = sample->ip;
    }
    unwinder->chain[unwinder->chain_length++] = PERF_CONTEXT_USER;
    unwinder->chain[unwinder->chain_length++] = walk.state.pc;
    enum unwind_result result = walk_on(unwinder, &walk, 1);
    if (result == UNWIND_TRUNCATED && walk.last_kind == UNWIND_STACK_SWITCH)
        result = follow_kernel_chain(
            unwinder, &walk, cursor_over(sample->chain, sample->chain_length * sizeof(uint64_t)));
    return hand_over(unwinder, record, result);
}

static void read_process(struct unwinder *unwinder, const struct record *record, uint64_t stamp)
{
    struct unwind_process *process = &unwinder->process;
    if (unwinder->pid == record->pid && process->stamp == stamp &&
        record->time_ns < unwinder->read_ns)
        return;
    unwinder->pid = record->pid;
    unwinder->read_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (!unwinder->peer->load(unwinder->peer, record->pid, process) || process->stamp != stamp)
        *process = (struct unwind_process){ .stamp = stamp };
}

static struct unwind_sample take_head(struct cursor *raw, struct record *record)
{
    struct unwind_sample head = { .result = UNWIND_TRUNCATED };
    cursor_copy(raw, &head, sizeof(head));
    record->sample.period = head.period;
    record->sample.data_address = head.data_address;
    return head;
}

void unwinder_skip_walk(struct unwinder *unwinder, struct record *record, bool skips_cgroup)
{
    struct cursor raw = cursor_over(record->sample.raw, record->sample.raw_bytes);
    const struct unwind_sample head = take_head(&raw, record);
    /* The ids differ where perf's cgroups are those of a v1 hierarchy. */
    if (skips_cgroup && !head.is_skipped && head.cgroup_id == record->sample.cgroup)
        unwinder->peer->skip(unwinder->peer, head.cgroup_id, true);
}

enum stack_root unwinder_finish_walk(struct unwinder *unwinder, struct record *record,
                                     const struct maps *maps)
{
    struct cursor raw = cursor_over(record->sample.raw, record->sample.raw_bytes);
    const struct unwind_sample head = take_head(&raw, record);
    if (head.is_skipped)
        unwinder->peer->skip(unwinder->peer, head.cgroup_id, false);
    size_t kernel_length = copy_chain(
        unwinder, cursor_take_array(&raw, head.chain_length, sizeof(uint64_t)), head.chain_length);
    if (head.result != UNWIND_NO_TABLE)
        return hand_over(unwinder, record, head.result);

    struct walk walk = { .maps = maps, .tid = record->tid, .tells_peer = true };
    cursor_copy(&raw, &walk.state, sizeof(walk.state));
    walk.stack = (struct stack_copy){ 0, cursor_take(&raw, head.stack_bytes), head.stack_bytes };
    if (raw.overrun)
        return hand_over(unwinder, record, UNWIND_TRUNCATED);

    read_process(unwinder, record, head.stamp);
    enum unwind_result result =
        walk_on(unwinder, &walk, unwinder->chain_length - kernel_length - 1);
    if (result == UNWIND_TRUNCATED && walk.last_kind == UNWIND_STACK_SWITCH)
        result = follow_kernel_chain(unwinder, &walk, raw);
    if (unwinder->has_new_mappings) {
        unwinder->has_new_mappings = false;
        unwinder->process.version = ++unwinder->last_version;
        unwinder->peer->store(unwinder->peer, record->pid, &unwinder->process);
    }
    return hand_over(unwinder, record, result);
}

void unwinder_note_mapping(struct unwinder *unwinder, uint32_t pid,
                           const struct record_mmap *mapping, const struct binary *binary)
{
    struct unwind_process process;
    if (!unwinder->peer || !unwinder->peer->load(unwinder->peer, pid, &process))
        return;
    for (size_t i = 0; i < UNWIND_MAPPINGS; i++) {
        const struct unwind_mapping *known = &process.mappings[i];
        if (known->start < mapping->start + mapping->size_bytes && mapping->start < known->end &&
            (known->file != UNWIND_NO_FILE || !binary->is_anonymous)) {
            unwinder->peer->store(unwinder->peer, pid, NULL);
            unwinder->read_ns = 0;
            return;
        }
    }
}
