// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/function_guard.hpp"

#include <algorithm>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/runtimes/runtime.hpp"

namespace nee {
namespace {

std::string first_bytes_of(const Process &process, const CodeUnit &function)
{
	const uint64_t entry = function.start + function.entry;
	return process.read({entry, std::min(function.end, entry + MAX_INSTRUCTION_BYTES)});
}

} // namespace

Result<FunctionGuard::State> FunctionGuard::check(const ProcessCode &code, const CodeUnit &unit,
						  uint64_t address)
{
	const Process &process = code.process();
	const Mapping *mapping = process.mapping_at(address);
	const bool executable = mapping && mapping->executable;
	const State unless_dead = executable ? State::Alive : State::NotExecutable;
	if (unit.source->elf)
		return unless_dead;
	if (executable && !NEE_TRY(runtime_of(unit).is_alive(code, unit)))
		return State::Dead;
	if (unit.source->tells_of_deaths || (!executable && !first_bytes_.empty()))
		return unless_dead;

	const std::string bytes = first_bytes_of(process, unit);
	if (first_bytes_.empty())
		first_bytes_ = bytes;
	if (!is_same_code(first_bytes_, bytes) || (executable && looks_freed(process, bytes)))
		return State::Dead;
	return unless_dead;
}

bool FunctionGuard::has_died(const ProcessCode &code, const CodeUnit &unit) const
{
	if (unit.source->elf)
		return false;
	if (const Result<bool> alive = runtime_of(unit).is_alive(code, unit); alive && !*alive)
		return true;
	return !unit.source->tells_of_deaths &&
	       looks_freed(code.process(), first_bytes_of(code.process(), unit));
}

} // namespace nee
