// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/counting_hooks.hpp"

#include <bpf/libbpf.h>
#include <linux/lwfp.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/arch/x86_64/bench_targets.hpp"
#include "nee/backend/diagnosis.hpp"
#include "nee/base/text.hpp"
#include "nee/target/process.hpp"

namespace nee {
namespace {

using Prepared = Result<std::unique_ptr<BenchHook>>;
using Attach = std::function<Result<Fd>(const Fd &program)>;

constexpr uint64_t RETURN_PROBE = 1;

class CountingHook : public BenchHook {
public:
	CountingHook(Fd program, Attach attach)
		: program_(std::move(program)), attach_(std::move(attach))
	{
	}

	Status attach() override
	{
		link_ = NEE_TRY(attach_(program_));
		return {};
	}

	Status detach() override
	{
		link_.reset();
		return {};
	}

private:
	Fd program_;
	Attach attach_;
	Fd link_;
};

Prepared prepare(const PerCpuValue &counter, const ProgramKind &kind, Attach attach)
{
	Assembler code;
	const Assembler::Label done = code.new_label();
	code.find_value(counter.map(), done);
	code.compute(BPF_MOV, R2, 1);
	code.add_to(R0, 0, R2);
	code.place(done);
	// On a perf event, zero also means that no sample is wanted.
	code.return_value(0);

	std::unique_ptr<BenchHook> hook = std::make_unique<CountingHook>(
		NEE_TRY(code.load_program("nee_count", kind)), std::move(attach));
	// For some kinds, only attaching shows that the kernel lacks them.
	NEE_CHECK(hook->attach());
	NEE_CHECK(hook->detach());
	return hook;
}

Prepared prepare_on_event(const PerCpuValue &counter, bpf_prog_type type, perf_event_attr attr)
{
	attr.size = sizeof(attr);
	attr.sample_period = 1;
	return prepare(counter, {type}, [attr](const Fd &program) -> Result<Fd> {
		Fd event = open_perf_event(attr, 0);
		if (!event || ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program.get()))
			return fail_errno("cannot attach a BPF program");
		return event;
	});
}

std::optional<uint64_t> number_in(const std::string &path)
{
	const Result<std::string> text = read_file(path);
	return text ? parse_number(trim(*text)) : std::nullopt;
}

Result<perf_event_attr> event_of(const char *pmu, const char *option)
{
	const auto type = pmu_type(pmu);
	if (!type)
		return fail("this kernel was built without %s", option);
	perf_event_attr attr = {};
	attr.type = *type;
	return attr;
}

Prepared tracepoint(const PerCpuValue &counter)
{
	for (const char *root : {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"}) {
		const auto id = number_in(format("%s/events/syscalls/sys_enter_getppid/id", root));
		if (!id)
			continue;
		perf_event_attr attr = {};
		attr.type = PERF_TYPE_TRACEPOINT;
		attr.config = *id;
		return prepare_on_event(counter, BPF_PROG_TYPE_TRACEPOINT, attr);
	}
	return fail("tracefs is not mounted, or this kernel lacks CONFIG_FTRACE_SYSCALLS");
}

Prepared raw_tracepoint(const PerCpuValue &counter)
{
	return prepare(counter, {BPF_PROG_TYPE_RAW_TRACEPOINT},
		       [](const Fd &program) { return attach_program(program, "sys_enter"); });
}

int getppid_btf_id()
{
	const libbpf_print_fn_t printer = libbpf_set_print(nullptr);
	int id = 0;
	for (const char *name : arch::GETPPID_NAMES)
		id = id > 0 ? id : libbpf_find_vmlinux_btf_id(name, BPF_TRACE_FENTRY);
	libbpf_set_print(printer);
	return id;
}

Prepared trampoline(const PerCpuValue &counter, bpf_attach_type side)
{
	if (access("/sys/kernel/btf/vmlinux", F_OK))
		return fail("this kernel was built without CONFIG_DEBUG_INFO_BTF");
	static const int function = getppid_btf_id();
	if (function <= 0)
		return fail("this kernel's BTF lacks %s", arch::GETPPID_NAMES[0]);
	return prepare(counter, {BPF_PROG_TYPE_TRACING, side, uint32_t(function)},
		       [](const Fd &program) { return attach_program(program); });
}

Prepared kprobe(const PerCpuValue &counter, uint64_t config)
{
	perf_event_attr attr = NEE_TRY(event_of("kprobe", "CONFIG_KPROBE_EVENTS"));
	attr.config = config;
	attr.kprobe_func = reinterpret_cast<uintptr_t>(arch::GETPPID_NAMES[0]);
	return prepare_on_event(counter, BPF_PROG_TYPE_KPROBE, attr);
}

Prepared uprobe(const PerCpuValue &counter)
{
	perf_event_attr attr = NEE_TRY(event_of("uprobe", "CONFIG_UPROBE_EVENTS"));
	const Process self = NEE_TRY(Process::open(getpid()));
	const Mapping *code = self.mapping_at(workload_function_address());
	if (!code)
		return fail("cannot find perf's own code");
	attr.uprobe_path = reinterpret_cast<uintptr_t>("/proc/self/exe");
	attr.probe_offset = workload_function_address() - code->start + code->offset;
	return prepare_on_event(counter, BPF_PROG_TYPE_KPROBE, attr);
}

Result<Fd> open_probe_set(const perf_event_attr &attr, const Fd &program)
{
	const lwfp_bpf bpf = {sizeof(bpf), 0, program.get(), 0, 0};
	lwfp_site site = {};
	site.addr = workload_function_address();
	const lwfp_sites sites = {
		sizeof(sites), 0, getpid(), 1, sizeof(site), 0, reinterpret_cast<uintptr_t>(&site)};

	Fd set = open_perf_event(attr, 0);
	if (!set || ioctl(set.get(), LWFP_IOC_ATTACH_BPF, &bpf) ||
	    ioctl(set.get(), LWFP_IOC_ADD, &sites) < 0)
		return fail_errno("cannot attach a BPF program");
	errno = -site.status;
	if (site.status)
		return fail_errno("cannot probe perf's own code");
	return set;
}

Prepared lwfp(const PerCpuValue &counter)
{
	perf_event_attr attr = NEE_TRY(event_of("lwfp", "CONFIG_LWFP"));
	attr.size = sizeof(attr);
	return prepare(counter, {BPF_PROG_TYPE_KPROBE},
		       [attr](const Fd &program) { return open_probe_set(attr, program); });
}

} // namespace

// LWFP comes last: once a process has used it, it examines each of that process's traps, which
// would add to the cost of a uprobe.
std::vector<HookKind> hook_kinds()
{
	using Counter = const PerCpuValue &;
	return {
		{"tracepoint", false, tracepoint},
		{"raw_tracepoint", false, raw_tracepoint},
		{"fentry", false, [](Counter to) { return trampoline(to, BPF_TRACE_FENTRY); }},
		{"fexit", false, [](Counter to) { return trampoline(to, BPF_TRACE_FEXIT); }},
		{"kprobe", false, [](Counter to) { return kprobe(to, 0); }},
		{"kretprobe", false, [](Counter to) { return kprobe(to, RETURN_PROBE); }},
		{"uprobe", true, uprobe},
		{"lwfp", true, lwfp},
	};
}

} // namespace nee
