// SPDX-License-Identifier: GPL-2.0
#include "nee/record/series/output_switch.hpp"

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bridge/opened_events.h"

namespace nee {
namespace {

volatile sig_atomic_t signalled;

// A message of one byte, with room for one descriptor.
struct FileMessage {
	FileMessage()
	{
		header.msg_iov = &payload;
		header.msg_iovlen = 1;
		header.msg_control = control;
		header.msg_controllen = sizeof(control);
	}

	char byte = 0;
	iovec payload = {&byte, 1};
	alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
	msghdr header = {};
};

// Set only in the child that runs perf record.
struct {
	int socket;
	int slot;
	sighandler_t switch_output; // perf record's own handler
} recorder;

void switch_if_file_came(int number)
{
	const int saved_errno = errno;
	FileMessage message;
	int file = -1;

	if (recvmsg(recorder.socket, &message.header, MSG_DONTWAIT) > 0 &&
	    message.header.msg_controllen) {
		memcpy(&file, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof(file));
		dup3(file, recorder.slot, O_CLOEXEC);
		close(file);
		recorder.switch_output(number);
	}
	errno = saved_errno;
}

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

Result<std::string> OutputSwitch::prepare(const PendingFile &first)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot start perf record");
	sender_.reset(ends[0]);
	receiver_.reset(ends[1]);
	slot_ = first.fd();
	due_ = monotonic_ns() + rule_.ns;
	return format("/proc/self/fd/%d", slot_);
}

void OutputSwitch::enter_recorder() const
{
	recorder.socket = receiver_.get();
	recorder.slot = slot_;
	nee_after_listing_events(
		[] { recorder.switch_output = signal(SIGUSR2, switch_if_file_came); });
}

Status OutputSwitch::send_next_file()
{
	next_.emplace(NEE_TRY(PendingFile::create(output_)));
	const int file = next_->fd();
	FileMessage message;
	cmsghdr *rights = CMSG_FIRSTHDR(&message.header);

	rights->cmsg_len = CMSG_LEN(sizeof(file));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &file, sizeof(file));
	if (sendmsg(sender_.get(), &message.header, MSG_NOSIGNAL) < 0)
		return fail_errno("cannot start the next recording");
	return {};
}

std::optional<PendingFile> OutputSwitch::take_new_file()
{
	struct stat status;

	if (!next_ || fstat(next_->fd(), &status) || !status.st_size)
		return std::nullopt;
	std::optional<PendingFile> started = std::move(next_);

	next_.reset();
	return started;
}

bool OutputSwitch::is_due(const PendingFile &current, uint64_t bytes_beside)
{
	const uint64_t now = monotonic_ns();
	const bool late = rule_.ns && now >= due_;
	struct stat status;
	const bool large = rule_.bytes && !fstat(current.fd(), &status) &&
			   status.st_size + bytes_beside >= rule_.bytes;

	if (next_ || !(signalled || late || large))
		return false;
	if (late)
		due_ += (now - due_) / rule_.ns * rule_.ns + rule_.ns;
	signalled = false;
	return true;
}

} // namespace nee
