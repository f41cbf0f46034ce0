/* Writing records, many at a time. A full pipe holds the subject up, so none is lost. */

#include "tracer.h"

#include <linux/time.h>

static char buffer[1 << 16];
static size_t used;
static int output;

void open_output(const char *path)
{
	output = require(sys(open, path, O_WRONLY | O_CLOEXEC), "open its output");
}

__u64 now(void)
{
	struct timespec time;
	sys(clock_gettime, CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

void flush(void)
{
	for (size_t at = 0; at < used;) {
		long size = sys(write, output, buffer + at, used - at);
		if (size != -EINTR)
			at += require(size, "write its output");
	}
	used = 0;
}

/* Returns where the record's data goes, of which there are at most four parts. */
static char *begin(const struct head *head)
{
	__u64 size = sizeof *head + head->size, padded = sizeof size + (size + 7 & ~7);
	if (used + padded > sizeof buffer)
		flush();
	char *at = buffer + used;
	used += padded;
	__builtin_memset(buffer + used - 8, 0, 8);
	__builtin_memcpy(at, &size, sizeof size);
	__builtin_memcpy(at + sizeof size, head, sizeof *head);
	start_ticking();
	return at + sizeof size + sizeof *head;
}

void write_record(struct head *head, const struct part parts[4])
{
	head->size = 0;
	for (int index = 0; index < 4; index++)
		head->ends[index] = head->size += parts[index].size;
	char *data = begin(head);
	for (int index = 0; index < 4; index++)
		if (parts[index].size)
			memcpy(data + head->ends[index] - parts[index].size, parts[index].data, parts[index].size);
}

/* A record that is no call's. */
void write_note(enum kind kind, int process, long result, const char *data, size_t size)
{
	struct head head = { .time = now(), .result = result, .pid = process, .kind = kind, .size = size };
	memcpy(begin(&head), data, size);
}
