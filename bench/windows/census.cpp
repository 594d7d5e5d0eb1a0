// SPDX-License-Identifier: GPL-2.0
// usage: census [--span | --debugger] FILE | census PID EVENT
//
// Asks for a window at every exit and entry of an ELF file's functions, or of the generated
// functions that EVENT names in a process, as timing them all does. It prints a JSON line for each
// site, and one for each function whose sites cannot be found. The last line has the CPU time that
// the windows took. --span is for --backend jump, and --debugger for that on a kernel that lets
// only a tracer write to code.
#include <cstdio>
#include <ctime>
#include <map>
#include <set>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/base/json.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/function_guard.hpp"
#include "nee/image/flow/file_windows.hpp"
#include "nee/probe/locators/locator.hpp"

using namespace nee;

namespace {

double cpu_seconds()
{
	timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

uint32_t needed_by(const Expression &expression)
{
	return arch::state_read(expression) | 1U << arch::STACK_POINTER;
}

struct Site {
	Symbol function;
	uint64_t address;
	bool entry;
	std::shared_ptr<const WindowFinder> finder;
	uint32_t needed = 0;
};

std::vector<Site> sites_in(const std::shared_ptr<const ElfImage> &elf)
{
	std::vector<Site> sites;
	const auto finder = windows_in_file(elf, 0, Loader::System);
	const std::unique_ptr<CodeMap> map = map_image(*elf);
	std::set<uint64_t> seen;
	for (const Symbol &symbol : elf->symbols()) {
		if (symbol.kind != Symbol::Kind::Code || CodePart{{}, symbol.name}.is_cold() ||
		    !seen.insert(symbol.address).second)
			continue;
		const auto exits = find_exits(*map, {symbol.address, symbol.address + symbol.size});
		for (const Exit &exit : exits ? exits->list : std::vector<Exit>())
			sites.push_back(
				{symbol, exit.address, false, finder, needed_by(exit.condition)});
		sites.push_back({symbol, symbol.address, true, finder, needed_by({})});
	}
	return sites;
}

Json &begin_line(Json &json, const Symbol &function)
{
	return json.begin_object().member("function", function.name).member("at", function.address);
}

void print_unplanned(const Symbol &function, const Error &cause)
{
	std::string line;
	Json json(line);
	begin_line(json, function).member("unplanned", cause.message).end_object();
	puts(line.c_str());
}

std::vector<Site> sites_in(const ProcessCode &code, Locator &locator)
{
	std::vector<Site> sites;
	code.for_each([&](const CodeRef &unit) {
		if (unit->source->elf)
			return;
		for (const Match &match : locator.matches(*unit)) {
			const auto state = FunctionGuard().check(code, *unit, match.symbol.address);
			if (state && *state != FunctionGuard::State::Alive)
				continue;
			const Result<Plan> plan =
				state ? locator.plan(code, *unit, match, false) : state.error();
			if (!plan)
				print_unplanned(match.symbol, plan.error());
			for (const SitePlan &site : plan ? plan->sites : std::vector<SitePlan>())
				sites.push_back({match.symbol, site.address, site.role.entry,
						 site.windows,
						 needed_by(site.condition) |
							 needed_by(site.stack_position)});
		}
	});
	return sites;
}

// What a back end keeps of the windows that it has used.
class Taken {
public:
	bool overlaps(const Range &range) const
	{
		const auto after = ends_.lower_bound(range.end);
		return after != ends_.begin() && std::prev(after)->second > range.start;
	}

	void add(const JumpWindow &window)
	{
		ends_[window.start] = window.end;
		if (window.relay)
			ends_[window.relay] = window.relay + JUMP_BYTES;
	}

private:
	std::map<uint64_t, uint64_t> ends_;
};

void print(const Site &site, const std::optional<Result<JumpWindow>> &found)
{
	std::string line;
	Json json(line);
	begin_line(json, site.function).member("site", site.address).member("entry", site.entry);
	if (found && *found) {
		const JumpWindow &window = **found;
		json.member("start", window.start).member("end", window.end);
		json.member("point", window.point).member("relay", window.relay);
	} else if (found) {
		json.member("refusal", found->error().message);
	}
	json.end_object();
	puts(line.c_str());
}

void survey(const std::vector<Site> &sites, WindowLimits unhindered = {})
{
	Taken taken{};
	WindowLimits limits = unhindered;
	limits.timed = true;
	limits.is_taken = [&](const Range &range) { return taken.overlaps(range); };

	// Nothing for a site whose hit is taken in an earlier window.
	std::vector<std::optional<Result<JumpWindow>>> found(sites.size());
	const double start = cpu_seconds();
	double first = 0;
	for (size_t index = 0; index < sites.size(); index++) {
		const Site &site = sites[index];
		if (taken.overlaps({site.address, site.address + 1}))
			continue;
		limits.needed = unhindered.needed = site.needed;
		const Result<JumpWindow> window = site.finder->find(site.address, limits);
		unhindered.timed = bool(window);
		if (!window ||
		    taken.overlaps({site.address, site.address + MAX_INSTRUCTION_BYTES})) {
			const auto wanted = site.finder->find(site.address, unhindered);
			if (wanted && taken.overlaps({wanted->point, wanted->point + 1}))
				continue;
		}
		found[index] = window;
		if (window)
			taken.add(*window);
		if (!index)
			first = cpu_seconds() - start;
	}
	const double rest = cpu_seconds() - start - first;

	for (size_t index = 0; index < sites.size(); index++)
		print(sites[index], found[index]);
	printf("{\"first\": %f, \"rest\": %f}\n", first, rest);
}

Status survey_file(const char *path, const WindowLimits &limits)
{
	survey(sites_in(NEE_TRY(ElfImage::open(path))), limits);
	return {};
}

Status survey_process(const char *number, const char *text)
{
	const pid_t pid = pid_t(parse_number(number).value_or(0));
	EventSpec event = NEE_TRY(parse_event_list(text)).front();
	if (!event.probe)
		return fail("%s is not a probe", text);
	event.detail = Detail::Calls;
	const EnvironmentSetup setup{};
	ProcessCode code(NEE_TRY(Process::open(pid)), setup, false);
	code.refresh();
	survey(sites_in(code, *locate_by_name(event)));
	return {};
}

} // namespace

int main(int argc, char **argv)
{
	const std::string_view option = argc == 3 ? argv[1] : "";
	WindowLimits limits;
	limits.stays_under_debugger = option == "--debugger";
	limits.may_span = option == "--span" || limits.stays_under_debugger;
	const Status done = argc == 2 || limits.may_span ? survey_file(argv[argc - 1], limits)
			    : argc == 3			 ? survey_process(argv[1], argv[2])
							 : fail("it takes FILE, or PID and EVENT");
	if (!done)
		fprintf(stderr, "census: %s\n", done.error().message.c_str());
	return done ? 0 : 2;
}
