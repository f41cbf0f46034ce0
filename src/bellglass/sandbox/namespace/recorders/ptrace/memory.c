/* Reading a stopped thread's memory. */

#include "tracer.h"

#include <linux/uio.h>

#define PAGE_BYTES 4096
#define USUAL_NAME_BYTES 256
#define MOST_WORDS (1 << 20)

/* Returns how many bytes could be read. */
size_t read_memory(struct thread *thread, __u64 address, void *to, size_t size)
{
	struct iovec ours = { to, size }, theirs = { (void *)address, size };
	long got = sys(process_vm_readv, thread->id, &ours, 1, &theirs, 1);
	return got < 0 ? 0 : got;
}

static size_t word_bytes(struct thread *thread)
{
	return thread->head.marks & I386 ? 4 : 8;
}

__u64 read_word(struct thread *thread, __u64 address, size_t index)
{
	__u64 word = 0;
	size_t size = word_bytes(thread);
	if (read_memory(thread, address + index * size, &word, size) < size)
		thread->head.marks |= UNREADABLE;
	return word;
}

/* Returns the length of a list that ends with a null pointer. */
size_t count_words(struct thread *thread, __u64 address)
{
	char words[512];
	size_t count = 0, size = word_bytes(thread), got;
	while (count < MOST_WORDS && (got = read_memory(thread, address + count * size, words, sizeof words)) >= size)
		for (size_t at = 0; at + size <= got; at += size, count++)
			if (same(words + at, &(__u64){ 0 }, size))
				return count;
	return count;
}

void add_bytes(struct thread *thread, struct part *part, __u64 address, size_t size)
{
	if (size > NAME_BYTES - part->size)
		thread->head.marks |= CUT;
	else if (read_memory(thread, address, part->data + part->size, size) < size)
		thread->head.marks |= UNREADABLE;
	else
		part->size += size;
}

/* Append a string and its NUL, or as much as fits. Returns whether it was whole. */
bool add_text(struct thread *thread, struct part *part, __u64 address)
{
	for (size_t most = USUAL_NAME_BYTES; part->size < NAME_BYTES; most = NAME_BYTES) {
		size_t size = PAGE_BYTES - address % PAGE_BYTES, room = NAME_BYTES - part->size;
		size = size < most ? size : most;
		size = read_memory(thread, address, part->data + part->size, size < room ? size : room);
		if (!size) {
			thread->head.marks |= UNREADABLE;
			return false;
		}
		for (address += size; size--;)
			if (!part->data[part->size++])
				return true;
	}
	part->data[NAME_BYTES - 1] = 0;
	thread->head.marks |= CUT;
	return false;
}
