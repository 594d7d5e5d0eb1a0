/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program that a launched command has just exec'd, and that has not run yet. Each Runtime looks
 * at it in prepare(), and adds the settings that the run needs of it.
 *
 * A setting must not change what a program computes or prints, nor stop one that would have run.
 * So add it only if this very build takes it, and the user has not set it either way. Prefer an
 * option to a variable, which every descendant inherits.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_LAUNCH_HPP
#define PERF_NEE_ENV_RUNTIMES_LAUNCH_HPP

#include <initializer_list>
#include <string>
#include <vector>

#include "nee/env/runtimes/launch_settings.hpp"
#include "nee/image/needed_libraries.hpp"

namespace nee {

// Paths for Launch::leaves().
constexpr const char *PERF_MAP_PATH = "/tmp/perf-PID.map";
constexpr const char *JITDUMP_PATH = "/tmp/jit-PID.dump";

// What a run needs of the runtimes that it launches. It always needs their code's names.
struct LaunchWishes {
	// The names and globs, as typed, that may be of generated functions.
	std::vector<std::string> probed;
	bool samples = false; // it makes a recording...
	bool stacks = false;  // ...with call graphs
};

// What has been done to a launch.
struct LaunchChanges {
	std::vector<std::string> settings; // options, and NAME=VALUE
	std::vector<std::string> effects;
	std::vector<std::string> leftovers;
	std::vector<std::string> provided; // files that it is to read
};

// The settings that it inherits are the user's, and those that have been added so far.
class Launch : public LaunchSettings {
public:
	Launch(const Process &process, const LaunchWishes &wishes);

	const LaunchWishes &wishes() const { return wishes_; }
	bool probes() const { return !wishes_.probed.empty(); }

	// The program. Names of files are as for Runtime::files().

	const Process &process() const { return process_; }
	// Absolute and without links.
	const std::string &path() const { return path_; }
	bool is(std::initializer_list<std::string_view> files) const;
	// The full name by which it needs that library, such as libruby.so.3.4; or empty.
	std::string_view links(std::string_view library) const;
	// That library if the program needs it, and otherwise the program. Null if it is not found.
	std::shared_ptr<const ElfImage> image(std::string_view library = {}) const;
	// Whether that image holds the text, such as an option that only some builds take.
	bool mentions(std::string_view library, std::string_view text) const;

	// Changes.

	// Options go before the user's own arguments, in the order in which they are added.
	void add_option(const std::string &word);
	void add_option(const std::string &word, const std::string &value);
	// Makes them go after this many of the user's arguments instead, such as a subcommand.
	void skip_arguments(size_t count) { next_option_ += count; }
	void set_variable(const std::string &name, const std::string &value);
	// What the settings do to the program's speed, as a clause for the user.
	void note_effect(const std::string &clause) { changes_.effects.push_back(clause); }
	// A file that the settings make it write, to be removed once it has been read. "PID" in the
	// last part stands for its pid, and * for anything. Its forked children's are removed too.
	void leaves(const std::string &path);

	// Writes /tmp/perf-nee-PID.EXTENSION for it to read, and returns that path. It may still be
	// starting when the run ends, so it must remove the file itself; we do so only once it has
	// exited.
	Result<std::string> provide_file(const char *extension, std::string_view contents);
	// The path that it will have.
	std::string provided_path(const char *extension) const;

	const LaunchChanges &changes() const { return changes_; }

private:
	void insert_argument(const std::string &word);

	const Process &process_;
	const LaunchWishes &wishes_;
	std::string path_;
	NeededLibraries needed_;
	size_t next_option_ = 1;
	LaunchChanges changes_;
};

// Follows no link, since one could lead out of `root`. The path is absolute and ends in a slash.
Fd open_folder_in(const Fd &root, std::string_view path);
bool holds_text(const ElfImage &elf, std::string_view text);
// Whether a file's name is `stem`, alone or followed by a version or an extension.
bool is_file_named(std::string_view path, std::string_view stem);
// Whether a file that starts so is a script whose first line names that program.
bool is_script_for(std::string_view head, std::string_view program);
// Whether it has loaded a library that came from Launch::provide_file().
bool maps_provided_file(const Process &process, std::string_view extension);

} // namespace nee

#endif
