// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/enclave_events.hpp"

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <unistd.h>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/image/dwarf/unwind.hpp"
#include "nee/probe/scope.hpp"

namespace nee {
namespace {

constexpr const char *LEAF_IS_EENTER = "ax:u32 == 2";

// The members of a Transition, in order.
Expression emit_transition()
{
	const auto &arguments = arch::ARGUMENT_REGISTERS;

	return {{LWFP_OP_REG, 0, arguments[0]},
		{LWFP_OP_EMIT, 0, 0},
		{LWFP_OP_REG, 0, arguments[1]},
		{LWFP_OP_LOAD, 0, sizeof(uint64_t)},
		{LWFP_OP_EMIT, 0, 0},
		{LWFP_OP_REG, 0, arguments[2]},
		{LWFP_OP_EMIT, 0, 0},
		{LWFP_OP_REG, 0, arch::TCS_REGISTER},
		{LWFP_OP_EMIT, 0, 0}};
}

} // namespace

bool counts_transitions(EnclaveCount count)
{
	return count == EnclaveCount::Ecalls || count == EnclaveCount::Exits;
}

std::optional<RecordedEvent> enclave_state_event(const Target &target, uint64_t stack_bytes)
{
	if (target.system_wide || !machine_has_sgx())
		return std::nullopt;

	const Result<std::unique_ptr<Router>> router = Router::open();
	const Result<EnclaveMonitor *> monitor =
		router ? (*router)->enclave_monitor() : router.error();
	const Result<Process> process = Process::open(target.pid ? target.pid : getpid());
	if (!monitor || !process)
		return std::nullopt;

	const RecordedEvent event = (*monitor)->states(stack_bytes);
	return open_perf_event(event.attr, process->live_thread()) ? std::optional(event)
								   : std::nullopt;
}

void add_default_enclave_events(const Target &target, std::vector<EventSpec> &events)
{
	if (target.pid && !target.wait) {
		const Result<Process> process = Process::open(target.pid);

		if (!process || !maps_enclave(*process))
			return;
	}
	if (!enclave_state_event(target, 0))
		return;

	const Result<std::vector<EventSpec>> all = parse_event_list("enclave:*");
	for (const EventSpec &event : *all)
		events.emplace_back(event).by_default = true;
}

Error explain_in_enclave(const Process &process, uint64_t address, const Error &refusal)
{
	const Mapping *mapping = process.mapping_at(address);

	if (!mapping || !is_enclave_device(mapping->path))
		return refusal;
	if (refusal.code == EPERM)
		return {format("it is in %s", PRODUCTION_ENCLAVE), refusal.code};
	if (refusal.code != EOPNOTSUPP)
		return refusal;

	const Result<Instruction> instruction = instruction_holding(
		process.read({address, address + MAX_INSTRUCTION_BYTES}), address, 0);
	if (!instruction)
		return {"its instruction cannot be emulated in an enclave; try another with +OFFSET",
			refusal.code};
	return {format("'%s' cannot be emulated in an enclave; try the next instruction, %" PRIu64
		       " bytes on, with +OFFSET",
		       instruction->text.c_str(), instruction->size),
		refusal.code};
}

Result<std::unique_ptr<EnclaveEvents>>
EnclaveEvents::create(Router &router, const std::vector<EventSpec> &specs, bool inherit)
{
	std::unique_ptr<EnclaveEvents> events(
		new EnclaveEvents(*NEE_TRY(router.enclave_monitor())));
	const Expression is_eenter = NEE_TRY(compile_filter(LEAF_IS_EENTER, {}));

	events->entries_ = NEE_TRY(router.create_set({"enclave:ecalls", {}, inherit}));
	events->filtered_entries_ =
		NEE_TRY(router.create_set({"enclave:ecalls", is_eenter, inherit}));
	events->exits_ = NEE_TRY(router.create_set({"enclave:exits", {}, inherit}));
	events->vdso_ = open_vdso();
	events->is_eenter_ = is_eenter;
	for (const EventSpec &spec : specs) {
		if (!spec.enclave || !counts_transitions(*spec.enclave))
			continue;
		events->sites_wanted_ = true;
		if (spec.detail != Detail::Count && !events->transitions_)
			events->transitions_ = NEE_TRY(
				router.create_set({spec.text, {}, inherit, {}, Yield::Stream}));
	}
	if (events->sites_wanted_)
		NEE_CHECK(check_disassembler());
	return events;
}

void EnclaveEvents::update(const ProcessCode &code)
{
	const Process &process = code.process();
	const auto [entry, is_new] = hosts_.try_emplace(process.pid());
	Host &host = entry->second;

	host.thread = process.live_thread();
	if (std::exchange(host.mappings_version, process.mappings_version()) !=
		    process.mappings_version() &&
	    (is_new || maps_enclave(process))) {
		refresh(host);
		if (is_new)
			host.first_evictions = host.evictions;
		if (maps_enclave(process))
			arm_all(code, host);
	}
	if (transitions_ && host.has_enclave)
		calls_[process.pid()].update(code, host.side_exits);
}

void EnclaveEvents::arm_all(const ProcessCode &code, Host &host)
{
	const Process &process = code.process();

	enclave_seen_ = true;
	if (!std::exchange(host.has_enclave, true))
		calls_.erase(process.pid());
	if (!sites_wanted_)
		return;
	host.side_exits.clear();
	for (const Mapping &mapping : process.mappings()) {
		if (vdso_ && mapping.path == "[vdso]")
			arm(process, vdso_, mapping.start, host);
	}
	code.for_each([&](const CodeRef &unit) {
		if (unit->source->mapped_file)
			arm(process, unit->source->elf, unit->bias, host);
	});
}

void EnclaveEvents::arm(const Process &process, const std::shared_ptr<const ElfImage> &elf,
			uint64_t bias, Host &host)
{
	const auto [gates, is_new] = gates_.try_emplace(elf);

	if (is_new)
		gates->second = find_enclave_gates(*elf);
	for (const EnclaveGate &gate : gates->second.known) {
		add(process, gate.before + bias, Transition::Kind::Entry, !gate.always_enters);
		add(process, gate.after + bias, Transition::Kind::Exit);
		if (!gate.side_exit)
			continue;
		add(process, gate.side_exit + bias, Transition::Kind::SideExit);
		host.side_exits.push_back({gate.side_exit + bias, gate.after + bias});
	}
}

void EnclaveEvents::add(const Process &process, uint64_t address, Transition::Kind kind,
			bool filtered)
{
	SiteRequest site{address};
	SiteSet *set = kind != Transition::Kind::Entry ? exits_.get()
		       : filtered		       ? filtered_entries_.get()
						       : entries_.get();

	if (transitions_) {
		set = transitions_.get();
		site.cookie = uint64_t(kind) + 1;
		if (filtered) {
			site.statements = is_eenter_;
			site.statements.push_back({LWFP_OP_REQUIRE, 0, 0});
		}
		for (const lwfp_filter_insn &instruction : emit_transition())
			site.statements.push_back(instruction);
	}

	const Status added = set->add(process, {site}).front();

	armed_ |= bool(added);
	if (!added && added.error().code != ESRCH && !refusal_)
		refusal_ = fail("cannot probe %#" PRIx64 ", beside an ENCLU: %s", address,
				added.error().message.c_str());
}

std::optional<Transition> EnclaveEvents::transition_in(std::string_view hit)
{
	const auto values = value_in<std::array<uint64_t, 4>>(hit, sizeof(lwfp_hit));

	if (!values)
		return std::nullopt;
	const auto &[code, function, extra, tcs] = *values;
	lwfp_hit header;

	memcpy(&header, hit.data(), sizeof(header));
	return Transition{Transition::Kind(header.cookie - 1), code,
			  header.faults ? std::nullopt : std::optional(function), extra, tcs};
}

const EnclaveCalls &EnclaveEvents::calls_of(pid_t pid) const
{
	static const EnclaveCalls unknown;
	const auto found = calls_.find(pid);

	return found == calls_.end() ? unknown : found->second;
}

void EnclaveEvents::refresh(Host &host)
{
	const Result<EnclaveTable> table = monitor_.enclaves(host.thread);
	uint64_t threads = 0;

	if (!table)
		return;
	host.evictions = std::max(host.evictions, table->evictions);
	for (const Enclave &enclave : table->enclaves)
		threads += enclave.threads;
	if (threads > host.most_threads)
		most_threads_ += threads - std::exchange(host.most_threads, threads);
}

void EnclaveEvents::forget(pid_t pid, bool still_there)
{
	auto gone = hosts_.extract(pid);

	if (!gone)
		return;
	if (still_there)
		refresh(gone.mapped());
	past_evictions_ += gone.mapped().evictions - gone.mapped().first_evictions;
}

uint64_t EnclaveEvents::evictions()
{
	uint64_t total = past_evictions_;

	for (auto &[pid, host] : hosts_) {
		refresh(host);
		total += host.evictions - host.first_evictions;
	}
	return total;
}

std::function<Result<uint64_t>()> EnclaveEvents::count(EnclaveCount kind, const std::string &name,
						       EventOpener &opener)
{
	switch (kind) {
	case EnclaveCount::Ecalls:
		entries_->count_hits(opener);
		filtered_entries_->count_hits(opener);
		return [this]() -> Result<uint64_t> {
			return NEE_TRY(entries_->hits()) + NEE_TRY(filtered_entries_->hits());
		};
	case EnclaveCount::Exits:
		exits_->count_hits(opener);
		return [this] { return exits_->hits(); };
	case EnclaveCount::EpcEvictions:
		return [this] { return evictions(); };
	default:
		const TargetEventRef event =
			opener.add(name, kind == EnclaveCount::AsyncExits ? monitor_.async_exits()
									  : monitor_.epc_faults());
		return [event]() -> Result<uint64_t> { return NEE_TRY(event->read()).value; };
	}
}

Status EnclaveEvents::check(const EventSpec &event) const
{
	const char *name = event.text.c_str();

	if (!enclave_seen_)
		return fail("%s: the target has mapped no SGX enclave", name);
	if (counts_transitions(*event.enclave) && refusal_)
		return fail("%s: %s", name, refusal_->message.c_str());
	if (counts_transitions(*event.enclave) && !armed_)
		return fail(
			"%s: the target has no ENCLU in a vDSO, or that a symbol or unwind table leads to",
			name);
	return {};
}

std::optional<std::string> EnclaveEvents::doubt(std::optional<uint64_t> ecalls,
						std::optional<uint64_t> exits) const
{
	if (!armed_ || refusal_)
		return std::nullopt;
	for (const auto &[elf, gates] : gates_) {
		if (gates.has_others)
			return format("%s has an ENCLU that no symbol or unwind table leads to, "
				      "whose ecalls and exits were missed",
				      elf->path().c_str());
	}
	if (ecalls.value_or(0) + exits.value_or(0) == 0)
		return "no ecall or exit passed the vDSO's ENCLU, or one that a symbol leads to; "
		       "any that a stripped runtime made with its own were missed";
	if (ecalls && exits && *ecalls > *exits + most_threads_)
		return format("%" PRIu64 " ecalls did not come back to the instruction after their "
			      "ENCLU: they ended in exceptions, or their exits were missed",
			      *ecalls - *exits);
	return std::nullopt;
}

} // namespace nee
