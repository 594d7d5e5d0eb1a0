// SPDX-License-Identifier: GPL-2.0
// usage: census FILE
//
// Prints a JSON line for each function of an ELF file: its exits, and any doubt.
#include <cstdio>
#include <set>

#include "nee/base/json.hpp"
#include "nee/image/flow/exits.hpp"

using namespace nee;

int main(int argc, char **argv)
{
	const auto elf = ElfImage::open(argc == 2 ? argv[1] : "");
	if (!elf) {
		fprintf(stderr, "census: %s\n", elf.error().message.c_str());
		return 2;
	}
	const std::unique_ptr<CodeMap> map = map_image(**elf);
	std::set<uint64_t> seen;
	for (const Symbol &symbol : (*elf)->symbols()) {
		if (symbol.kind != Symbol::Kind::Code || CodePart{{}, symbol.name}.is_cold() ||
		    !seen.insert(symbol.address).second)
			continue;
		const Range range{symbol.address, symbol.address + symbol.size};
		const Result<Exits> found = find_exits(*map, range);
		const Exits exits = found ? *found : Exits{{}, found.error().message};
		std::vector<uint64_t> addresses;
		for (const Exit &exit : exits.list)
			addresses.push_back(exit.address);
		std::string line;
		Json json(line);
		json.begin_object().member("name", symbol.name);
		json.member("start", range.start).member("end", range.end);
		json.key("exits").array(addresses).member("doubt", exits.doubt).end_object();
		puts(line.c_str());
	}
	return 0;
}
