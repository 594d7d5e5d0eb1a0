// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's watches, one for each process tree, behind one epoll descriptor. Their hooks
 * are the sites of a set that holds the threads which hit them.
 */
#include "nee/backend/lwfp/lwfp_watch.hpp"

#include <cstring>
#include <deque>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/backend/lwfp/lwfp_set.hpp"
#include "nee/target/tracer.hpp"

namespace nee {
namespace {

// In the order of enum lwfp_notice_type.
constexpr Notice::Type NOTICE_TYPES[] = {Notice::Type::Lost, Notice::Type::Exec,
					 Notice::Type::Map,  Notice::Type::Fork,
					 Notice::Type::Exit, Notice::Type::Hook};

class LwfpWatch final : public Watch, ThreadKeeper {
public:
	LwfpWatch(const WatchOptions &options, std::unique_ptr<LwfpSet> hooks)
		: options_(options), hooks_(std::move(hooks))
	{
		for (const int fd : {ready_.get(), queued_.get()}) {
			epoll_event interest = {EPOLLIN, {}};
			epoll_ctl(ready_or_queued_.get(), EPOLL_CTL_ADD, fd, &interest);
		}
	}

	Status add(pid_t tid) override
	{
		auto request = sized_request<lwfp_watch>();
		request.flags = options_.inherit ? LWFP_WATCH_INHERIT : 0;
		request.pid = tid;
		request.notices = 1 << LWFP_NOTICE_EXEC | 1 << LWFP_NOTICE_MAP |
				  1 << LWFP_NOTICE_EXIT | 1 << LWFP_NOTICE_SITE |
				  options_.inherit << LWFP_NOTICE_FORK;
		request.timeout_ms = options_.hold_ms;
		Fd watch(ioctl(hooks_->fd(), LWFP_IOC_WATCH, &request));
		epoll_event interest = {EPOLLIN, {}};
		interest.data.fd = watch.get();
		if (!watch || fcntl(watch.get(), F_SETFL, O_NONBLOCK) ||
		    epoll_ctl(ready_.get(), EPOLL_CTL_ADD, watch.get(), &interest))
			return request_failed(tid);
		watches_.push_back(std::move(watch));
		return {};
	}

	Status add_hook(pid_t tid, const Hook &hook) override
	{
		return NEE_TRY(hooks_->add_in(tid,
					      {{hook.address, 0, hook.semaphore, hook.program}}))
			.front();
	}

	void remove_hook(pid_t tid, uint64_t address) override
	{
		hooks_->remove_from(tid, {address});
	}

	int fd() const override { return ready_or_queued_.get(); }

	std::optional<Notice> next() override
	{
		if (queue_.empty())
			return read_notice();
		eventfd_t one;
		eventfd_read(queued_.get(), &one);
		const auto notice = queue_.front();
		queue_.pop_front();
		return notice;
	}

	void release(const Notice &notice) override
	{
		if (const auto hold = holds_.extract(notice.id)) {
			ioctl(hold.mapped().watch, LWFP_IOC_RELEASE, hold.mapped().id);
			let_go(notice.pid, hold.mapped().tid);
		}
	}

private:
	struct Hold {
		int watch;
		uint64_t id; // each watch numbers its own
		pid_t pid;
		pid_t tid; // zero if it will not return to user mode
	};

	int hold_fd() const override { return ready_.get(); }

	void excuse(pid_t tid) override
	{
		while (const std::optional<Notice> notice = read_notice()) {
			if (const auto hold = holds_[notice->id]; tid && hold.tid == tid) {
				ioctl(hold.watch, LWFP_IOC_RELEASE, hold.id);
				holds_.erase(notice->id);
				continue;
			}
			queue_.push_back(*notice);
			eventfd_write(queued_.get(), 1);
		}
	}

	pid_t held_thread(pid_t pid) override
	{
		excuse(0); // its notice may not have been read yet
		for (const auto &[id, hold] : holds_) {
			if (hold.pid == pid && hold.tid)
				return hold.tid;
		}
		return 0;
	}

	void end_hold(pid_t tid) override
	{
		for (const auto &[id, hold] : holds_) {
			if (hold.tid == tid)
				ioctl(hold.watch, LWFP_IOC_RELEASE, hold.id);
		}
	}

	std::optional<Notice> read_notice()
	{
		char bytes[sizeof(lwfp_notice) + sizeof(lwfp_hit) + sizeof(HookHit::values)] = {};
		epoll_event ready;
		if (epoll_wait(ready_.get(), &ready, 1, 0) != 1 ||
		    read(ready.data.fd, bytes, sizeof(bytes)) <= 0)
			return std::nullopt;
		lwfp_notice notice;
		memcpy(&notice, bytes, sizeof(notice));
		HookHit hit{notice.addr, {}};
		memcpy(hit.values, bytes + sizeof(notice) + sizeof(lwfp_hit), sizeof(hit.values));
		holds_[++last_id_] = {ready.data.fd, notice.id, notice.pid,
				      notice.type == LWFP_NOTICE_EXIT ? 0 : notice.tid};
		return Notice{NOTICE_TYPES[notice.type],
			      last_id_,
			      notice.pid,
			      notice.parent,
			      {notice.addr, notice.addr + notice.len},
			      hit};
	}

	WatchOptions options_;
	std::unique_ptr<LwfpSet> hooks_;
	Fd ready_{epoll_create1(EPOLL_CLOEXEC)};
	std::deque<Notice> queue_; // read ahead of next()
	Fd queued_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)};
	Fd ready_or_queued_{epoll_create1(EPOLL_CLOEXEC)};
	std::vector<Fd> watches_;
	std::map<uint64_t, Hold> holds_;
	uint64_t last_id_ = 0;
};

} // namespace

Result<std::unique_ptr<Watch>> watch_by_lwfp(uint32_t pmu, const WatchOptions &options)
{
	std::unique_ptr<Watch> watch(new LwfpWatch(
		options, NEE_TRY(LwfpSet::create(pmu, {{}, {}, options.inherit}, LWFP_SITE_HOLD))));
	NEE_CHECK(watch->add(options.tid));
	return watch;
}

} // namespace nee
