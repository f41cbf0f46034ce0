/* bellglass-ptrace SETTINGS OUTPUT PROGRAM [ARGUMENT...]
 *
 * Runs a program, and records the calls of all that it starts. A seccomp filter stops them only at the calls that
 * matter. If the tracer dies the kernel kills them, and in a process that is not traced those calls fail.
 * `make ptrace` compiles it.
 */

#include "tracer.h"

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <linux/time.h>
#include <linux/wait.h>

#define TICK_MICROSECONDS 10000
#define MOST_AT_ONCE 256
#define WAITS_PER_SWEEP 16
#define OPTIONS \
	(PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | \
	 PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)

struct settings settings;
static volatile bool ticked;
static bool ticking;

static void launch(const char *settings_path, char **argv, char **environment)
{
	int fd = require(sys(open, settings_path, O_RDONLY), "open its settings");
	long size = require(sys(read, fd, &settings, sizeof settings), "read its settings");
	sys(close, fd);
	struct sock_fprog program = { (size - offsetof(struct settings, filter)) / sizeof *settings.filter, settings.filter };

	int gate[2];
	require(sys(pipe2, gate, O_CLOEXEC), "make a pipe");
	launcher = require(sys(fork, 0), "fork");
	if (!launcher) {
		char go;
		sys(close, gate[1]);
		if (sys(read, gate[0], &go, 1) != 1)
			sys(exit_group, 1);
		require(sys(prctl, PR_SET_NO_NEW_PRIVS, 1), "give up privileges");
		/* Before Linux 5.16 a filter would otherwise turn off speculative stores, which slows all code. */
		require(sys(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program), "install its filter");
		require(sys(execve, argv[0], argv, environment), "run the launcher");
	}
	require(sys(ptrace, PTRACE_SEIZE, launcher, 0, OPTIONS), "PTRACE_SEIZE");
	require(sys(write, gate[1], "", 1), "start the launcher");
}

static void on_alarm(int number)
{
	ticked = true;
}

__attribute__((naked)) static void return_from_signal(void)
{
	__asm__("mov %0, %%eax\nsyscall" : : "i"(__NR_rt_sigreturn));
}

static void hear_alarms(void)
{
	struct { void (*handler)(int); long flags; void (*restorer)(void); long mask; } action = { .flags = SA_RESTORER };
	/* As constants these would need relocating, which nothing here does. */
	action.handler = on_alarm;
	action.restorer = return_from_signal;
	long alarm = 1 << (SIGALRM - 1);
	require(sys(rt_sigaction, SIGALRM, &action, 0, sizeof alarm), "handle its timer");
	sys(rt_sigprocmask, SIG_UNBLOCK, &alarm, 0, sizeof alarm);
}

/* It repeats, since a signal that comes just before a wait does not end that wait. */
static void set_timer(bool on)
{
	long period = on ? TICK_MICROSECONDS : 0;
	struct itimerval timer = { { 0, period }, { 0, period } };
	sys(setitimer, ITIMER_REAL, &timer);
	ticking = on;
}

/* Within a tick, the output is flushed and a shared core is released. */
void start_ticking(void)
{
	if (!ticking)
		set_timer(true);
}

/* Returns the launcher's status, once no process is left. */
static int follow(void)
{
	int ending = 0;
	for (unsigned waits = 0;; waits++) {
		if (ticked) {
			set_timer(ticked = false);
			release_core();
			flush();
		}
		/* The kernel always names the first stopped thread in its list, so now and then all get their turn. */
		int ids[MOST_AT_ONCE], statuses[MOST_AT_ONCE], count = 0, most = waits % WAITS_PER_SWEEP ? 1 : MOST_AT_ONCE;
		while (count < most && (ids[count] = sys(wait4, -1, &statuses[count], __WALL | (count ? WNOHANG : 0))) > 0)
			count++;
		if (!count && ids[0] == -ECHILD)
			return ending;
		for (int at = 0; at < count; at++) {
			if (ids[at] == launcher)
				ending = statuses[at];
			on_status(ids[at], statuses[at]);
		}
	}
}

void run(int argc, char **argv)
{
	require(argc > 3 ? 0 : -EINVAL, "run without SETTINGS OUTPUT PROGRAM");
	open_proc();
	open_output(argv[2]);
	launch(argv[1], argv + 3, argv + argc + 1);
	hear_alarms();
	int ending = follow();
	static const char whole[] = "{\"lost\":0}";
	write_note(TRAILER, 0, 0, whole, sizeof whole - 1);
	flush();
	if (ending & 0x7f)
		sys(kill, sys(getpid, 0), SIGKILL);
	sys(exit_group, ending >> 8);
}
