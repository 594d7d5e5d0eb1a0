// SPDX-License-Identifier: GPL-2.0
// A CommandHolder as a Watch, for a launched command on a kernel without LWFP.
#include "nee/backend/watch.hpp"

#include "nee/target/command_holder.hpp"

namespace nee {
namespace {

class PtraceWatch final : public Watch {
public:
	PtraceWatch(std::unique_ptr<CommandHolder> holder, bool execs_only)
		: holder_(std::move(holder)), execs_only_(execs_only)
	{
	}

	int fd() const override { return holder_->fd(); }

	std::optional<Notice> next() override
	{
		// In the order of HolderNotice::Type.
		constexpr Notice::Type TYPES[] = {Notice::Type::Lost, Notice::Type::Exec,
						  Notice::Type::Map,  Notice::Type::Fork,
						  Notice::Type::Exit, Notice::Type::Hook};
		const std::optional<HolderNotice> next = holder_->next();
		if (!next)
			return std::nullopt;
		const auto &[first, second, third] = next->arguments;
		return Notice{TYPES[size_t(next->type)],
			      uint64_t(next->held),
			      next->pid,
			      next->parent,
			      next->range,
			      {next->hook, {first, second, third}}};
	}

	void release(const Notice &notice) override
	{
		if (notice.id)
			holder_->release(pid_t(notice.id));
	}

	bool ended() const override { return holder_->ended(); }
	bool holds_maps(pid_t pid) const override
	{
		return !execs_only_ && holder_->holds_maps(pid);
	}
	void await_code(bool awaited) override { holder_->await_code(awaited); }

	Status add_hook(pid_t tid, const Hook &hook) override
	{
		if (hook.call == Hook::Call::None)
			return fail("only LWFP can hold a thread at an instruction");
		const bool write = hook.call == Hook::Call::Write;
		holder_->add_hook(tid, hook.address,
				  {write ? CallHook::Call::Write : CallHook::Call::Open, hook.fd});
		return {};
	}

	void remove_hook(pid_t tid, uint64_t address) override
	{
		holder_->remove_hook(tid, address);
	}

private:
	std::unique_ptr<CommandHolder> holder_;
	bool execs_only_;
};

} // namespace

Result<std::unique_ptr<Watch>> watch_by_ptrace(const WatchOptions &options)
{
	if (options.running)
		return fail("ptrace is too much for a live server");
	auto holder = NEE_TRY(CommandHolder::start({options.tid, options.inherit, options.hold_ms,
						    options.data_mappings, Hook::PERF_MAP_PREFIX,
						    options.execs_only}));
	return std::unique_ptr<Watch>(new PtraceWatch(std::move(holder), options.execs_only));
}

} // namespace nee
