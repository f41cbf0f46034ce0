/* The little of a C library that the tracer needs. */

#include "linux.h"

__asm__(".text\n.globl _start\n_start: mov (%rsp), %edi\nlea 8(%rsp), %rsi\ncall run");

void *memcpy(void *to, const void *from, size_t size)
{
	void *at = to;
	__asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(size) : : "memory");
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	void *at = to;
	__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(byte) : "memory");
	return to;
}

bool same(const void *one, const void *other, size_t size)
{
	for (size_t at = 0; at < size; at++)
		if (((const char *)one)[at] != ((const char *)other)[at])
			return false;
	return true;
}

char *put_text(char *at, const char *text)
{
	while ((*at = *text++))
		at++;
	return at;
}

char *put_number(char *at, unsigned number)
{
	if (number > 9)
		at = put_number(at, number / 10);
	*at++ = '0' + number % 10;
	*at = 0;
	return at;
}

long require(long result, const char *what)
{
	if (result < 0) {
		char line[128];
		char *end = put_text(put_text(line, "bellglass-ptrace: cannot "), what);
		end = result == -EPERM ? put_text(end, ": Operation not permitted") : put_number(put_text(end, ": error "), -result);
		sys(write, 2, line, put_text(end, "\n") - line);
		sys(exit_group, 1);
	}
	return result;
}
