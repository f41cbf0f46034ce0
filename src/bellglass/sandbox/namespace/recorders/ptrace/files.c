/* Asking the kernel what a stopped thread's descriptors, working folder and program are. */

#include "tracer.h"

#include <asm/stat.h>
#include <linux/kcmp.h>

#define PIDFD_THREAD O_EXCL
#define SOL_SOCKET 1
#define SO_TYPE 3
#define SOCK_STREAM 1
#define SOCK_SEQPACKET 5
#define LINK_BYTES 48

static const char deleted[] = " (deleted)";
static int proc;
/* The descriptors' folder of the thread that was last asked, since finding it costs more than reading a link in it. */
static int descriptors = -1, descriptors_of;

void open_proc(void)
{
	proc = require(sys(open, "/proc", O_PATH | O_CLOEXEC), "open /proc");
}

static char *put_entry(char *at, struct thread *thread, const char *name)
{
	return put_text(put_text(put_number(at, thread->id), "/"), name);
}

int open_of(struct thread *thread, const char *name)
{
	char link[LINK_BYTES];
	put_entry(link, thread, name);
	return sys(openat, proc, link, O_RDONLY);
}

/* The kernel adds a word to the path of a file that has lost its name, but a name may end in that word too. */
static void drop_deleted(struct thread *thread, struct part *part, int folder, const char *link)
{
	size_t size = sizeof deleted - 1;
	if (part->size < size || !same(part->data + part->size - size, deleted, size))
		return;
	char path[LINK_BYTES + NAME_BYTES];
	char *end = put_entry(path, thread, "root");
	memcpy(end, part->data, part->size);
	end[part->size] = 0;
	struct stat file = {}, named;
	sys(newfstatat, folder, link, &file);
	if (sys(newfstatat, proc, path, &named, AT_SYMLINK_NOFOLLOW) || named.st_ino != file.st_ino)
		part->size -= size;
	if (!file.st_nlink)
		thread->head.marks |= NAMELESS;
}

/* Returns the error, if any. */
static long resolve(struct thread *thread, struct part *part, int folder, const char *link)
{
	long size = sys(readlinkat, folder, link, part->data, NAME_BYTES);
	part->size = size < 0 ? 0 : size;
	drop_deleted(thread, part, folder, link);
	return size < 0 ? size : 0;
}

bool read_link(struct thread *thread, struct part *part, const char *name)
{
	char link[LINK_BYTES];
	put_entry(link, thread, name);
	return !resolve(thread, part, proc, link);
}

/* Returns our own descriptor of a thread's open file. Before Linux 6.9 only a process's first thread can be asked. */
static int borrow(struct thread *thread, int fd)
{
	bool shared = thread->id == thread->process || !sys(kcmp, thread->id, thread->process, KCMP_FILES);
	int owner = shared ? sys(pidfd_open, thread->process) : sys(pidfd_open, thread->id, PIDFD_THREAD);
	if (owner < 0)
		return owner;
	int ours = sys(pidfd_getfd, owner, fd);
	sys(close, owner);
	return ours;
}

bool read_descriptor(struct thread *thread, struct part *part, int fd)
{
	char link[LINK_BYTES];
	if (descriptors_of != thread->id) {
		sys(close, descriptors);
		put_entry(link, thread, "fd");
		descriptors = sys(openat, proc, link, O_PATH);
		descriptors_of = thread->id;
	}
	put_number(link, fd);
	long error = resolve(thread, part, descriptors, link);
	/* A process that is not dumpable has its descriptors' folder closed to us. */
	if (error == -EACCES && (fd = borrow(thread, fd)) >= 0) {
		put_number(put_text(link, "self/fd/"), fd);
		error = resolve(thread, part, proc, link);
		sys(close, fd);
	}
	return !error;
}

/* A thread's id may be used again, and a new program may change who owns the folder. */
void forget_descriptors(void)
{
	descriptors_of = 0;
}

void read_socket(struct thread *thread, int fd)
{
	struct stat file;
	int type, size = sizeof type;
	fd = borrow(thread, fd);
	if (fd < 0 || sys(fstat, fd, &file) || sys(getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &size)) {
		thread->head.marks |= UNREADABLE;
	} else {
		thread->head.inode = file.st_ino;
		thread->head.marks |= type == SOCK_STREAM || type == SOCK_SEQPACKET ? 0 : DATAGRAM;
	}
	if (fd >= 0)
		sys(close, fd);
}
