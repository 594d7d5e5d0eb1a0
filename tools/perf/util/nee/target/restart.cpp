// SPDX-License-Identifier: GPL-2.0
#include "nee/target/restart.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <elf.h>
#include <fcntl.h>
#include <map>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/arch/x86_64/payloads/restart_code.hpp"
#include "nee/base/text.hpp"
#include "nee/target/stopped_process.hpp"

namespace nee {
namespace {

using Strings = std::vector<std::string>;

Strings read_strings(const Process &process, const char *entry)
{
	Strings strings{};
	const Result<std::string> text = read_file(process.proc_path(entry));
	for (size_t at = 0; text && at < text->size(); at += strings.back().size() + 1)
		strings.emplace_back(text->c_str() + at);
	return strings;
}

template <typename T>
T read_value(const Process &process, uint64_t address)
{
	T value{};
	read_memory(process.live_thread(), address, &value, sizeof(value));
	return value;
}

Result<std::map<uint64_t, uint64_t>> read_auxiliary_vector(const Process &process)
{
	const std::string bytes = NEE_TRY(read_file(process.proc_path("auxv")));
	std::map<uint64_t, uint64_t> values;
	Elf64_auxv_t item;
	for (size_t at = 0; at + sizeof(item) <= bytes.size(); at += sizeof(item)) {
		memcpy(&item, bytes.data() + at, sizeof(item));
		values[item.a_type] = item.a_un.a_val;
	}
	return values;
}

// Whether the path leads the process to the file that it runs.
bool is_own_program(const Process &process, const std::string &path)
{
	const std::string seen = (starts_with(path, "/") ? "root" : "cwd/") + path;
	struct stat own, named;
	return !stat(process.proc_path("exe").c_str(), &own) &&
	       !stat(process.proc_path(seen).c_str(), &named) && own.st_dev == named.st_dev &&
	       own.st_ino == named.st_ino;
}

// What to give execve(), for a process whose own exec was of `path`. A process takes its name
// from the path, so that is kept if it can be.
std::pair<std::string, Strings> choose_exec(const Process &process, const std::string &path,
					    const Strings &given, const Strings &wanted)
{
	if (is_own_program(process, path))
		return {path, wanted};
	// It is a script, and the kernel has put its interpreter before it.
	const auto script = std::find(given.begin() + 1, given.end(), path);
	if (given == wanted && script != given.end())
		return {path, {script, given.end()}};
	for (const std::string &name : {given[0], process.proc_link("exe")}) {
		if (is_own_program(process, name))
			return {name, wanted};
	}
	return {"/proc/self/exe", wanted};
}

// New strings and lists, for the unused part of the stack. Strings that the process has already
// are not copied, as there is room for only about 128 KiB.
class StackData {
public:
	StackData(const Process &process, uint64_t stack, const Invocation &given) : start_(stack)
	{
		uint64_t address = read_value<uint64_t>(process, stack + sizeof(uint64_t));
		for (const Strings *strings : {&given.arguments, &given.environment}) {
			for (const std::string &text : *strings) {
				known_[text] = address;
				address += text.size() + 1;
			}
		}
	}

	uint64_t add(const std::string &text)
	{
		const auto found = known_.find(text);
		return found != known_.end() ? found->second : push(text.c_str(), text.size() + 1);
	}

	uint64_t add(const Strings &strings)
	{
		std::vector<uint64_t> list;
		for (const std::string &text : strings)
			list.push_back(add(text));
		list.push_back(0);
		return push(list.data(), list.size() * sizeof(uint64_t));
	}

	uint64_t start() const { return start_; }
	const std::string &bytes() const { return bytes_; }

private:
	uint64_t push(const void *data, size_t size)
	{
		bytes_.insert(0, static_cast<const char *>(data), size);
		return start_ -= size;
	}

	std::map<std::string_view, uint64_t> known_;
	uint64_t start_;
	std::string bytes_;
};

} // namespace

Invocation read_invocation(const Process &process)
{
	return {read_strings(process, "cmdline"), read_strings(process, "environ")};
}

Status restart_with(const Process &process, const Invocation &wanted)
{
	auto auxiliary = NEE_TRY(read_auxiliary_vector(process));
	const Invocation given = read_invocation(process);
	const uint64_t stack = NEE_TRY(read_process_stat(process.pid())).start_stack;
	if (auxiliary[AT_PHENT] != sizeof(Elf64_Phdr) || given.arguments.empty())
		return fail("it is not a 64-bit program");
	if (auxiliary[AT_SECURE])
		return fail("it runs with other privileges than its caller");

	const uint64_t linker = auxiliary[AT_BASE], name = auxiliary[AT_EXECFN];
	const uint64_t entry = linker ? linker + read_value<Elf64_Ehdr>(process, linker).e_entry
				      : auxiliary[AT_ENTRY];
	const std::string first_path = process.read({name, name + PATH_MAX});
	const auto [path, arguments] =
		choose_exec(process, first_path.c_str(), given.arguments, wanted.arguments);

	StackData data(process, stack, given);
	const arch::PlacedCode code = arch::restart_code(entry, data.add(path), data.add(arguments),
							 data.add(wanted.environment));
	const Mapping *text = process.mapping_at(code.address);
	if (!text || !text->executable || !text->holds(code.address + code.bytes.size()))
		return fail("there is no room at its entry point");

	NEE_CHECK(write_memory(process.live_thread(), data.start(), data.bytes()));
	return write_code(process, code.address, code.bytes);
}

} // namespace nee
