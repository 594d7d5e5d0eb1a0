// SPDX-License-Identifier: GPL-2.0
#include "library_os.h"

/*
 * It runs on a stack of its own, where it saves the program's registers as a sigcontext has.
 * Meanwhile a word of the thread's page points to those.
 */
long system_call_entry(long number, long argument) __attribute__((visibility("hidden")));
asm(".local os_stack; .comm os_stack, 8192, 16\n"
	".text\n"
	".type system_call_entry, @function\n"
	"system_call_entry: .cfi_startproc\n"
	"pop %rcx; .cfi_def_cfa %rsp, 0; .cfi_register %rip, %rcx\n"
	"mov %rsp, %r11; .cfi_def_cfa_register %r11\n"
	"lea os_stack + 8192(%rip), %rsp; pushfq; push %rcx; push %r11\n"
	".cfi_def_cfa %rsp, 24; .cfi_rel_offset %rsp, 0; .cfi_rel_offset %rip, 8\n"
	"sub $120, %rsp; .cfi_adjust_cfa_offset 120\n"
	"mov %rdi, 104(%rsp); mov %rsp, %gs:48\n"
	"call emulate_system_call\n"
	"movq $0, %gs:48\n"
	"mov 128(%rsp), %rcx; mov 120(%rsp), %rsp\n"
	".cfi_def_cfa %rsp, 0; .cfi_val_offset %rsp, 0; .cfi_register %rip, %rcx\n"
	"jmp *%rcx; .cfi_endproc\n"
	".size system_call_entry, . - system_call_entry\n");

/* Its imports are what sets a library OS apart. Nothing resolves this one. */
asm(".data; .quad PalVirtualMemoryProtect; .text");

static const struct pal *pal;
static struct start *start;
static struct loaded *volatile program;

static VISIBLE long os_spin(long rounds)
{
	unsigned long state = 1;

	while (rounds--)
		state = (state ^ state >> 7) * 0x9e3779b97f4a7c15;
	return state;
}

VISIBLE long emulate_system_call(long number, long argument)
{
	if (number == SYS_SPIN)
		return os_spin(argument) & 1;
	if (number == SYS_FORK) {
		for (unsigned long sent = 0, size; (size = IMAGE_BYTES - sent); sent += size)
			PalStreamWrite(start->checkpoint, sent, &size, program->start + sent);
		return pal->ocall(OCALL_FORK, 0);
	}
	return pal->ocall(number == SYS_REPORT ? OCALL_REPORT : OCALL_NEXT_JOB, (void *)argument);
}

void os_main(const struct pal *the_pal)
{
	void (*program_main)(long (*system_call)(long, long), const struct start *start);
	struct loaded record;
	int copied;

	pal = the_pal;
	start = pal->public_state();
	record.bias = record.start = start->heap;
	copied = start->is_child && start->copies_code;
	program_main = load_image(pal, record.start, copied ? start->checkpoint :
				  (char *)pal->ocall(OCALL_READ_FILE, (void *)FILE_PROGRAM),
				  copied);
	program = &record;
	program_main(system_call_entry, start);
	program = 0;
}
