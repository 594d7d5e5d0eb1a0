// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclave_calls.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/flow/callees.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD_BYTES = 8;
constexpr uint64_t MAX_TABLE_ENTRIES = 1 << 16;
constexpr uint64_t MAX_PROXY_BYTES = 16 << 10;
const EnclaveCall RETURN{{}, true};

constexpr std::string_view CROSSINGS[] = {
	"sgx_ecall",
	"sgx_ecall_switchless",
	"sgx_ocall",
	"sgx_ocall_switchless",
	"oe_call_enclave_function",
	"oe_switchless_call_enclave_function",
	"oe_call_host_function",
	"oe_switchless_call_host_function",
};

bool is_crossing(std::string_view name)
{
	return std::find(std::begin(CROSSINGS), std::end(CROSSINGS), name) != std::end(CROSSINGS);
}

// The runtime's own calls are in brackets, as they have no function that a probe could name.
template <size_t N>
EnclaveCall built_in(const char *const (&names)[N], uint64_t index)
{
	return {index < N && names[index] ? format("[%s]", names[index])
					  : format("[runtime's call %" PRIu64 "]", index)};
}

// The functions that a table points to, from `skip` bytes into it, without their `prefix`.
std::vector<std::string> read_table(const ElfImage &elf, const Symbol &table, uint64_t skip,
				    uint64_t stride, std::string_view prefix)
{
	const std::unique_ptr<CodeMap> map = map_image(elf);
	std::vector<std::string> names;

	for (uint64_t at = skip; at < table.size && names.size() < MAX_TABLE_ENTRIES;
	     at += stride) {
		const Symbol *function =
			elf.function_holding(map->pointer_at(table.address + at).value_or(0));
		std::string_view name = function ? function->name : "";

		consume(name, prefix);
		names.emplace_back(name);
	}
	return names;
}

EnclaveCall entry_of(const std::vector<std::string> *table, const char *kind, uint64_t number)
{
	return {table && number < table->size() && !(*table)[number].empty()
			? (*table)[number]
			: format("[%s %" PRIu64 "]", kind, number)};
}

} // namespace

void EnclaveCalls::read_tables(const CodeUnit &image)
{
	const ElfImage &elf = *image.source->elf;

	for (const Symbol &symbol : elf.symbols()) {
		const uint64_t address = symbol.address + image.bias;
		std::string_view name = symbol.name;

		if (name == "sgx_create_enclave")
			runtime_ = EnclaveSdk::IntelSdk;
		else if (name == "oe_create_enclave" || name == "oe_debug_enclaves_list")
			runtime_ = EnclaveSdk::OpenEnclave;
		if (symbol.kind != Symbol::Kind::Data)
			continue;

		// The SDK's tables start with their length.
		if (name == "g_ecall_table")
			ecalls_[image.start] =
				read_table(elf, symbol, WORD_BYTES, 2 * WORD_BYTES, "sgx_");
		else if (consume(name, "ocall_table_"))
			ocalls_[address] = read_table(elf, symbol, WORD_BYTES, WORD_BYTES,
						      std::string(name) + "_");
		else if (name == "oe_ecalls_table" || name == "__oe_ecalls_table")
			ecalls_[image.start] = read_table(elf, symbol, 0, WORD_BYTES, "ecall_");
		else if (ends_with(name, "_ocall_function_table"))
			ocalls_[address] = read_table(elf, symbol, 0, WORD_BYTES, "ocall_");
		else if (name == "ocall_table")
			ocalls_[address] = read_table(elf, symbol, 0, WORD_BYTES, "sgx_ocall_");
	}
}

void EnclaveCalls::update(const ProcessCode &code, const std::vector<SideExit> &side_exits)
{
	side_exits_ = side_exits;
	for (const CodeRef &image : code.images()) {
		const auto is_its = [&](const SideExit &exit) {
			return image->holds(exit.address);
		};

		if (std::find(images_.begin(), images_.end(), image) == images_.end())
			read_tables(*image);
		// Its loader may have been stripped.
		if (!runtime_ && std::any_of(side_exits.begin(), side_exits.end(), is_its) &&
		    contains(image->source->elf->bytes(), "Gramine"))
			runtime_ = EnclaveSdk::Gramine;
	}
	images_ = code.images();
}

// An enclave's image is at its base, below its threads.
EnclaveCall EnclaveCalls::ecall(uint64_t number, uint64_t tcs) const
{
	const auto after = ecalls_.upper_bound(tcs);

	return entry_of(after == ecalls_.begin() ? nullptr : &std::prev(after)->second, "ecall",
			number);
}

EnclaveCall EnclaveCalls::ocall(uint64_t number, uint64_t table) const
{
	const auto found = ocalls_.size() == 1 ? ocalls_.begin() : ocalls_.find(table);

	return entry_of(found == ocalls_.end() ? nullptr : &found->second, "ocall", number);
}

// A negative number is the runtime's own. Through the vDSO, an ecall passes its table of ocalls.
EnclaveCall EnclaveCalls::for_sdk(const Transition &transition, const Transition *entry) const
{
	constexpr const char *ECALLS[] = {nullptr,    "init",	nullptr,  "exception",
					  "make_tcs", "uninit", "pthread"};
	constexpr const char *OCALLS[] = {nullptr,	 nullptr, "trim",
					  "trim_commit", "modpr", "mprotect"};
	constexpr int64_t ECALL_RETURN = -1, OCALL_RETURN = -2;
	const int64_t code = int32_t(transition.code);

	if (transition.kind == Transition::Kind::Entry)
		return code == OCALL_RETURN ? RETURN
		       : code < 0	    ? built_in(ECALLS, -code)
					    : ecall(code, transition.tcs);
	return code == ECALL_RETURN ? RETURN
	       : code < 0	    ? built_in(OCALLS, -code)
				    : ocall(code, entry ? entry->extra : 0);
}

// The code's top 16 bits say what it is, and the next 16 which of the runtime's functions. One of
// those calls the user's, whose number starts its arguments.
EnclaveCall EnclaveCalls::for_open_enclave(const Transition &transition) const
{
	constexpr const char *ECALLS[] = {"destructor", "init", nullptr, "exception", "at_exit"};
	constexpr const char *OCALLS[] = {nullptr,  "thread_wake", "thread_wait",
					  "malloc", "free",	   "get_time"};
	constexpr uint16_t ECALL = 1, OCALL = 3, USERS_ECALL = 2, USERS_OCALL = 0x8000;
	const uint16_t kind = transition.code >> 48, function = transition.code >> 32;

	if (kind != ECALL && kind != OCALL)
		return RETURN;
	if (kind == ECALL)
		return function == USERS_ECALL && transition.function
			       ? ecall(*transition.function, transition.tcs)
			       : built_in(ECALLS, function);
	return function == USERS_OCALL && transition.function
		       ? ocall(*transition.function, 0)
		       : built_in(OCALLS, uint16_t(function - USERS_OCALL));
}

// An ecall passes the address for ocalls. A signal passes the one after the entry, and an
// ocall's return whatever the host's function left there.
EnclaveCall EnclaveCalls::for_gramine(const Transition &transition) const
{
	constexpr const char *ECALLS[] = {"enclave_start", "thread_start", "thread_reset"};

	if (transition.kind == Transition::Kind::SideExit)
		return ocall(transition.code, 0);
	if (transition.kind == Transition::Kind::Exit)
		return RETURN;
	for (const SideExit &exit : side_exits_) {
		if (transition.extra == exit.address)
			return built_in(ECALLS, transition.code);
		if (transition.extra == exit.after_entry)
			return {"[signal]"};
	}
	return RETURN;
}

EnclaveCall EnclaveCalls::describe(const Transition &transition, const Transition *ecall) const
{
	if (runtime_ == EnclaveSdk::IntelSdk)
		return for_sdk(transition, ecall);
	if (runtime_ == EnclaveSdk::OpenEnclave)
		return for_open_enclave(transition);
	if (runtime_ == EnclaveSdk::Gramine)
		return for_gramine(transition);
	return transition.kind == Transition::Kind::Entry ? EnclaveCall{"[unknown runtime]"}
							  : RETURN;
}

EnclaveProxies::EnclaveProxies(const ElfImage &elf)
{
	const std::string_view names = table_named(elf.handle(), ".strtab");

	// Gramine has an sgx_ecall() and an sgx_ocall() of its own, whose callers stand for
	// nothing.
	if (contains(table_named(elf.handle(), ".dynstr"), "sgx_ecall") ||
	    contains(names, "g_ecall_table") || contains(names, "oe_call_"))
		map_ = map_image(elf);
}

EnclaveProxies::~EnclaveProxies() = default;

bool EnclaveProxies::holds(const Symbol &function) const
{
	if (!map_ || function.size > MAX_PROXY_BYTES || is_crossing(function.name))
		return false;

	const std::string code = map_->read({function.address, function.address + function.size});
	Decoder decoder{};

	for (uint64_t at = 0; at < code.size();) {
		const std::optional<Step> step =
			decoder.decode(std::string_view(code).substr(at), function.address + at);

		if (!step)
			break;
		if ((step->kind == Step::Kind::Call || step->kind == Step::Kind::Jump) &&
		    is_crossing(callee_name(*map_, decoder, *step)))
			return true;
		at += step->size;
	}
	return false;
}

} // namespace nee
