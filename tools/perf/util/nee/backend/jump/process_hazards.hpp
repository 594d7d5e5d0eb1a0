/* SPDX-License-Identifier: GPL-2.0 */
// What a process could do, with no notice, that some jumps would not survive.
#ifndef PERF_NEE_BACKEND_JUMP_PROCESS_HAZARDS_HPP
#define PERF_NEE_BACKEND_JUMP_PROCESS_HAZARDS_HPP

#include <map>

#include "nee/arch/x86_64/seccomp_code.hpp"
#include "nee/target/process.hpp"

namespace nee {

// What a stub does that a process may not allow.
struct StubNeeds {
	bool scratch = false;
	bool clock = false;
	bool ids = false;   // of its thread, by system calls
	bool reads = false; // by system calls
};

// Each question first takes in the mappings that are new.
class ProcessHazards {
public:
	ProcessHazards fork() const;

	// Whether it has code that can turn on seccomp without passing a hook.
	bool may_confine_unheard(const Process &process);
	// Fails if it can do so without passing a guard, and such a stub would then kill it.
	Status check(const Process &process, const StubNeeds &needs);
	// Whether it could run a copy of the file's code at this address, in memory that it has
	// made executable beforehand.
	bool may_copy(const Process &process, uint64_t address);
	// Moves on whenever a hazard appears.
	unsigned version(const Process &process);

private:
	struct FileText : Mapping {
		bool examined = false;
	};

	arch::SeccompUse seccomp_use(const Process &process);
	void update(const Process &process);
	void update_files(const std::vector<Mapping> &mappings);
	bool takes_copies(const Process &process, const Mapping &mapping) const;

	uint64_t mappings_version_ = 0;
	unsigned version_ = 0;
	// By inode and address. Text that has been swapped stays while its file is mapped.
	std::map<std::pair<uint64_t, uint64_t>, FileText> texts_;
	bool has_new_text_ = false;
	std::optional<arch::SeccompUse> seccomp_use_; // once that has been asked
	bool has_room_for_copies_ = false;
};

} // namespace nee

#endif
