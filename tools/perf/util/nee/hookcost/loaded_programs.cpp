// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/loaded_programs.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fnmatch.h>
#include <memory>

#include "nee/base/text.hpp"
#include "nee/bpf/object.hpp"

namespace nee {
namespace {

using Btf = std::unique_ptr<btf, decltype(&btf__free)>;

Error refusal(const char *action)
{
	const int code = errno;
	const std::string cause =
		code == EPERM ? "that needs root, or CAP_SYS_ADMIN" : bpf_failure_text(code);
	return {format("cannot %s: %s", action, cause.c_str()), code};
}

btf *kernel_types()
{
	static const Btf types(btf__parse_raw("/sys/kernel/btf/vmlinux"), btf__free);
	return types.get();
}

// A module's types are numbered on from the kernel's.
Btf types_of(uint32_t object, bool &is_kernel)
{
	const Fd fd(bpf_btf_get_fd_by_id(object));
	char name[sizeof("vmlinux") + 1] = "";
	bpf_btf_info info = {};
	uint32_t size = sizeof(info);
	info.name = reinterpret_cast<uintptr_t>(name);
	info.name_len = sizeof(name);
	if (fd && bpf_obj_get_info_by_fd(fd.get(), &info, &size))
		info.kernel_btf = errno == ENOSPC;

	is_kernel = info.kernel_btf && std::string_view(name) == "vmlinux";
	if (!fd || is_kernel)
		return {nullptr, btf__free};
	return {btf__load_from_kernel_by_id_split(object,
						  info.kernel_btf ? kernel_types() : nullptr),
		btf__free};
}

} // namespace

std::string btf_name(uint32_t btf_object, uint32_t type)
{
	bool is_kernel;
	const Btf own = types_of(btf_object, is_kernel);
	const btf *types = is_kernel ? kernel_types() : own.get();
	const btf_type *found = types ? btf__type_by_id(types, type) : nullptr;
	const char *name = found ? btf__name_by_offset(types, found->name_off) : nullptr;
	return name ? name : "";
}

Result<LoadedProgram> LoadedProgram::describe(Fd fd)
{
	bpf_func_info first = {};
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	info.func_info = reinterpret_cast<uintptr_t>(&first);
	info.func_info_rec_size = sizeof(first);
	info.nr_func_info = 1;
	if (bpf_obj_get_info_by_fd(fd.get(), &info, &size))
		return refusal("describe a BPF program");

	LoadedProgram program;
	program.fd = std::move(fd);
	program.id = info.id;
	program.kernel_name = info.name;
	program.function = first.type_id;
	program.name = first.type_id ? btf_name(info.btf_id, first.type_id) : "";
	if (program.name.empty())
		program.name = program.kernel_name;
	const char *type = libbpf_bpf_prog_type_str(bpf_prog_type(info.type));
	program.type = type ? type : format("type %u", info.type);
	for (const uint8_t byte : info.tag)
		program.tag += format("%02x", byte);
	program.verifier_steps = info.verified_insns;
	program.translated_bytes = info.xlated_prog_len;
	program.jit_bytes = info.jited_prog_len;
	return program;
}

RunTotals LoadedProgram::totals() const
{
	bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	bpf_obj_get_info_by_fd(fd.get(), &info, &size);
	return {info.run_cnt, info.run_time_ns, info.recursion_misses};
}

Status for_each_loaded_program(const std::function<void(LoadedProgram)> &visit, uint32_t after)
{
	while (!bpf_prog_get_next_id(after, &after)) {
		Fd fd(bpf_prog_get_fd_by_id(after));
		if (fd)
			visit(NEE_TRY(LoadedProgram::describe(std::move(fd))));
		else if (errno != ENOENT)
			break;
	}
	return errno == ENOENT ? Status() : refusal("list the BPF programs");
}

Result<std::vector<LoadedProgram>> loaded_programs()
{
	std::vector<LoadedProgram> programs;
	NEE_CHECK(for_each_loaded_program(
		[&](LoadedProgram program) { programs.push_back(std::move(program)); }));
	return programs;
}

Result<ProgramChoice> ProgramChoice::parse(std::string_view text)
{
	ProgramChoice choice;
	if (lower_case(trim(text)) == "all")
		return choice;
	for (size_t start = 0, end = 0; end < text.size() || !start; start = end + 1) {
		end = std::min(text.find(',', start), text.size());
		choice.parts_.push_back(
			{std::string(trim(text.substr(start, end - start))), false});
		if (choice.parts_.back().text.empty())
			return fail(
				"--bpf-prog takes all, or ids and names with commas between them");
	}
	return choice;
}

bool ProgramChoice::takes(uint32_t id, const std::string &name)
{
	bool taken = parts_.empty();
	for (Part &part : parts_) {
		const auto number = parse_number(part.text);
		if (number ? *number == id
			   : !fnmatch(part.text.c_str(), name.c_str(), FNM_CASEFOLD))
			taken = part.found = true;
	}
	return taken;
}

bool ProgramChoice::takes(const LoadedProgram &program)
{
	const bool by_name = takes(program.id, program.name);
	return takes(program.id, program.kernel_name) || by_name;
}

Status ProgramChoice::check_all_found(bool names_may_come) const
{
	for (const Part &part : parts_) {
		if (!part.found && (!names_may_come || parse_number(part.text)))
			return fail(
				"no loaded BPF program has the %s '%s'; see perf nee list --bpf-prog",
				parse_number(part.text) ? "id" : "name", part.text.c_str());
	}
	return {};
}

Result<Fd> enable_run_totals()
{
	Fd fd(bpf_enable_stats(BPF_STATS_RUN_TIME));
	if (!fd)
		return refusal("count the runs of BPF programs");
	return fd;
}

} // namespace nee
