/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_LOADED_CODE_HPP
#define PERF_NEE_BPF_LOADED_CODE_HPP

#include <algorithm>
#include <linux/bpf.h>
#include <string>
#include <vector>

namespace nee {

// The helper that the instruction calls, or BPF_FUNC_unspec.
inline bpf_func_id helper_called_by(const bpf_insn &insn)
{
	return insn.code == (BPF_JMP | BPF_CALL) && !insn.src_reg ? bpf_func_id(insn.imm)
								  : BPF_FUNC_unspec;
}

// A user's program as libbpf gave it to the kernel: relocated, and followed by the functions that
// it calls. It names its maps by descriptor, so it can be loaded again while its object lasts.
struct LoadedCode {
	std::string name;
	std::vector<bpf_insn> instructions;

	bool calls(bpf_func_id helper) const
	{
		return std::any_of(
			instructions.begin(), instructions.end(),
			[&](const bpf_insn &insn) { return helper_called_by(insn) == helper; });
	}
};

} // namespace nee

#endif
