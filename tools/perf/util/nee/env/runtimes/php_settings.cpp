// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/php_settings.hpp"

#include <algorithm>
#include <dirent.h>
#include <set>

#include "nee/base/text.hpp"

namespace nee {
namespace {

struct Places {
	std::string folder;  // of php.ini
	std::string scanned; // for more files
};

// They are compiled in, so these are the usual ones, of which the program must mention one.
Places default_places(const Launch &launch)
{
	const std::string name(base_name(launch.path()));
	const std::string version =
		name.substr(std::min(name.find_first_of("0123456789"), name.size()));
	const char *interface = contains(name, "fpm")	? "fpm"
				: contains(name, "cgi") ? "cgi"
							: "cli";
	const std::string prefix =
		launch.path().substr(0, launch.path().rfind('/', launch.path().rfind('/') - 1));
	const auto elf = launch.image();

	for (const std::string &folder :
	     {"/etc/php/" + version + "/" + interface, "/etc/php" + version, prefix + "/etc/php",
	      prefix + "/etc"}) {
		if (elf && holds_text(*elf, folder + "/conf.d"))
			return {folder, folder + "/conf.d"};
	}
	if (elf && holds_text(*elf, "/etc/php.d"))
		return {"/etc", "/etc/php.d"};
	return {prefix + "/lib", {}};
}

std::string seen_by(const Process &process, const std::string &path)
{
	return starts_with(path, "/")
		       ? path
		       : real_path(format("/proc/%d/cwd", process.pid())) + "/" + path;
}

} // namespace

PhpSettings::PhpSettings(const Launch &launch)
{
	const Process &process = launch.process();
	const std::vector<std::string> &words = launch.arguments();
	std::string chosen(launch.variable("PHPRC"));
	bool no_files = false;

	for (size_t index = 1; index < words.size() && starts_with(words[index], "-"); index++) {
		const std::string option = words[index].substr(0, 2);
		no_files |= option == "-n";
		if (option != "-d" && option != "-c")
			continue;
		const bool apart = words[index] == option && index + 1 < words.size();
		const std::string value = apart ? words[++index] : words[index].substr(2);
		if (option == "-c")
			chosen = value;
		else
			define(contains(value, "=") ? value : value + "=1", options_);
	}
	if (no_files)
		return;

	const auto places = default_places(launch);
	if (chosen.empty() ||
	    (!read_ini(process, chosen) && !read_ini(process, chosen + "/php.ini")))
		read_ini(process, places.folder + "/php.ini");
	// An empty part of the list stands for the default, but an empty list for nothing.
	const std::string list(launch.variable("PHP_INI_SCAN_DIR"));
	const std::vector<std::string> &environment = launch.invocation().environment;
	if (std::count(environment.begin(), environment.end(), "PHP_INI_SCAN_DIR="))
		return;
	for (size_t at = 0, end; at <= list.size(); at = end + 1) {
		end = std::min(list.find(':', at), list.size());
		read_folder(process, end == at ? places.scanned : list.substr(at, end - at));
	}
}

void PhpSettings::define(std::string_view line, Values &values)
{
	const size_t equals = line.find('=');
	if (equals == line.npos)
		return;
	const std::string name(trim(line.substr(0, equals)));
	std::string value = lower_case(trim(line.substr(equals + 1)));
	value.erase(std::remove(value.begin(), value.end(), '"'), value.end());
	if (name == "extension" || name == "zend_extension")
		extensions_ += std::string(base_name(value)) + "\n";
	else if (starts_with(name, "opcache."))
		values[name] = value;
}

bool PhpSettings::read_ini(const Process &process, const std::string &path)
{
	const Result<Fd> file = process.open_file(seen_by(process, path));
	const auto text = file ? read_file(format("/proc/self/fd/%d", file->get())) : file.error();
	for (std::string_view rest = text ? *text : std::string_view(); !rest.empty();) {
		const std::string_view line = take_saved_line(rest);
		define(line.substr(0, line.find(';')), files_);
	}
	return bool(text);
}

void PhpSettings::read_folder(const Process &process, const std::string &folder)
{
	if (folder.empty())
		return;
	const std::string path = format("/proc/%d/root", process.pid()) + seen_by(process, folder);
	const std::unique_ptr<DIR, int (*)(DIR *)> listing(opendir(path.c_str()), closedir);
	std::set<std::string> names;
	while (const dirent *entry = listing ? readdir(listing.get()) : nullptr) {
		if (ends_with(entry->d_name, ".ini"))
			names.emplace(entry->d_name);
	}
	for (const std::string &name : names)
		read_ini(process, std::string(folder).append("/").append(name));
}

bool PhpSettings::is_on(const std::string &name) const
{
	static const std::set<std::string> off = {"", "0", "off", "no", "false", "disable"};
	const Values &values = on_command_line(name) ? options_ : files_;
	const auto found = values.find(name);
	return found != values.end() && !off.count(found->second);
}

bool PhpSettings::loads(std::string_view extension) const
{
	return contains(extensions_, extension);
}

} // namespace nee
