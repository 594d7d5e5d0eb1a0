// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/enclave/library_os_guard.hpp"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

#include "nee/arch/x86_64/stubs/copy_guard.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/jump/patched_process.hpp"

namespace nee {
namespace {

constexpr uint64_t TABLE_BYTES = 256 << 10;

using Thread = EnclaveThreads::Thread;

bool is_forking(const Thread &thread)
{
	const uint64_t call = thread.system_call ? (*thread.system_call)[PERF_REG_X86_AX] : 0;

	return call == arch::SYS_FORK || call == arch::SYS_VFORK ||
	       (call == arch::SYS_CLONE &&
		!((*thread.system_call)[arch::ARGUMENT_REGISTERS[0]] & CLONE_THREAD));
}

bool is_loading(const arch::RegisterValues &registers)
{
	const uint64_t call = registers[PERF_REG_X86_AX];

	return call == arch::SYS_EXECVE || call == arch::SYS_EXECVEAT ||
	       (call == arch::SYS_MMAP && registers[arch::ARGUMENT_REGISTERS[2]] & PROT_EXEC);
}

// Until a thread has come into the program, Gramine is loading that, or restoring it in a child.
bool is_at_rest(const std::vector<Thread> &threads, const LibraryOs &os)
{
	bool has_started = false;

	for (const Thread &thread : threads) {
		const bool in_program = thread.address && !os.pal.holds(thread.address) &&
					!os.image.holds(thread.address);

		if (!in_program && thread.system_call &&
		    (is_forking(thread) || is_loading(*thread.system_call)))
			return false;
		has_started |= in_program || thread.system_call;
	}
	return has_started;
}

Status hold_at_rest(Pause &pause, const LibraryOs &os)
{
	do {
		const Result<const EnclaveThreads *> inside = pause.enclave_threads();

		if (!inside && inside.error().code != EAGAIN)
			return inside.error();
		if (inside && is_at_rest((*inside)->threads, os))
			return {};
	} while (pause.wait_for_loader());
	return fail("Gramine stays busy loading code or forking");
}

} // namespace

Status LibraryOsGuard::install(Pause &pause, PatchedProcess &patched, const Owner &owner,
			       const LibraryOs &os)
{
	static const char USER = 0;

	if (patched.is_armed(pause, os.write_site, &USER))
		return {};
	patched.set_guard(nullptr);
	NEE_CHECK(nee::hold_at_rest(pause, os));

	const SharedBlock table =
		NEE_TRY(SharedBlock::map(pause.mapper(), owner.name_for(ORIGINALS), TABLE_BYTES));
	const auto emit = [table](arch::Emitter &code, arch::StubSite) {
		arch::emit_copy_guard(code, table.address(0));
	};
	const auto unguarded = [](const Error &cause) {
		return fail("Gramine's fork cannot be kept from copying a jump: %s",
			    cause.message.c_str());
	};

	if (const auto placed = patched.place(pause, os.write_site, *os.windows,
					      pause.window_limits(UINT32_MAX));
	    !placed)
		return unguarded(placed.error());
	patched.attach(os.write_site, &USER, {emit});
	const PatchedProcess::Refusals refusals = patched.commit(pause);
	if (const auto refusal = refusals.find(os.write_site); refusal != refusals.end())
		return unguarded(refusal->second);
	patched.set_guard(std::make_shared<LibraryOsGuard>(table, os));
	return {};
}

LibraryOsGuard::LibraryOsGuard(SharedBlock table, LibraryOs os)
	: table_(std::move(table)), os_(std::move(os))
{
}

Status LibraryOsGuard::hold_at_rest(Pause &pause) const
{
	return nee::hold_at_rest(pause, os_);
}

Status LibraryOsGuard::note(const Overwrite &overwrite)
{
	const std::string &original = overwrite.original;
	const uint64_t at = sizeof(arch::OriginalsHeader) + count_ * sizeof(arch::OriginalsEntry);
	arch::OriginalsEntry entry = {overwrite.address, overwrite.address + original.size(), 0, 0,
				      0};

	if (original.empty())
		return {};
	if (at + sizeof(entry) + original.size() + original_bytes_ > TABLE_BYTES)
		return fail("the enclave has had as many jumps as one run can give it");

	const uint64_t place = TABLE_BYTES - (original_bytes_ += original.size());
	const size_t compared = std::min(overwrite.bytes.size(), sizeof(entry.first_bytes));

	original.copy(table_.bytes(place), original.size());
	entry.original = table_.address(place);
	memcpy(&entry.first_bytes, overwrite.bytes.data(), compared);
	memset(&entry.mask, 0xff, compared);
	memcpy(table_.bytes(at), &entry, sizeof(entry));
	table_.store(offsetof(arch::OriginalsHeader, count), ++count_);
	return {};
}

Result<bool> are_originals_in_use(Pause &pause, const OwnedMapping &table)
{
	arch::OriginalsHeader header = {};

	pause.reader()(table.start, &header, sizeof(header));
	if (!header.used)
		return false;

	const std::vector<Thread> &threads = NEE_TRY(pause.enclave_threads())->threads;
	return std::any_of(threads.begin(), threads.end(), is_forking);
}

} // namespace nee
