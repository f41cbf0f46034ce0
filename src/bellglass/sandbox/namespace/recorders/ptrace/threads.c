/* Following threads as they are made, stop, run programs and end. */

#include "tracer.h"

#include <linux/mman.h>

#define PID_MAX_LIMIT (4 << 20)
/* The kernel's own code for a call that a signal broke into. Such a call was still attempted. */
#define NEVER_RETURNED -512

/* bubblewrap outside the subject's pid namespace. Its own calls are not recorded. */
int launcher;

static struct thread *threads[PID_MAX_LIMIT], *unused, *held;
/* How many threads are within a clone and have not named their child. */
static int cloning;
/* The last process to be killed within a clone, before it could name its child. */
static int killed_parent;

static struct thread *thread_of(int id)
{
	if (!threads[id]) {
		struct thread *thread = unused;
		if (thread)
			unused = thread->next;
		else
			thread = (void *)require(
				sys(mmap, 0, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), "get memory");
		memset(thread, 0, offsetof(struct thread, parts));
		thread->id = id;
		thread->process = id == launcher ? id : 0;
		threads[id] = thread;
	}
	return threads[id];
}

static void unhold(struct thread *thread)
{
	for (struct thread **link = &held; *link; link = &(*link)->next)
		if (*link == thread) {
			*link = thread->next;
			break;
		}
	thread->held = 0;
}

static void leave_clone(struct thread *thread)
{
	cloning -= thread->cloning;
	thread->cloning = false;
}

static void forget(struct thread *thread)
{
	if (thread->cloning)
		killed_parent = thread->process;
	leave_clone(thread);
	end_call(thread, NEVER_RETURNED);
	forget_descriptors();
	unhold(thread);
	threads[thread->id] = NULL;
	thread->next = unused;
	unused = thread;
}

static void adopt(int parent, int id, bool is_thread)
{
	struct thread *child = thread_of(id);
	child->process = is_thread && parent ? parent : id;
	if (!is_thread && parent != launcher && parent)
		write_note(FORK, parent, id, NULL, 0);
	int status = child->held;
	unhold(child);
	if (status)
		on_status(id, status);
}

static bool is_in(int process, int id)
{
	return !sys(tgkill, process, id, 0);
}

static void on_clone(struct thread *thread)
{
	unsigned long child;
	if (sys(ptrace, PTRACE_GETEVENTMSG, thread->id, 0, &child))
		return;
	leave_clone(thread);
	end_call(thread, child);
	/* Asked of the kernel, as another thread can change the flags of a clone3. A child that was killed is gone. */
	bool is_thread = is_in(thread->process, child);
	if (is_thread || is_in(child, child))
		adopt(thread->process, child, is_thread);
	sys(ptrace, PTRACE_CONT, thread->id);
}

static void on_exec(struct thread *thread)
{
	/* A thread that runs a program takes over its process's id. */
	unsigned long former;
	int id = thread->id;
	if (!sys(ptrace, PTRACE_GETEVENTMSG, id, 0, &former) && former != id && threads[former]) {
		forget(thread);
		thread = threads[id] = threads[former];
		threads[former] = NULL;
		thread->id = id;
	}
	forget_descriptors();
	if (id == launcher)
		sys(ptrace, PTRACE_CONT, id);
	else
		record_exec(thread);
}

static void on_end(struct thread *thread, int status)
{
	int id = thread->id, process = thread->process;
	forget(thread);
	if (id == launcher)
		launcher = 0;
	else if (id == process) /* The first thread is reported last. */
		write_note(EXIT, id, status, NULL, 0);
}

static void on_stop(struct thread *thread, int status)
{
	int signal = status >> 8 & 0xff, event = status >> 16;
	if (event == PTRACE_EVENT_SECCOMP) {
		enter_call(thread);
		cloning += thread->cloning;
	} else if (signal == (SIGTRAP | 0x80)) {
		leave_clone(thread);
		leave_call(thread);
	} else if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE) {
		on_clone(thread);
	} else if (event == PTRACE_EVENT_EXEC) {
		on_exec(thread);
	} else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
		sys(ptrace, PTRACE_LISTEN, thread->id); /* It stays stopped until SIGCONT. */
	} else {
		sys(ptrace, thread->shape ? PTRACE_SYSCALL : PTRACE_CONT, thread->id, 0, event ? 0 : signal);
	}
}

void on_status(int id, int status)
{
	struct thread *thread = thread_of(id);
	bool ended = (status & 0xff) != 0x7f;
	notice_status(id, ended);
	if (ended) {
		on_end(thread, status);
	} else if (thread->process) {
		on_stop(thread, status);
	} else {
		/* A child often stops before its parent has named it. It waits, so that its records follow its birth. */
		thread->held = status;
		thread->next = held;
		held = thread;
	}
	while (held && !cloning)
		adopt(killed_parent, held->id, !is_in(held->id, held->id));
}
