// SPDX-License-Identifier: GPL-2.0
// usage: census FILE
//
// Asks for a window at every exit and entry of an ELF file's functions, as timing them all does,
// and prints a JSON line for each site. The last line has the CPU time that the windows took.
#include <cstdio>
#include <ctime>
#include <map>
#include <set>

#include "nee/base/json.hpp"
#include "nee/image/flow/exits.hpp"
#include "nee/image/flow/file_windows.hpp"

using namespace nee;

namespace {

double cpu_seconds()
{
	timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

struct Site {
	std::string_view function;
	uint64_t address;
	bool entry;
};

std::vector<Site> sites_in(const ElfImage &elf)
{
	std::vector<Site> sites;
	const std::unique_ptr<CodeMap> map = map_image(elf);
	std::set<uint64_t> seen;
	for (const Symbol &symbol : elf.symbols()) {
		if (symbol.kind != Symbol::Kind::Code || CodePart{{}, symbol.name}.is_cold() ||
		    !seen.insert(symbol.address).second)
			continue;
		const auto exits = find_exits(*map, {symbol.address, symbol.address + symbol.size});
		for (const Exit &exit : exits ? exits->list : std::vector<Exit>())
			sites.push_back({symbol.name, exit.address, false});
		sites.push_back({symbol.name, symbol.address, true});
	}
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
	json.begin_object().member("function", site.function).member("site", site.address);
	json.member("entry", site.entry);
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

} // namespace

int main(int argc, char **argv)
{
	const auto elf = ElfImage::open(argc == 2 ? argv[1] : "");
	if (!elf) {
		fprintf(stderr, "census: %s\n", elf.error().message.c_str());
		return 2;
	}
	const std::vector<Site> sites = sites_in(**elf);
	const auto finder = windows_in_file(*elf, 0, Loader::System);
	Taken taken{};
	WindowLimits limits;
	limits.is_taken = [&](const Range &range) { return taken.overlaps(range); };
	limits.needed = 0;

	// Nothing for a site that an earlier window holds.
	std::vector<std::optional<Result<JumpWindow>>> found(sites.size());
	const double start = cpu_seconds();
	double first = 0;
	for (size_t index = 0; index < sites.size(); index++) {
		const uint64_t address = sites[index].address;
		if (taken.overlaps({address, address + 1}))
			continue;
		if (const auto &window = found[index].emplace(finder->find(address, limits)))
			taken.add(*window);
		if (!index)
			first = cpu_seconds() - start;
	}
	const double rest = cpu_seconds() - start - first;

	for (size_t index = 0; index < sites.size(); index++)
		print(sites[index], found[index]);
	printf("{\"first\": %f, \"rest\": %f}\n", first, rest);
	return 0;
}
