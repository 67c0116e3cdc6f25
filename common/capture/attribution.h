/* Gives each sample its thread and container rows in a batch, or finds it outside the scope. */
#pragma once

#include "common/capture/capture.h"
#include "common/capture/tasks.h"

struct attribution;

/* Copies the scope, and borrows proc_dir and cgroups, which must not be NULL. */
struct attribution *attribution_new(const char *proc_dir, struct cgroups *cgroups,
                                    const char *const *scope);
/* Takes from the scope what is not in these cgroups, or not in these containers. Borrows both. */
void attribution_narrow(struct attribution *attribution, const char *const *cgroups,
                        const char *const *cids);
/* Accepts NULL. */
void attribution_free(struct attribution *attribution);
DEFINE_AUTO(attribution)

/* Has containers named from the runtimes' files below this folder, which is copied. */
void attribution_read_names(struct attribution *attribution, const char *host_root);

/* These two are called as a record arrives: by its turn, a short-lived container's files are gone.
 */
void attribution_see_cgroup(struct attribution *attribution, const char *cgroup);
void attribution_see_exec(struct attribution *attribution, const char *cgroup,
                          uint64_t pid_namespace);

/* The sample's row in batch->threads, added if need be; ID_NONE if it is outside the scope. */
uint32_t attribution_row(struct attribution *attribution, struct batch *batch,
                         struct thread *thread, const struct record *record);

/* Notes that the thread was in this cgroup, which makes it a container if the thread is isolated.
 */
void attribution_note(struct attribution *attribution, const struct thread *thread,
                      const char *cgroup);

/* Sets cids and names, last so that a container's first moments count too. Rows start anew. */
void attribution_finish(struct attribution *attribution, struct batch *batch);

/* Whether that cgroup is known to be outside the scope. */
bool attribution_excludes(struct attribution *attribution, uint64_t cgroup_id);
bool attribution_knows_cgroup(struct attribution *attribution, uint64_t cgroup_id);
/* Whether that id alone says which cgroup a thread is in. */
bool attribution_trusts(struct attribution *attribution, uint64_t cgroup_id);
