/* SPDX-License-Identifier: GPL-2.0 */
/* BPF programs that are in the kernel, whoever put them there. */
#ifndef PERF_NEE_HOOKCOST_LOADED_PROGRAMS_HPP
#define PERF_NEE_HOOKCOST_LOADED_PROGRAMS_HPP

#include <functional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// What the kernel has added up while some process had it counting.
struct RunTotals {
	uint64_t runs = 0;
	uint64_t ns = 0;
	uint64_t skipped = 0; // because the program would have run inside itself
};

// The descriptor keeps it loaded, though not attached.
struct LoadedProgram {
	Fd fd{};
	uint32_t id = 0;
	std::string name;	 // in full if it has BTF
	std::string kernel_name; // cut to 15 bytes
	std::string type;
	std::string tag;
	uint32_t function = 0; // its id in its own BTF, if it has any
	uint32_t verifier_steps = 0;
	uint32_t translated_bytes = 0;
	uint32_t jit_bytes = 0;

	static Result<LoadedProgram> describe(Fd fd);
	RunTotals totals() const;
};

// In the order of their ids, from the first one above `after`.
Status for_each_loaded_program(const std::function<void(LoadedProgram)> &visit, uint32_t after = 0);
Result<std::vector<LoadedProgram>> loaded_programs();

// "all", or ids, names and globs with commas between them.
class ProgramChoice {
public:
	static Result<ProgramChoice> parse(std::string_view text);

	bool takes(uint32_t id, const std::string &name);
	bool takes(const LoadedProgram &program);
	// Fails if some part has taken nothing so far.
	Status check_all_found(bool names_may_come = false) const;

private:
	struct Part {
		std::string text;
		bool found;
	};

	std::vector<Part> parts_; // none for all
};

// The kernel keeps RunTotals for as long as this is open.
Result<Fd> enable_run_totals();

} // namespace nee

#endif
