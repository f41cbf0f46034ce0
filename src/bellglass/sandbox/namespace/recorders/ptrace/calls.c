/* One call, from the filter's stop before it to its record. */

#include "tracer.h"

#include <linux/audit.h>

/* Returns false unless the thread is in that kind of stop. */
bool ask(struct thread *thread, struct ptrace_syscall_info *info, int stop)
{
	return sys(ptrace, PTRACE_GET_SYSCALL_INFO, thread->id, sizeof *info, info) > 0 && info->op == stop;
}

/* Returns false if the thread has been killed meanwhile. */
bool resume(struct thread *thread, int how)
{
	return !sys(ptrace, how, thread->id);
}

static void skip_call(struct thread *thread, long result)
{
	if (sys(ptrace, PTRACE_POKEUSR, thread->id, offsetof(struct pt_regs, orig_rax), -1) ||
	    sys(ptrace, PTRACE_POKEUSR, thread->id, offsetof(struct pt_regs, rax), result))
		sys(kill, thread->process, SIGKILL);
}

/* A 32-bit program may make its socket calls through one, with the arguments in memory. Returns the real call's shape. */
static const struct shape *unwrap_socketcall(struct thread *thread)
{
	__u32 command = thread->arguments[0], words[6] = {};
	if (command >= SOCKETCALLS || !settings.socketcalls[command])
		return NULL;
	if (!read_memory(thread, thread->arguments[1], words, sizeof words))
		thread->head.marks |= UNREADABLE;
	for (int index = 0; index < 6; index++)
		thread->arguments[index] = words[index];
	thread->head.kind = settings.socketcalls[command];
	return &settings.shapes[1][thread->head.kind];
}

void enter_call(struct thread *thread)
{
	struct ptrace_syscall_info info;
	if (!ask(thread, &info, PTRACE_SYSCALL_INFO_SECCOMP))
		return; /* It has been killed. */
	bool i386 = info.arch == AUDIT_ARCH_I386;
	const struct shape *shape = &settings.shapes[i386][info.seccomp.nr % CALLS];
	if (info.seccomp.nr >= CALLS || shape->handling == UNWANTED) {
		/* A filter of the subject's own asked for a tracer. It gets the answer for there being none. */
		skip_call(thread, -ENOSYS);
		resume(thread, PTRACE_CONT);
		return;
	}
	/* These would show the one core, or pass it on to a child or to another thread's id. */
	if (shape->handling == AFFINITY || shape->handling == CLONES ||
	    (shape->handling == EXECUTES && thread->id != thread->process))
		release_core();
	else
		share_core(thread);
	thread->cloning = shape->handling == CLONES;
	if (shape->handling == AFFINITY || thread->process == launcher) {
		resume(thread, thread->cloning ? PTRACE_SYSCALL : PTRACE_CONT);
		return;
	}

	thread->head = (struct head){ .time = now(), .pid = thread->process, .kind = info.seccomp.nr, .marks = i386 };
	for (int index = 0; index < 6; index++)
		thread->arguments[index] = i386 ? (__u32)info.seccomp.args[index] : info.seccomp.args[index];
	for (int index = 0; index < 4; index++)
		thread->parts[index].size = 0;
	thread->shape = shape->handling == SOCKETCALL ? unwrap_socketcall(thread) : shape;
	if (thread->shape)
		read_before(thread);
	if (shape->handling == REFUSED) {
		skip_call(thread, -EPERM);
		end_call(thread, -EPERM);
	}
	resume(thread, thread->shape ? PTRACE_SYSCALL : PTRACE_CONT);
}

void leave_call(struct thread *thread)
{
	struct ptrace_syscall_info info;
	if (!thread->shape || !ask(thread, &info, PTRACE_SYSCALL_INFO_EXIT)) {
		resume(thread, PTRACE_CONT);
		return;
	}
	long result = thread->head.marks & I386 ? (int)info.exit.rval : info.exit.rval;
	read_after(thread, result);
	/* A clone that the kernel told us of has ended already. */
	if (thread->shape->handling == CLONES && result > 0)
		thread->head.marks |= UNTRACED;
	/* Its status in /proc would show the one core. */
	if (thread->parts[0].size > 5 && same(thread->parts[0].data, "/proc/", 6))
		release_core();
	/* What was read of a dying thread may be incomplete, so that call counts as one that never returned. */
	bool whole = thread->shape->slots[0].source != OPENED || thread->head.marks & RESOLVED;
	if (resume(thread, PTRACE_CONT) || (whole && !(thread->head.marks & UNREADABLE)))
		end_call(thread, result);
}

void end_call(struct thread *thread, long result)
{
	if (thread->shape) {
		thread->shape = NULL;
		thread->head.result = result;
		__builtin_memcpy(thread->head.arguments, thread->arguments, sizeof thread->head.arguments);
		write_record(&thread->head, thread->parts);
	}
}
