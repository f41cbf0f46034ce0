/* Filling a call's two slots. What the subject gave is read before the call, and what the kernel made of it after. */

#include "tracer.h"

#define ADDRESS_BYTES 110
#define STRUCTURE_BYTES 24
#define MOST_MESSAGES 1024
#define WORDS_PER_MESSAGE 8

static __u64 argument(struct thread *thread, int index, __u64 otherwise)
{
	return index == NO_ARGUMENT ? otherwise : thread->arguments[index];
}

/* The folder that a relative name starts from, or with no name the descriptor's own file. */
static void read_base(struct thread *thread, const struct slot *slot, struct part *base, const struct part *name)
{
	int fd = argument(thread, slot->base, AT_FDCWD);
	if (name->size && name->data[0] == '/')
		return;
	if (!(fd == AT_FDCWD ? read_link(thread, base, "cwd") : read_descriptor(thread, base, fd)))
		thread->head.marks |= UNREADABLE;
}

static void add_address(struct thread *thread, struct part *part, __u64 address, __u32 size)
{
	if (address && size)
		add_bytes(thread, part, address, size < ADDRESS_BYTES ? size : ADDRESS_BYTES);
}

static void add_destination(struct thread *thread, struct part *part, __u64 messages, size_t index)
{
	__u64 address = read_word(thread, messages, index * WORDS_PER_MESSAGE);
	if (address)
		add_address(thread, part, address, read_word(thread, messages, index * WORDS_PER_MESSAGE + 1));
}

/* The destinations of a batch after the first go in the second slot, each after its length. */
static void add_destinations(struct thread *thread, __u64 messages, __u32 count)
{
	struct part *all = &thread->parts[3], one;
	const char *last = thread->parts[1].data;
	size_t last_size = thread->parts[1].size;
	for (size_t index = 1; index < count && index < MOST_MESSAGES; index++) {
		one.size = 0;
		add_destination(thread, &one, messages, index);
		if (!one.size || (one.size == last_size && same(one.data, last, one.size)))
			continue;
		if (all->size + 1 + one.size > NAME_BYTES) {
			thread->head.marks |= CUT;
			return;
		}
		all->data[all->size++] = last_size = one.size;
		last = memcpy(all->data + all->size, one.data, one.size);
		all->size += one.size;
	}
}

void read_before(struct thread *thread)
{
	for (int index = 0; index < 2; index++) {
		const struct slot *slot = &thread->shape->slots[index];
		struct part *base = &thread->parts[2 * index], *bytes = base + 1;
		__u64 value = argument(thread, slot->argument, 0);
		switch (slot->source) {
		case PATH:
		case OPENED:
		case TEXT:
			if (value)
				add_text(thread, bytes, value);
			if (slot->source == PATH)
				read_base(thread, slot, base, bytes);
			break;
		case STRUCTURE:
			add_bytes(thread, bytes, value, STRUCTURE_BYTES);
			break;
		case ARGV:
			thread->argc = count_words(thread, value);
			break;
		case ADDRESS:
		case MESSAGE:
			if (slot->source == ADDRESS)
				add_address(thread, bytes, value, argument(thread, slot->base, ADDRESS_BYTES));
			else
				add_destination(thread, bytes, value, 0);
			if (thread->shape->handling == MANY_MESSAGES)
				add_destinations(thread, value, thread->arguments[thread->shape->count]);
			/* With no destination it is no news. */
			if (!bytes->size && !thread->parts[3].size && !(thread->head.marks & UNREADABLE)) {
				thread->shape = NULL;
				return;
			}
			__attribute__((fallthrough));
		case SOCKET:
			read_socket(thread, thread->arguments[0]);
		}
	}
}

void read_after(struct thread *thread, long result)
{
	for (int index = 0; index < 2; index++) {
		const struct slot *slot = &thread->shape->slots[index];
		struct part *base = &thread->parts[2 * index], *bytes = base + 1;
		if (slot->source == OPENED && result >= 0 && read_descriptor(thread, base, result)) {
			thread->head.marks |= RESOLVED;
		} else if (slot->source == OPENED) {
			read_base(thread, slot, base, bytes);
		} else if (slot->source == WORKING_FOLDER && !read_link(thread, base, "cwd")) {
			thread->head.marks |= UNREADABLE;
		} else if (slot->source == ARGV) {
			__u64 list = thread->arguments[slot->argument];
			for (size_t at = 0; at < thread->argc && add_text(thread, bytes, read_word(thread, list, at)); at++)
				;
		}
	}
}
