// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/launch_flags.hpp"

#include <algorithm>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

using Strings = std::vector<std::string>;

void merge(Strings &into, const Strings &more)
{
	for (const std::string &text : more) {
		if (std::find(into.begin(), into.end(), text) == into.end())
			into.push_back(text);
	}
}

void merge(LaunchChanges &into, const LaunchChanges &more)
{
	merge(into.settings, more.settings);
	merge(into.effects, more.effects);
	merge(into.leftovers, more.leftovers);
	merge(into.provided, more.provided);
}

std::string joined(const Strings &strings, const char *separator)
{
	std::string text;
	for (const std::string &each : strings)
		text += (text.empty() ? "" : separator) + each;
	return text;
}

bool has_any_setting(const Launch &launch, const LaunchChanges &changes)
{
	const Invocation &given = launch.invocation();
	const std::string all =
		" " + joined(given.arguments, " ") + " " + joined(given.environment, " ") + " ";
	return std::any_of(
		changes.settings.begin(), changes.settings.end(),
		[&](const std::string &setting) { return contains(all, " " + setting + " "); });
}

bool exports(const ElfImage &image, const std::string &name)
{
	Elf *elf = image.handle();
	GElf_Shdr header;
	GElf_Sym symbol;
	for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
			continue;
		Elf_Data *data = elf_getdata(section, nullptr);
		for (int index = 0; data && gelf_getsym(data, index, &symbol); index++) {
			const char *own = elf_strptr(elf, header.sh_link, symbol.st_name);
			if (own && symbol.st_shndx != SHN_UNDEF && name == own)
				return true;
		}
	}
	return false;
}

// Whether the name is in the C API of the launched runtime, as rb_ary_push is. A JIT would change
// how often that is called. A single word could be a script's function as well.
bool is_runtimes_own(const Launch &launch, const std::string &name)
{
	if (!contains(name, "_"))
		return false;
	for (const Runtime *runtime : known_runtimes()) {
		for (const std::string_view file : runtime->files()) {
			const bool holds = launch.is({file}) || !launch.links(file).empty();
			if (const auto image = holds ? launch.image(file) : nullptr;
			    image && exports(*image, name))
				return true;
		}
	}
	return false;
}

// The names in the folder that fit the pattern.
Strings names_matching(const Fd &folder, const std::string &pattern)
{
	if (!contains(pattern, "*"))
		return {pattern};
	Strings names;
	const std::unique_ptr<DIR, int (*)(DIR *)> listing(
		opendir(format("/proc/self/fd/%d", folder.get()).c_str()), closedir);
	while (const dirent *entry = listing ? readdir(listing.get()) : nullptr) {
		if (!fnmatch(pattern.c_str(), entry->d_name, 0))
			names.emplace_back(entry->d_name);
	}
	return names;
}

void remove_leftover(const Fd &root, pid_t inner_pid, const std::string &path)
{
	const size_t slash = path.rfind('/');
	std::string pattern = path.substr(slash + 1);
	if (const size_t at = pattern.find("PID"); at != std::string::npos)
		pattern.replace(at, 3, std::to_string(inner_pid));
	const Fd folder = open_folder_in(root, path.substr(0, slash + 1));
	for (const std::string &name : names_matching(folder, pattern))
		unlinkat(folder.get(), name.c_str(), 0);
}

} // namespace

Result<bool> LaunchFlags::follow_exec(const Process &process)
{
	LaunchWishes wishes = wishes_;
	Launch launch(process, wishes);
	if (const auto restart = restarting_.extract(process.pid())) {
		finish_restart(launch, restart.mapped());
		return false;
	}
	keep_inherited(launch);
	const auto is_native = [&](const std::string &name) {
		return is_runtimes_own(launch, name);
	};
	wishes.probed.erase(std::remove_if(wishes.probed.begin(), wishes.probed.end(), is_native),
			    wishes.probed.end());
	if (!wishes.samples && !launch.probes())
		return false;
	for (const Runtime *runtime : known_runtimes())
		runtime->prepare(launch);
	if (launch.changes().settings.empty())
		return false;

	const std::string program(base_name(launch.path()));
	if (const auto status = restart_with(process, launch.invocation()); !status)
		return fail("cannot set %s for %s: %s",
			    joined(launch.changes().settings, " ").c_str(), program.c_str(),
			    status.error().message.c_str());
	restarting_[process.pid()] = {program, launch.changes()};
	return true;
}

// A runtime passes variables, and sometimes options, on to the programs that it starts. The files
// that those then write are ours too.
void LaunchFlags::keep_inherited(const Launch &launch)
{
	const Process &process = launch.process();
	// The child of vfork may not have been announced.
	if (const auto stat = read_process_stat(process.pid());
	    stat && !changed_.count(process.pid()))
		follow_fork(process.pid(), stat->parent);
	const auto found = changed_.find(process.pid());
	if (found != changed_.end() && !has_any_setting(launch, found->second.changes))
		clean_up(process, true);
}

// Nearly all processes have the same root, and share one descriptor for it.
std::shared_ptr<Fd> LaunchFlags::root_of(const Process &process)
{
	Fd root(open(format("/proc/%d/root", process.pid()).c_str(), O_PATH | O_CLOEXEC));
	const auto identity = [](const Fd &folder) {
		struct statx status = {};
		statx(folder.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status);
		return std::pair(status.stx_mnt_id + 0, status.stx_ino + 0);
	};
	if (!last_root_ || identity(*last_root_) != identity(root))
		last_root_ = std::make_shared<Fd>(std::move(root));
	return last_root_;
}

void LaunchFlags::finish_restart(const Launch &launch, const Restart &restart)
{
	if (!has_any_setting(launch, restart.changes))
		return;
	Changed &changed = changed_[launch.process().pid()];
	merge(changed.changes, restart.changes);
	changed.root = root_of(launch.process());

	// The line must not grow with each process.
	LaunchChanges &shown = by_program_[restart.program];
	merge(shown.effects, restart.changes.effects);
	for (std::string setting : restart.changes.settings) {
		const std::string own = format("perf-nee-%d.", launch.process().inner_pid());
		if (const size_t at = setting.find(own); at != std::string::npos)
			setting.replace(at, own.size(), "perf-nee-PID.");
		merge(shown.settings, {setting});
	}
}

void LaunchFlags::follow_fork(pid_t pid, pid_t parent)
{
	if (const auto found = changed_.find(parent); found != changed_.end())
		(changed_[pid] = found->second).changes.provided.clear();
}

void LaunchFlags::clean_up(const Process &process, bool ended)
{
	restarting_.erase(process.pid());
	const auto changed = changed_.extract(process.pid());
	if (!changed)
		return;
	auto &[changes, root] = changed.mapped();
	if (ended)
		merge(changes.leftovers, changes.provided);
	for (const std::string &path : changes.leftovers)
		remove_leftover(*root, process.inner_pid(), path);
}

std::string LaunchFlags::summary() const
{
	Strings parts;
	for (const auto &[program, changes] : by_program_) {
		parts.push_back(program + " with " + joined(changes.settings, " "));
		if (!changes.effects.empty())
			parts.back() += " (" + joined(changes.effects, "; ") + ")";
	}
	if (parts.empty())
		return {};
	return "ran " + joined(parts, ", and ") + "; --no-runtime-flags sets nothing";
}

} // namespace nee
