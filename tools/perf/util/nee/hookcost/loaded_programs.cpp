// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/loaded_programs.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fnmatch.h>

#include "nee/base/text.hpp"
#include "nee/bpf/btf_names.hpp"
#include "nee/bpf/object.hpp"

namespace nee {
namespace {

Error refusal(const char *action)
{
	const int code = errno;
	const std::string cause =
		code == EPERM ? "that needs root, or CAP_SYS_ADMIN" : bpf_failure_text(code);
	return {format("cannot %s: %s", action, cause.c_str()), code};
}

} // namespace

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
