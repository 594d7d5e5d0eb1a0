// SPDX-License-Identifier: GPL-2.0
#include "nee/record/series/output_switch.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

namespace fs = std::filesystem;

constexpr const char *RAW_NAME = "raw";

volatile sig_atomic_t signalled;

} // namespace

Result<SwitchRule> SwitchRule::parse(std::string_view text)
{
	constexpr uint64_t MINUTE = 60 * NS_PER_SECOND, HOUR = 60 * MINUTE, LEAST_BYTES = 1 << 20;
	// As in perf, m is minutes and M is megabytes.
	constexpr std::pair<std::string_view, SwitchRule> UNITS[] = {
		{"sS", {NS_PER_SECOND, 0}}, {"m", {MINUTE, 0}},	  {"hH", {HOUR, 0}},
		{"dD", {24 * HOUR, 0}},	    {"bB", {0, 1}},	  {"kK", {0, 1 << 10}},
		{"M", {0, 1 << 20}},	    {"gG", {0, 1 << 30}},
	};

	text = trim(text);
	if (lower_case(text) == "signal")
		return SwitchRule{};
	const uint64_t count = parse_number(trim(text.substr(0, text.size() - 1))).value_or(0);

	for (const auto &[letters, unit] : UNITS) {
		if (!count || !contains(letters, text.substr(text.size() - 1)) ||
		    count > INT64_MAX / (unit.ns + unit.bytes))
			continue;
		if (unit.bytes && count * unit.bytes < LEAST_BYTES)
			return fail("--switch-output takes a size of at least 1M");
		return SwitchRule{count * unit.ns, count * unit.bytes};
	}
	return fail("--switch-output takes signal, a time such as 30s, 5m or 1h, or a size such "
		    "as 100M, not '%s'",
		    std::string(text).c_str());
}

void accept_switch_signal()
{
	signal(SIGUSR2, [](int) { signalled = true; });
}

OutputSwitch::~OutputSwitch()
{
	std::error_code ignored;

	if (!folder_.empty())
		fs::remove_all(folder_, ignored);
}

Result<std::string> OutputSwitch::prepare()
{
	std::string folder = output_ + ".nee-switch-XXXXXX";

	if (!mkdtemp(folder.data()))
		return fail_errno("cannot write %s", output_.c_str());
	folder_ = std::move(folder);
	due_ = monotonic_ns() + rule_.ns;
	return folder_ + "/" + RAW_NAME;
}

std::optional<PendingFile> OutputSwitch::take_new_file()
{
	// perf record adds a time to the name of a file that it completes.
	const auto age = [](const fs::path &path) {
		return std::pair(path.filename() == RAW_NAME, path);
	};
	std::error_code error;
	fs::path oldest;

	for (fs::directory_iterator entry(folder_, error), end; entry != end;
	     entry.increment(error)) {
		if (oldest.empty() || age(entry->path()) < age(oldest))
			oldest = entry->path();
	}
	Result<PendingFile> file = oldest.empty() ? Error() : PendingFile::adopt(oldest, output_);

	if (!file)
		return std::nullopt;
	asked_ = false;
	return std::move(*file);
}

bool OutputSwitch::is_due(const PendingFile &current, uint64_t bytes_beside)
{
	const uint64_t now = monotonic_ns();
	const bool late = rule_.ns && now >= due_;
	struct stat status;
	const bool large = rule_.bytes && !fstat(current.fd(), &status) &&
			   status.st_size + bytes_beside >= rule_.bytes;

	if (asked_ || !(signalled || late || large))
		return false;
	if (late)
		due_ += (now - due_) / rule_.ns * rule_.ns + rule_.ns;
	signalled = false;
	return asked_ = true;
}

} // namespace nee
