/* The bytes that the eBPF and ptrace recorders take and give. capture/ebpf/layout.py describes the same. */

#define CALLS 512
#define NO_ARGUMENT 7

enum source { NOTHING, PATH, OPENED, TEXT, ADDRESS, MESSAGE, STRUCTURE, ARGV, WORKING_FOLDER, SOCKET };
enum kind { FORK = CALLS, EXEC, ARGUMENTS, EXIT, HEADER, TRAILER };
enum mark { I386 = 1, UNREADABLE = 2, CUT = 4, NAMELESS = 8, SCRIPT = 16, DATAGRAM = 32, RESOLVED = 64, UNTRACED = 128 };

/* Each slot fills two parts of a record: a path that the kernel resolved, and bytes from the subject's memory. */
struct slot { __u8 source, base, argument; };

#define RECORD_HEAD \
	__u64 time; \
	__s64 result; \
	__u64 arguments[5]; \
	__u64 inode; \
	__u32 device, pid; \
	__u16 kind, marks, ends[4]; \
	__u32 size;
