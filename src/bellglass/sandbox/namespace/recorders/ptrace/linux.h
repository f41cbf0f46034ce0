/* System calls on x86-64, with no C library: the program is a few kilobytes, and runs on any distribution. */

#include <stdbool.h>
#include <stddef.h>

#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/ptrace.h>
#include <linux/signal.h>
#include <linux/types.h>

#pragma GCC visibility push(hidden)

/* Returns the result, or minus the error. */
static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
	return number;
}

#define SIX(number, a, b, c, d, e, f, ...) \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(name, ...) SIX(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
bool same(const void *one, const void *other, size_t size);

/* These write at `at`, end with a NUL, and return where that is. */
char *put_text(char *at, const char *text);
char *put_number(char *at, unsigned number);

/* Returns `result`, unless it is an error: then says what could not be done, and ends the tracer and so the subject. */
long require(long result, const char *what);
