/* Recording a new program, while it is stopped before its first instruction and no other thread can change it. */

#include "tracer.h"

#include <linux/audit.h>
#include <linux/auxvec.h>

/* Returns how many there are. */
static size_t write_arguments(struct thread *thread)
{
	char data[4 * NAME_BYTES];
	size_t count = 0;
	int fd = open_of(thread, "cmdline");
	long size;
	while ((size = sys(read, fd, data, sizeof data)) > 0) {
		write_note(ARGUMENTS, thread->process, 0, data, size);
		for (long at = 0; at < size; at++)
			count += !data[at];
	}
	sys(close, fd);
	if (size < 0)
		thread->head.marks |= UNREADABLE;
	return count;
}

/* The name that the kernel ran. On the stack are argc, argv, the environment, and then pairs that include this. */
static void read_given_name(struct thread *thread, struct part *name, size_t argc)
{
	struct ptrace_syscall_info info = {};
	ask(thread, &info, PTRACE_SYSCALL_INFO_NONE);
	bool i386 = info.arch == AUDIT_ARCH_I386;
	thread->head.marks |= i386;
	__u64 environment = info.stack_pointer + (argc + 2) * (i386 ? 4 : 8), key;
	size_t at = count_words(thread, environment) + 1;
	while ((key = read_word(thread, environment, at)) && key != AT_EXECFN)
		at += 2;
	name->size = 0;
	add_text(thread, name, read_word(thread, environment, at + 1));
}

void record_exec(struct thread *thread)
{
	struct head *head = &thread->head;
	struct part *parts = thread->parts;
	/* A seccomp listener may have let the call past our filter. */
	if (!thread->shape) {
		head->time = now();
		thread->argc = parts[1].size = 0;
	}
	*head = (struct head){ .time = head->time, .pid = thread->process, .kind = EXEC };
	thread->shape = NULL;
	parts[3].size = 0;

	/* For a script, the kernel has put the interpreter in front. */
	size_t argc = write_arguments(thread);
	if (argc > (thread->argc ?: 1)) {
		head->marks |= SCRIPT;
		read_given_name(thread, &parts[1], argc);
	}
	bool whole = read_link(thread, &parts[0], "cwd");
	head->marks &= ~NAMELESS;
	if (!read_link(thread, &parts[2], "exe") || !whole)
		head->marks |= UNREADABLE;
	/* If it has been killed, the program never ran. */
	if (resume(thread, PTRACE_CONT) || !(head->marks & UNREADABLE))
		write_record(head, parts);
}
