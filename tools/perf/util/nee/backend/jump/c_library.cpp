// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/c_library.hpp"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/env/mapped_files.hpp"
#include "nee/image/flow/file_windows.hpp"

namespace nee {
namespace {

// glibc describes its control block for debuggers, by a field's bits, count and offset.
constexpr char TID_DESCRIPTION[] = "_thread_db_pthread_tid";

uint32_t tid_offset_in(const void *description)
{
	uint32_t words[3];
	memcpy(words, description, sizeof(words));
	return words[0] == 32 && words[1] == 1 && words[2] < PAGE_BYTES ? words[2] : 0;
}

// An argument that has a value, or with LWFP_OP_NE, any other.
struct Test {
	uint64_t value;
	lwfp_op comparison = LWFP_OP_EQ;
};

constexpr Test ANY = {UINT64_MAX, LWFP_OP_NE}, NOT_NULL = {0, LWFP_OP_NE};

struct Guard {
	const char *function;
	int byte; // to set; or negative, to have the stubs ask for their ids again
	std::vector<Test> arguments;
};

// libseccomp tries these calls with arguments that must fail, to see what the kernel has.
std::vector<Guard> guards()
{
	const std::vector<Guard> by_prctl = {
		{"prctl",
		 STUB_NO_SYSTEM_CALLS,
		 {{PR_SET_SECCOMP}, {SECCOMP_MODE_FILTER}, NOT_NULL}},
		{"prctl", STUB_NO_SYSTEM_CALLS, {{PR_SET_SECCOMP}, {SECCOMP_MODE_STRICT}}},
		{"prctl", STUB_NO_CLOCK, {{PR_SET_SECCOMP}, {SECCOMP_MODE_STRICT}}},
		{"prctl", STUB_NO_CLOCK, {{PR_SET_TSC}, {PR_TSC_SIGSEGV}}}};
	std::vector<Guard> all = {
		{"syscall",
		 STUB_NO_SYSTEM_CALLS,
		 {{arch::SYS_SECCOMP}, {SECCOMP_SET_MODE_FILTER}, ANY, NOT_NULL}},
		{"syscall",
		 STUB_NO_SYSTEM_CALLS,
		 {{arch::SYS_SECCOMP}, {SECCOMP_SET_MODE_STRICT}, {0}}},
		{"syscall", STUB_NO_CLOCK, {{arch::SYS_SECCOMP}, {SECCOMP_SET_MODE_STRICT}, {0}}},
		// The children of these run on their parent's memory, where its ids are.
		{"vfork", -1, {}},
		{"posix_spawn", -1, {}},
		{"posix_spawnp", -1, {}}};
	for (Guard guard : by_prctl) {
		all.push_back(guard);
		guard.function = "syscall";
		guard.arguments.insert(guard.arguments.begin(), {arch::SYS_PRCTL});
		all.push_back(guard);
	}
	return all;
}

Expression conditions_of(const Guard &guard)
{
	Expression code;
	for (size_t index = 0; index < guard.arguments.size(); index++) {
		const Test &test = guard.arguments[index];
		code.push_back({LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[index]});
		if (test.comparison == LWFP_OP_EQ)
			code.push_back({LWFP_OP_ZEXT, 0, 32});
		code.insert(code.end(), {{LWFP_OP_CONST, 0, test.value},
					 {test.comparison, 0, 0},
					 {LWFP_OP_REQUIRE, 0, 0}});
	}
	return code;
}

void emit_guards(arch::Emitter &code, const arch::StubSite &site, const std::vector<Guard> &all)
{
	for (const Guard &guard : all) {
		const Expression conditions = conditions_of(guard);
		arch::StubBody body(code, site, conditions);
		if (guard.byte < 0)
			body.forget_pid();
		else
			body.store_byte(site.shared_bytes + guard.byte, 1);
		body.finish();
	}
}

std::shared_ptr<const ElfImage> open_file(const Process &process, const Mapping &mapping,
					  LibraryFiles &files)
{
	const auto [known, is_new] = files.try_emplace({mapping.device, mapping.inode});
	if (Result<Fd> file = is_new ? process.open_mapped(mapping) : Error()) {
		// Its debug file would only slow this down.
		const auto nothing = [](const std::string &) { return Result<Fd>(Error()); };
		if (auto elf = ElfImage::open(std::move(*file), mapping.path, nothing))
			known->second = std::move(*elf);
	}
	return known->second;
}

bool arm_guards(Pause &pause, PatchedProcess &patched, const Scratch &scratch,
		const std::shared_ptr<const ElfImage> &elf, uint64_t bias)
{
	static const char USER = 0;
	const auto finder = windows_in_file(elf, bias, Loader::System);
	const std::vector<Guard> all = guards();
	std::set<uint64_t> essential;
	bool placed = true;
	for (const Symbol &symbol : elf->symbols()) {
		const uint64_t site = symbol.address + bias;
		if (symbol.name == TID_DESCRIPTION) {
			const auto bytes = elf->bytes_at({symbol.address, symbol.address + 12});
			patched.set_tid_offset(bytes.empty() ? 0 : tid_offset_in(bytes.data()));
		}
		std::vector<Guard> own;
		uint32_t needed = 0;
		for (const Guard &guard : all) {
			if (symbol.name != guard.function || symbol.kind != Symbol::Kind::Code)
				continue;
			own.push_back(guard);
			needed |= arch::registers_read(conditions_of(guard));
		}
		if (own.empty())
			continue;
		if (needed)
			essential.insert(site);
		if (!patched.place(pause, site, *finder, pause.window_limits(needed))) {
			placed &= !needed;
			continue;
		}
		const auto emit = [own, scratch](arch::Emitter &code, arch::StubSite where) {
			scratch.describe(where);
			emit_guards(code, where, own);
		};
		patched.attach(site, &USER, {emit});
	}
	for (const auto &[site, cause] : patched.commit(pause))
		placed &= !essential.count(site);
	return placed && !essential.empty();
}

} // namespace

bool is_named(std::string_view path, std::initializer_list<std::string_view> starts)
{
	return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) {
		return starts_with(base_name(path), start);
	});
}

bool is_c_library(std::string_view path)
{
	return is_named(path, {"libc.so", "libc-2.", "ld-musl"});
}

CLibrary guard_c_library(Pause &pause, PatchedProcess &patched, const Scratch &scratch,
			 LibraryFiles &files)
{
	const Process &process = pause.process();
	bool is_dynamic = false;
	for (const Mapping &mapping : process.mappings()) {
		is_dynamic |= is_named(mapping.path, {"ld-"});
		if (!mapping.executable || !is_c_library(mapping.path))
			continue;
		const auto elf = open_file(process, mapping, files);
		const auto bias = elf ? bias_of(*elf, mapping) : std::nullopt;
		return bias && arm_guards(pause, patched, scratch, elf, *bias)
			       ? CLibrary::Guarded
			       : CLibrary::Unguarded;
	}
	if (is_dynamic)
		return CLibrary::Awaited;
	const std::optional<Executable> program = process.executable();
	const Mapping *text = program ? process.mapping_at(program->entry) : nullptr;
	const auto elf = text ? open_file(process, *text, files) : nullptr;
	return elf && elf->go_functions() ? CLibrary::Go : CLibrary::Unguarded;
}

uint32_t own_tid_offset()
{
	const void *description = dlsym(RTLD_DEFAULT, TID_DESCRIPTION);
	return description ? tid_offset_in(description) : 0;
}

} // namespace nee
