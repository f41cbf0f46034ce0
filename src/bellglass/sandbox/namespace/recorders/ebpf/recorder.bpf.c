/* Records the system calls of one sandbox on x86-64.
 *
 * What to read from each call is a table that Python fills in, so this file knows no call by name.
 * `make ebpf` compiles it.
 */

#include "kernel.h"
#include "../layout.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* The kernel gives its helpers for reading memory only to programs that offer this licence. */
char licence[] SEC("license") = "Dual BSD/GPL";

#define AT_FDCWD -100
#define TS_COMPAT 2
#define ENOSYS 38
#define NAME_BYTES 4096
#define WALKED_BYTES 3800
#define DATA_MASK 0x3fff

struct shape { __u8 wanted, failures_only; struct slot slots[2]; };

struct {
	__u64 lost;
	__u32 namespace, level;
	struct shape shapes[2][CALLS];
} settings SEC(".data");

struct record {
	RECORD_HEAD
	char data[DATA_MASK + 1 + NAME_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16 << 20);
} ring SEC(".maps");

/* One for each program, which the kernel never runs twice at once on a CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 4);
	__type(key, __u32);
	__type(value, struct record);
} scratch SEC(".maps");

/* A process's number in the run's pid namespace, or 0 unless it is in a namespace below that one. */
static __always_inline __u32 sandboxed_pid(struct task_struct *task)
{
	struct pid *pid = task->group_leader->thread_pid;
	if (pid->level <= settings.level)
		return 0;
	struct upid *number = (void *)BPF_CORE_READ(task, group_leader, thread_pid) +
			      bpf_core_field_offset(struct pid, numbers) + settings.level * bpf_core_type_size(struct upid);
	return BPF_CORE_READ(number, ns, ns.inum) == settings.namespace ? BPF_CORE_READ(number, nr) : 0;
}

static __always_inline struct record *begin(struct task_struct *task, __u32 program, __u16 kind)
{
	__u32 pid = sandboxed_pid(task);
	struct record *record = pid ? bpf_map_lookup_elem(&scratch, &program) : NULL;
	if (record) {
		__builtin_memset(record, 0, __builtin_offsetof(struct record, data));
		record->time = bpf_ktime_get_ns();
		record->pid = pid;
		record->kind = kind;
	}
	return record;
}

static __always_inline int submit(struct record *record)
{
	__u64 size = __builtin_offsetof(struct record, data) + (record->size & DATA_MASK);
	if (bpf_ringbuf_output(&ring, record, size, BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&settings.lost, 1);
	return 0;
}

static __always_inline char *tail(struct record *record)
{
	return &record->data[record->size & DATA_MASK];
}

/* Append a string and its NUL. */
static __always_inline void add_text(struct record *record, __u64 address)
{
	long size = bpf_probe_read_user_str(tail(record), NAME_BYTES, (void *)address);
	if (size > 0)
		record->size += size;
	else
		record->marks |= UNREADABLE;
}

static __always_inline void add_bytes(struct record *record, __u64 address, __u64 size, __u64 most)
{
	size = size > most ? most : size;
	if (bpf_probe_read_user(tail(record), size, (void *)address))
		record->marks |= UNREADABLE;
	else
		record->size += size;
}

struct walk { struct record *record; struct mount *mount; struct dentry *dentry, *top; __u32 start, done; };

static long climb(__u32 index, struct walk *walk)
{
	struct record *record = walk->record;
	struct dentry *dentry = walk->dentry;
	struct mount *mount = walk->mount;
	if (walk->done)
		return 1;
	if (dentry == walk->top) {
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
		walk->done = parent == mount;
		walk->mount = parent;
		walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->top = BPF_CORE_READ(parent, mnt.mnt_root);
		return 0;
	}
	long size = bpf_probe_read_kernel_str(tail(record), 256, BPF_CORE_READ(dentry, d_name.name));
	if (size <= 0 || record->size - walk->start > WALKED_BYTES)
		return 1;
	record->size += size;
	walk->dentry = BPF_CORE_READ(dentry, d_parent);
	/* A pipe or a memfd is its own parent. */
	walk->done = walk->dentry == dentry;
	return 0;
}

/* Append a path as its names from the last to the first, each ended by NUL, and then a slash. */
__noinline int add_path(struct record *record, __u64 address)
{
	if (!record)
		return 0;
	struct path *path = (void *)address;
	struct vfsmount *mounted = BPF_CORE_READ(path, mnt);
	struct walk walk = {
		.record = record,
		.mount = (void *)mounted - bpf_core_field_offset(struct mount, mnt),
		.dentry = BPF_CORE_READ(path, dentry),
		.top = BPF_CORE_READ(mounted, mnt_root),
		.start = record->size,
	};
	bpf_loop(NAME_BYTES, climb, &walk, 0);
	if (!walk.done)
		record->marks |= CUT;
	*tail(record) = '/';
	record->size++;
	return 0;
}

static __always_inline void add_file(struct record *record, struct file *file)
{
	add_path(record, (__u64)file + bpf_core_field_offset(struct file, f_path));
}

static __always_inline void add_working_folder(struct record *record, struct task_struct *task)
{
	add_path(record, (__u64)BPF_CORE_READ(task, fs) + bpf_core_field_offset(struct fs_struct, pwd));
}

static __always_inline struct file *file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;
	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline __u64 argument(struct record *record, __u64 index)
{
	asm volatile("" : "+r"(index));
	return index < 5 ? record->arguments[index] : (__u64)AT_FDCWD;
}

static __always_inline __u64 user_word(struct record *record, __u64 address, __u32 index)
{
	__u64 word = 0;
	if (record->marks & I386)
		bpf_probe_read_user(&word, 4, (void *)address + 4 * index);
	else
		bpf_probe_read_user(&word, 8, (void *)address + 8 * index);
	return word;
}

struct listing { struct record *record; __u64 address; };

static long add_argument(__u32 index, struct listing *listing)
{
	__u64 address = user_word(listing->record, listing->address, index);
	if (!address || listing->record->size > DATA_MASK - NAME_BYTES)
		return 1;
	add_text(listing->record, address);
	return 0;
}

/* Fill one slot. Returns 0 if the call turns out to be no news. */
__noinline int fill(struct record *record, __u32 source, __u32 base, __u32 index, __u32 second)
{
	if (!record)
		return 0;
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 value = index == NO_ARGUMENT ? 0 : argument(record, index);
	struct file *file;

	if (source == OPENED && record->result >= 0 && (file = file_of(task, record->result))) {
		struct inode *inode = BPF_CORE_READ(file, f_inode);
		record->inode = BPF_CORE_READ(inode, i_ino);
		record->device = BPF_CORE_READ(inode, i_sb, s_dev);
		add_file(record, file);
		source = NOTHING;
	} else if (source == PATH || source == OPENED) {
		char first = 0;
		int fd = argument(record, base);
		bpf_probe_read_user(&first, 1, (void *)value);
		if (first != '/' && fd == AT_FDCWD)
			add_working_folder(record, task);
		else if (first != '/' && (file = file_of(task, fd)))
			add_file(record, file);
		source = value ? TEXT : NOTHING;
	} else if (source == WORKING_FOLDER) {
		add_working_folder(record, task);
	} else if (source == ADDRESS || source == MESSAGE || source == SOCKET) {
		value = source == MESSAGE ? user_word(record, value, 0) : value;
		if (source != SOCKET && !value)
			return 0;
		if ((file = file_of(task, record->arguments[0]))) {
			struct socket *socket = BPF_CORE_READ(file, private_data);
			short type = BPF_CORE_READ(socket, type);
			record->inode = BPF_CORE_READ(file, f_inode, i_ino);
			record->marks |= type == 1 || type == 5 ? 0 : DATAGRAM;
		}
	}
	record->ends[second ? 2 : 0] = record->size;

	if (source == TEXT) {
		add_text(record, value);
	} else if (source == ADDRESS || source == MESSAGE) {
		/* sendto's length is a sixth argument, so the family decides how much there is. */
		__u16 family = 0;
		bpf_probe_read_user(&family, 2, (void *)value);
		__u64 given = base == NO_ARGUMENT ? 110 : argument(record, base);
		add_bytes(record, value, family == 1 ? given : family == 10 ? 24 : 16, 110);
	} else if (source == STRUCTURE) {
		add_bytes(record, value, 24, 24);
	} else if (source == ARGV) {
		struct listing listing = { record, value };
		bpf_loop(256, add_argument, &listing, 0);
	}
	record->ends[second ? 3 : 1] = record->size;
	return 1;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_call, struct pt_regs *registers, long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 number = registers->orig_ax;
	__u32 i386 = task->thread_info.status & TS_COMPAT ? 1 : 0;
	if (number >= CALLS) {
		if (number >> 30 == 1 && result != -ENOSYS && sandboxed_pid(task))
			__sync_fetch_and_add(&settings.lost, 1); /* The x32 calls are not read. */
		return 0;
	}
	struct shape *shape = i386 ? &settings.shapes[1][number] : &settings.shapes[0][number];
	if (!shape->wanted || (shape->failures_only && result >= 0))
		return 0;
	struct record *record = begin(task, 0, number);
	if (!record)
		return 0;
	record->result = result;
	if (i386) {
		record->marks = I386;
		record->result = (int)result;
		record->arguments[0] = (__u32)registers->bx;
		record->arguments[1] = (__u32)registers->cx;
		record->arguments[2] = (__u32)registers->dx;
		record->arguments[3] = (__u32)registers->si;
		record->arguments[4] = (__u32)registers->di;
		asm volatile("" ::: "memory"); /* Merged loads would lose their relocations. */
	} else {
		record->arguments[0] = registers->di;
		record->arguments[1] = registers->si;
		record->arguments[2] = registers->dx;
		record->arguments[3] = registers->r10;
		record->arguments[4] = registers->r8;
	}
	if (!fill(record, shape->slots[0].source, shape->slots[0].base, shape->slots[0].argument, 0))
		return 0;
	fill(record, shape->slots[1].source, shape->slots[1].base, shape->slots[1].argument, 1);
	return submit(record);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	struct record *record = begin(parent, 1, FORK);
	if (!record)
		return 0;
	record->result = sandboxed_pid(child);
	return record->result == record->pid ? 0 : submit(record);
}

struct spool { struct record *record; __u64 at, end; };

static long send_arguments(__u32 index, struct spool *spool)
{
	struct record *record = spool->record;
	if (spool->at >= spool->end)
		return 1;
	record->size = 0;
	add_bytes(record, spool->at, spool->end - spool->at, NAME_BYTES);
	spool->at += NAME_BYTES;
	return submit(record);
}

/* The arguments come from the new program's own stack, where no other thread can change them. They go first. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid, struct linux_binprm *binary)
{
	struct record *record = begin(task, 2, ARGUMENTS);
	if (!record)
		return 0;
	struct spool spool = { record, task->mm->arg_start, task->mm->arg_end };
	bpf_loop(2048, send_arguments, &spool, 0);

	record->kind = EXEC;
	record->size = 0;
	record->marks |= BPF_CORE_READ(binary, file, f_inode, i_nlink) ? 0 : NAMELESS;
	record->marks |= BPF_CORE_READ(binary, interp) == BPF_CORE_READ(binary, filename) ? 0 : SCRIPT;
	add_working_folder(record, task);
	record->ends[0] = record->size;
	long size = bpf_probe_read_kernel_str(tail(record), NAME_BYTES, BPF_CORE_READ(binary, filename));
	record->size += size > 0 ? size : 0;
	record->ends[1] = record->size;
	add_file(record, BPF_CORE_READ(binary, file));
	record->ends[2] = record->ends[3] = record->size;
	return submit(record);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	struct record *record = task->signal->live.counter ? NULL : begin(task, 3, EXIT);
	if (!record)
		return 0;
	record->result = task->signal->group_exit_code ?: task->exit_code;
	return submit(record);
}
