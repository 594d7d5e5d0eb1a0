// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/abilities.hpp"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/arch/x86_64/kernel_interface.hpp"
#include "nee/backend/router.hpp"
#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr const char *TRACEFS = "/sys/kernel/tracing";
constexpr const char *SGX_DEVICE = "/dev/sgx_enclave";

Diagnosis try_pmu()
{
	return try_event(
		user_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES), OWN_EVENTS_LEVEL,
		{"the CPU shows no cycle counter, so cpu-clock is sampled instead",
		 "give the virtual machine a PMU (QEMU's -cpu host), or use real hardware"});
}

// Yama always lets a parent trace its child, so a child tries it on its parent.
Diagnosis try_attaching()
{
	const std::string memory = format("/proc/%d/mem", getpid());
	int status = 0;
	const pid_t child = fork();

	if (!child)
		_exit(open(memory.c_str(), O_RDONLY) < 0);
	if (child > 0 && waitpid(child, &status, 0) == child && !status)
		return {};
	const int scope = sysctl_value("yama/ptrace_scope");
	if (!scope)
		return {"a security module denies ptrace", "allow ptrace in its policy"};
	return {format("kernel.yama.ptrace_scope is %d", scope),
		scope < 3 ? "sudo sysctl kernel.yama.ptrace_scope=0"
			  : "reboot with a lower kernel.yama.ptrace_scope"};
}

Diagnosis try_kernel_names()
{
	std::ifstream symbols("/proc/kallsyms");
	if (!symbols)
		return kernel_lacks("/proc/kallsyms", "CONFIG_KALLSYMS");
	// Per-CPU symbols come first, and the address of some is really zero.
	for (std::string line; getline(symbols, line);) {
		std::string_view rest = line;
		const auto address = parse_hex(take_word(rest));
		if (lower_case(take_word(rest)) != "t")
			continue;
		if (address.value_or(0))
			return {};
		break;
	}
	if (const int restriction = sysctl_value("kptr_restrict"))
		return {format("kernel.kptr_restrict is %d", restriction),
			"sudo sysctl kernel.kptr_restrict=0"};
	return event_denied(KERNEL_EVENTS_LEVEL);
}

Diagnosis try_tracepoints()
{
	if (!access(format("%s/events/sched/sched_switch/id", TRACEFS).c_str(), R_OK))
		return {};
	if (is_denial(errno))
		return {format("%s is not yours to read", TRACEFS), "run as root"};
	if (access(TRACEFS, F_OK))
		return kernel_lacks("tracefs", "CONFIG_FTRACE");
	return {"tracefs is not mounted", format("sudo mount -t tracefs nodev %s", TRACEFS)};
}

Diagnosis try_bpf()
{
	const bpf_insn return_zero[] = {{BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0},
					{BPF_JMP | BPF_EXIT, 0, 0, 0, 0}};
	bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_TRACEPOINT;
	attr.insns = reinterpret_cast<uintptr_t>(return_zero);
	attr.insn_cnt = std::size(return_zero);
	attr.license = reinterpret_cast<uintptr_t>("GPL");
	if (Fd(syscall(arch::BPF_SYSTEM_CALL, BPF_PROG_LOAD, &attr, sizeof(attr))))
		return {};
	if (is_denial(errno))
		return {"loading a program needs CAP_BPF and CAP_PERFMON",
			geteuid() ? "run as root" : "give the container those, or run outside it"};
	return kernel_lacks("BPF tracing", "CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS");
}

Diagnosis try_btf()
{
	if (!access("/sys/kernel/btf/vmlinux", R_OK))
		return {};
	return kernel_lacks("BTF", "CONFIG_DEBUG_INFO_BTF");
}

Diagnosis try_sgx()
{
	if (Fd(open(SGX_DEVICE, O_RDWR | O_CLOEXEC)))
		return {};
	if (is_denial(errno))
		return {format("%s is not yours to open", SGX_DEVICE),
			format("join the group that owns %s", SGX_DEVICE)};
	if (!arch::cpu_has_sgx())
		return {"this CPU has no SGX",
			"use one that has; or, for tests, boot our kernel with sgx_model=on"};
	return {format("the CPU has SGX, but there is no %s", SGX_DEVICE),
		"enable SGX in the firmware, for a kernel with CONFIG_X86_SGX"};
}

} // namespace

std::vector<Ability> try_abilities()
{
	std::vector<Ability> abilities;
	const auto add = [&](const char *name, const char *purpose, Diagnosis found) {
		abilities.emplace_back(name, purpose, std::move(found));
	};

	add("sampling", "profile your own processes", try_cpu_clock(OWN_EVENTS_LEVEL));
	add("attach", "probe a process of yours that is running", try_attaching());
	for (Ability &backend : diagnose_backends())
		abilities.push_back(std::move(backend));
	add("sgx", "run, profile and probe enclaves", try_sgx());
	add("pmu", "count and sample cycles", try_pmu());
	add("kernel", "sample time in the kernel", try_cpu_clock(KERNEL_EVENTS_LEVEL));
	add("kallsyms", "name kernel functions and BPF programs", try_kernel_names());
	add("system-wide", "measure every CPU, with -a", try_cpu_clock(SYSTEM_EVENTS_LEVEL));
	add("tracepoints", "count and trace the kernel's tracepoints", try_tracepoints());
	add("bpf", "load programs, for --bpf, --by and bench", try_bpf());
	add("btf", "attach fentry, LSM and CO-RE programs", try_btf());
	return abilities;
}

} // namespace nee
