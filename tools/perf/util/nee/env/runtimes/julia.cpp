// SPDX-License-Identifier: GPL-2.0
/*
 * Julia compiles a function through LLVM, once for each set of argument types. It lists
 * a function before it writes its code, which would erase a jump or a breakpoint.
 */
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"
#include "nee/image/function_copy.hpp"

namespace nee {
namespace {

// The function's name, from "julia_score_123"; empty if that is not its form.
std::string_view name_after(std::string_view prefix, std::string_view name)
{
	const size_t serial = name.rfind('_');
	if (!starts_with(name, prefix) || serial < prefix.size() || serial + 1 == name.size() ||
	    !isdigit(uint8_t(name[serial + 1])))
		return {};
	return name.substr(prefix.size(), serial - prefix.size());
}

// The second and third take their arguments boxed. A jfptr_ only unboxes them for the first.
std::string_view body_name(std::string_view name)
{
	for (const char *prefix : {"julia_", "japi1_", "japi3_"}) {
		if (const std::string_view found = name_after(prefix, name); !found.empty())
			return found;
	}
	return {};
}

bool is_unwritten(const ProcessCode &code, const CodeUnit &function)
{
	return !word_at(code.process(), function.start);
}

// They came with 1.9. The library is named as in libjulia.so.1.12.
bool has_package_images(const Launch &launch)
{
	std::string_view name = launch.links("libjulia");
	return consume(name, "libjulia.so.1.") && parse_number(name).value_or(0) >= 9;
}

class Julia final : public Runtime {
public:
	bool recognises(std::string_view name) const override { return !body_name(name).empty(); }
	std::vector<std::string_view> files() const override { return {"libjulia"}; }
	bool follows_c_abi() const override { return false; }

	void prepare(Launch &launch) const override
	{
		if (!launch.is({"julia"}) || launch.links("libjulia").empty())
			return;
		if (launch.variable("ENABLE_GDBLISTENER").empty())
			launch.set_variable("ENABLE_GDBLISTENER", "1");
		if (launch.probes() && !launch.has_option("--inline")) {
			launch.add_option("--inline=no");
			launch.note_effect(
				"nothing is inlined, which is many times slower, and packages are compiled anew");
		}
		// A package's image has native code that Julia does not list.
		if (launch.probes() && has_package_images(launch) &&
		    !launch.has_option("--pkgimages"))
			launch.add_option("--pkgimages=no");
	}

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "Julia names its code only with ENABLE_GDBLISTENER=1";
	}

	Caveats caveats(const ProcessCode &code, const CodeUnit &, bool) const override
	{
		// Inference removes a call whose result it knows, or that has no effect.
		if (code.cached<LaunchSettings>().has_option("--inline=no"))
			return {{"Julia may fold away calls of a pure function", {}}};
		return {{"Julia may inline it", "to stop that pass julia --inline=no"}};
	}

	Names plain_names(std::string_view name) const override
	{
		return {std::string(body_name(name))};
	}

	bool may_move(const ProcessCode &code, const CodeUnit &function) const override
	{
		return is_unwritten(code, function);
	}

	Result<Exits> exits(const ProcessCode &code, const CodeUnit &function) const override
	{
		if (!function.copy || !is_unwritten(code, function))
			return Runtime::exits(code, function);
		const auto read = [&](const Range &range) {
			return function.holds(range.start)
				       ? function.copy->code.substr(range.start - function.start,
								    range.size())
				       : std::string();
		};
		return find_exits(*map_generated_code(read), function);
	}
};

} // namespace

const Runtime &julia_runtime()
{
	static const Julia runtime;
	return runtime;
}

} // namespace nee
