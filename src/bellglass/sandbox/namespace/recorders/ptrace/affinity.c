/* Keeping the tracer on one core with a thread that makes call after call.
 *
 * The two take turns, yet the scheduler wakes each on an idle core, and waking a core costs more than all else in a
 * stop. The thread gets its own cores back within a tick, when another thread stops, and before it could find out.
 */

#include "tracer.h"

#define CALLS_BEFORE_SHARING 2

struct cores { __u64 bits[16]; };

static struct cores ours, theirs;
static int last, calls;
static bool sharing;

static bool get_cores(int id, struct cores *cores)
{
	*cores = (struct cores){};
	return sys(sched_getaffinity, id, sizeof *cores, cores) > 0;
}

static void set_cores(int id, const struct cores *cores)
{
	sys(sched_setaffinity, id, sizeof *cores, cores);
}

void share_core(struct thread *thread)
{
	unsigned core;
	if (++calls != CALLS_BEFORE_SHARING || sys(getcpu, &core) || !get_cores(0, &ours) || !get_cores(thread->id, &theirs))
		return;
	if (core >= 8 * sizeof theirs || !(theirs.bits[core / 64] >> core % 64 & 1))
		return;
	struct cores one = {};
	one.bits[core / 64] = 1ull << core % 64;
	set_cores(0, &one);
	set_cores(thread->id, &one);
	sharing = true;
	start_ticking();
}

void release_core(void)
{
	if (sharing) {
		if (last)
			set_cores(last, &theirs);
		set_cores(0, &ours);
	}
	sharing = false;
	calls = 0;
}

void notice_status(int id, bool ended)
{
	if (ended && id == last)
		last = 0;
	if (id != last)
		release_core();
	last = ended ? 0 : id;
}
