// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/launch.hpp"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr const char *SYSTEM_LIBRARIES =
	"/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib";
constexpr const char *PROVIDED_PREFIX = "/tmp/perf-nee-";

} // namespace

Fd open_folder_in(const Fd &root, std::string_view path)
{
	constexpr int FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	Fd folder(openat(root.get(), ".", FLAGS));
	for (size_t slash; (slash = path.find('/')) != path.npos; path.remove_prefix(slash + 1)) {
		if (slash)
			folder = Fd(openat(folder.get(), std::string(path.substr(0, slash)).c_str(),
					   FLAGS));
	}
	return folder;
}

bool holds_text(const ElfImage &elf, std::string_view text)
{
	return std::any_of(elf.segments().begin(), elf.segments().end(),
			   [&](const Segment &segment) {
				   const std::string_view bytes = elf.bytes_at(
					   {segment.address, segment.address + segment.file_size});
				   return !bytes.empty() && memmem(bytes.data(), bytes.size(),
								   text.data(), text.size());
			   });
}

bool is_file_named(std::string_view path, std::string_view stem)
{
	std::string_view name = base_name(path);
	return consume(name, stem) &&
	       (name.empty() || contains(".- 0123456789", name.substr(0, 1)));
}

bool is_script_for(std::string_view head, std::string_view program)
{
	return starts_with(head, "#!") && contains(head.substr(0, head.find('\n')), program);
}

// The pid in the name is not looked at, since a forked child has its parent's file.
bool maps_provided_file(const Process &process, std::string_view extension)
{
	return std::any_of(
		process.mappings().begin(), process.mappings().end(), [&](const Mapping &mapping) {
			const size_t name = mapping.path.rfind(PROVIDED_PREFIX);
			const size_t dot = mapping.path.find('.', name);
			return dot != std::string::npos &&
			       !mapping.path.compare(dot + 1, extension.size(), extension);
		});
}

Launch::Launch(const Process &process, const LaunchWishes &wishes)
	: LaunchSettings(process), process_(process), wishes_(wishes),
	  path_(process.proc_link("exe"))
{
	if (const Result<Fd> program = open_regular(process.proc_path("exe")))
		needed_ = needed_libraries(*program);
}

// Options must not go to node-exporter or php-config, so only a version may follow the name.
bool Launch::is(std::initializer_list<std::string_view> files) const
{
	return std::any_of(files.begin(), files.end(), [&](std::string_view file) {
		std::string_view name = base_name(path_);
		return consume(name, file) &&
		       name.find_first_not_of(".-0123456789") == std::string_view::npos;
	});
}

std::string_view Launch::links(std::string_view library) const
{
	for (const std::string &name : needed_.names) {
		if (!library.empty() && is_file_named(name, library))
			return name;
	}
	return {};
}

std::shared_ptr<const ElfImage> Launch::image(std::string_view library) const
{
	const auto open = [&](Result<Fd> file, const std::string &path) {
		if (!file)
			return std::shared_ptr<const ElfImage>();
		const auto elf = ElfImage::open(std::move(*file), path, process_.opener());
		return elf ? *elf : nullptr;
	};
	const std::string name(links(library));
	if (name.empty())
		return open(open_regular(process_.proc_path("exe")), path_);

	const std::string folders = needed_.rpath + ":" + std::string(variable("LD_LIBRARY_PATH")) +
				    ":" + needed_.runpath + ":" + SYSTEM_LIBRARIES + ":";
	for (std::string_view rest = folders; !rest.empty();) {
		std::string_view folder = rest.substr(0, rest.find(':'));
		rest.remove_prefix(folder.size() + 1);
		const bool beside = consume(folder, "$ORIGIN") || consume(folder, "${ORIGIN}");
		const std::string path = (beside ? path_.substr(0, path_.rfind('/')) : "") +
					 std::string(folder) + "/" + name;
		if (auto elf = open(process_.open_file(path), path))
			return elf;
	}
	return nullptr;
}

bool Launch::mentions(std::string_view library, std::string_view text) const
{
	const auto elf = image(library);
	return elf && holds_text(*elf, text);
}

void Launch::insert_argument(const std::string &word)
{
	std::vector<std::string> &arguments = invocation_.arguments;
	arguments.insert(arguments.begin() + long(std::min(next_option_++, arguments.size())),
			 word);
}

void Launch::add_option(const std::string &word)
{
	insert_argument(word);
	changes_.settings.push_back(word);
}

void Launch::add_option(const std::string &word, const std::string &value)
{
	insert_argument(word);
	insert_argument(value);
	changes_.settings.push_back(word + " " + value);
}

void Launch::set_variable(const std::string &name, const std::string &value)
{
	std::vector<std::string> &entries = invocation_.environment;
	const auto has_name = [&](const std::string &entry) {
		return starts_with(entry, name + "=");
	};
	entries.erase(std::remove_if(entries.begin(), entries.end(), has_name), entries.end());
	entries.push_back(name + "=" + value);
	changes_.settings.push_back(entries.back());
}

std::string Launch::provided_path(const char *extension) const
{
	return format("%s%d.%s", PROVIDED_PREFIX, process_.inner_pid(), extension);
}

Result<std::string> Launch::provide_file(const char *extension, std::string_view contents)
{
	const std::string name(base_name(provided_path(extension)));
	const Fd folder = open_folder_in(
		Fd(open(process_.proc_path("root").c_str(), O_PATH | O_CLOEXEC)), "/tmp/");
	const Fd file(
		openat(folder.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
	if (!file)
		return fail_errno("cannot create /tmp/%s", name.c_str());
	if (write(file.get(), contents.data(), contents.size()) != ssize_t(contents.size()) ||
	    fchown(file.get(), process_.owner(), -1)) {
		const auto error = fail_errno("cannot write /tmp/%s", name.c_str());
		unlinkat(folder.get(), name.c_str(), 0);
		return error;
	}
	changes_.provided.push_back("/tmp/" + name);
	return changes_.provided.back();
}

void Launch::leaves(const std::string &path)
{
	changes_.leftovers.push_back(
		starts_with(path, "/") ? path : process_.proc_link("cwd") + "/" + path);
}

} // namespace nee
