// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/hooks/mailbox.hpp"

#include <climits>
#include <linux/futex.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/target/tracer.hpp"

namespace nee {
namespace {

using arch::MailboxPage;

uint32_t load(const uint32_t &word)
{
	return __atomic_load_n(&word, __ATOMIC_SEQ_CST);
}

void store(uint32_t &word, uint32_t value)
{
	__atomic_store_n(&word, value, __ATOMIC_SEQ_CST);
}

void wake(uint32_t &word, int threads = INT_MAX)
{
	syscall(arch::SYS_FUTEX, &word, FUTEX_WAKE, threads);
}

// The target can make a wake-up go astray, so no wait is for ever.
void wait(uint32_t &word, uint32_t value)
{
	const timespec second = {1, 0};
	syscall(arch::SYS_FUTEX, &word, FUTEX_WAIT, value, &second);
}

} // namespace

std::vector<FilteredCall> Mailbox::system_calls()
{
	return {{arch::SYS_GETPID},
		{arch::SYS_GETTID},
		{arch::SYS_FUTEX, {{{}, FUTEX_WAIT}}},
		{arch::SYS_FUTEX, {{{}, FUTEX_WAKE}}}};
}

Result<std::shared_ptr<Mailbox>> Mailbox::map(const Mapper &mapper, const Owner &owner, int bell)
{
	std::shared_ptr<Mailbox> mailbox(new Mailbox(
		NEE_TRY(SharedBlock::map(mapper, owner.name_for("hooks"), sizeof(MailboxPage))),
		bell));
	pthread_t listener;
	if (!start_thread(listener, listen, mailbox.get()))
		return fail_errno("cannot start a thread");
	mailbox->listener_ = listener;
	while (!load(mailbox->listener_id_))
		wait(mailbox->listener_id_, 0);
	return mailbox;
}

// The kernel clears the reader's word as that of a robust futex, however the thread ends. The
// list is our own, since that of a pthread mutex would have its pointers in the shared page.
void *Mailbox::listen(void *mailbox)
{
	Mailbox &self = *static_cast<Mailbox *>(mailbox);
	MailboxPage &page = self.page();
	static thread_local robust_list_head head;
	static thread_local robust_list entry;
	head = {{&entry}, long(uintptr_t(&page.reader) - uintptr_t(&entry)), nullptr};
	entry = {&head.list};
	syscall(arch::SYS_SET_ROBUST_LIST, &head, sizeof(head));
	unshare(CLONE_FS); // as in a TracerThread
	pthread_setname_np(pthread_self(), "perf-nee-hooks");

	uint32_t heard = load(page.bell);
	store(page.reader, gettid());
	store(self.listener_id_, gettid());
	wake(self.listener_id_);
	while (!self.closed_) {
		wait(page.bell, heard);
		heard = load(page.bell);
		self.rung_ = true;
		eventfd_write(self.bell_, 1);
	}
	return nullptr;
}

Mailbox::~Mailbox()
{
	close();
}

void Mailbox::close()
{
	if (getpid() != tool_ || closed_.exchange(true))
		return;
	store(page().reader, 0);
	wake(page().reader);
	for (MailboxPage::Slot &slot : page().slots) {
		if (load(slot.ticket)) {
			store(slot.ticket, 0);
			wake(slot.ticket);
		}
	}
	__atomic_add_fetch(&page().bell, 1, __ATOMIC_SEQ_CST);
	wake(page().bell);
	if (listener_)
		pthread_join(*listener_, nullptr);
}

MailboxPage &Mailbox::page() const
{
	return *reinterpret_cast<MailboxPage *>(block_.bytes(0));
}

uint64_t Mailbox::address_of(const Letter &letter) const
{
	return block_.address(offsetof(MailboxPage, slots) +
			      letter.slot * sizeof(MailboxPage::Slot));
}

std::vector<Mailbox::Letter> Mailbox::take()
{
	std::vector<Letter> letters;
	if (!rung_.exchange(false) || closed_)
		return letters;
	for (size_t index = 0; index < std::size(page().slots); index++) {
		const MailboxPage::Slot &slot = page().slots[index];
		if (taken_ >> index & 1 || !(load(slot.ticket) & 1))
			continue;
		taken_ |= 1ULL << index;
		letters.push_back({slot.message, index});
	}
	return letters;
}

// Threads that have found no free slot wait at the reader's word.
void Mailbox::answer(const Letter &letter)
{
	taken_ &= ~(1ULL << letter.slot);
	uint32_t &ticket = page().slots[letter.slot].ticket;
	store(ticket, 0);
	wake(ticket);
	wake(page().reader, 1);
}

bool Mailbox::was_abandoned()
{
	if (closed_ || load(page().reader) == listener_id_)
		return false;
	rung_ = true;
	for (const Letter &letter : take())
		answer(letter);
	store(page().reader, listener_id_);
	return true;
}

} // namespace nee
