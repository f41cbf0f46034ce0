/* What the tracer's files share. It knows no call by name: `settings` says what to do at each. */

#include "linux.h"

#include <linux/filter.h>

#include "../layout.h"

#define NAME_BYTES 4096
#define SOCKETCALLS 32

/* settings.py describes the same bytes. */
enum handling { UNWANTED, PLAIN, EXECUTES, CLONES, REFUSED, AFFINITY, SOCKETCALL, MANY_MESSAGES };
struct shape { __u8 handling, count; struct slot slots[2]; };
extern struct settings {
	struct shape shapes[2][CALLS];
	__u16 socketcalls[SOCKETCALLS];
	struct sock_filter filter[BPF_MAXINSNS];
} settings;

struct head { RECORD_HEAD };
struct part { size_t size; char data[NAME_BYTES]; };

struct thread {
	int id;
	int process; /* 0 until it is known who made this thread. */
	int held; /* The status of a first stop that came before then. */
	bool cloning;
	struct thread *next; /* Among the held, or the unused. */

	/* The call that it is in, if `shape` is set. */
	const struct shape *shape;
	__u64 arguments[6];
	size_t argc;
	struct head head;
	struct part parts[4];
};

/* main.c */
void start_ticking(void);

/* threads.c */
extern int launcher;
void on_status(int id, int status);

/* calls.c */
bool ask(struct thread *thread, struct ptrace_syscall_info *info, int stop);
bool resume(struct thread *thread, int how);
void enter_call(struct thread *thread);
void leave_call(struct thread *thread);
void end_call(struct thread *thread, long result);

/* programs.c */
void record_exec(struct thread *thread);

/* arguments.c */
void read_before(struct thread *thread);
void read_after(struct thread *thread, long result);

/* memory.c */
size_t read_memory(struct thread *thread, __u64 address, void *to, size_t size);
__u64 read_word(struct thread *thread, __u64 address, size_t index);
size_t count_words(struct thread *thread, __u64 address);
void add_bytes(struct thread *thread, struct part *part, __u64 address, size_t size);
bool add_text(struct thread *thread, struct part *part, __u64 address);

/* files.c */
void open_proc(void);
int open_of(struct thread *thread, const char *name);
bool read_link(struct thread *thread, struct part *part, const char *name);
bool read_descriptor(struct thread *thread, struct part *part, int fd);
void forget_descriptors(void);
void read_socket(struct thread *thread, int fd);

/* affinity.c */
void share_core(struct thread *thread);
void notice_status(int id, bool ended);
void release_core(void);

/* output.c */
void open_output(const char *path);
__u64 now(void);
void write_record(struct head *head, const struct part parts[4]);
void write_note(enum kind kind, int process, long result, const char *data, size_t size);
void flush(void);
